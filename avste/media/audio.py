"""Audio files in and out. In memory, audio is mono float32 in [-1, 1]."""

import itertools
import math
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import av
import numpy as np
import soundfile
from av.container import InputContainer
from numpy.typing import NDArray

from avste.errors import UnusableClip
from avste.io.atomic import replacing
from avste.media.container import Media, default_track, format_name, open_media, stated_seconds
from avste.media.decoding import can_seek, decode
from avste.media.resample import resample
from avste.rates import MAX_SAMPLE_RATE, MAX_SECONDS, MIN_SAMPLE_RATE, SAMPLE_RATE

Audio = NDArray[np.float32]

# These only say which files of a folder to look at.
AUDIO_SUFFIXES = (
    *(".wav", ".flac", ".ogg", ".mp3", ".opus", ".aiff", ".m4a", ".aac"),
    *(".aif", ".aifc", ".caf", ".w64", ".oga", ".mka", ".wma"),
)
BLOCK_SAMPLES = 2**17
MAX_JITTER_S = 0.03  # time stamps are rounded, so a smaller gap or overlap is not a real one
PREROLL_S = 1.0  # a lossy decoder needs some earlier packets after a seek
MIN_MIXDOWN_POWER = 0.1  # as a share of what unrelated channels would give; below it they cancel


def audio_blocks(
    source: Media, start_s: float = 0, seconds: float | None = None
) -> Iterator[tuple[Audio, int]]:
    """Any audio file, or a video's sound track, a few seconds at a time, with its sample rate."""
    for channels, rate in _channel_blocks(source, start_s, seconds):
        yield _mix_down(channels), rate


def decode_audio(
    source: Media, start_s: float = 0, seconds: float | None = None
) -> tuple[Audio, int]:
    """The audio `[samples]` and its sample rate."""
    blocks, rates = zip(*audio_blocks(source, start_s, seconds), strict=True)
    return np.concatenate(blocks), rates[0]


def read_audio(source: Media, start_s: float = 0, seconds: float | None = None) -> Audio:
    """The audio `[samples]` at 16 kHz."""
    return resample(*decode_audio(source, start_s, seconds), SAMPLE_RATE)


def read_whole(path: Path, limit_s: float) -> Audio:
    """All of a file at 16 kHz. One that is longer than `limit_s` is refused."""
    blocks, rates = zip(*_limited_blocks(path, limit_s), strict=True)
    return resample(np.concatenate([*map(_mix_down, blocks)]), rates[0], SAMPLE_RATE)


def read_stereo(path: Path, limit_s: float) -> tuple[Audio, int]:
    """All of a file whose channels are two speakers, as `[samples, 2]`, and its rate."""
    blocks, rates = zip(*_limited_blocks(path, limit_s), strict=True)
    if any(block.shape[1] != 2 for block in blocks):
        raise UnusableClip("not two channels", path)
    return np.concatenate(blocks), rates[0]


def audio_seconds(path: str | Path) -> float:
    """The length of the sound. Only WAV and FLAC state it exactly, so other files are decoded."""
    with open_media(path) as container:
        track, name = default_track(container, "audio", path), format_name(container)
        exact = name == "flac" or (name == "wav" and track.codec_context.name.startswith("pcm"))
        if exact and track.duration:
            return float(track.duration * track.time_base)
    return sum(len(block) / rate for block, rate in _channel_blocks(path, 0, None))


def is_quick_to_read(path: Path) -> bool:
    """Whether training can read any stretch of this file quickly, and without resampling it."""
    with open_media(path) as container:
        quick = format_name(container) in ("wav", "flac", "ogg") and can_seek(container, path)
        return quick and default_track(container, "audio", path).rate == SAMPLE_RATE


@contextmanager
def audio_writer(path: Path, sample_rate: int) -> Iterator[Callable[[Audio], None]]:
    """A function that appends 16-bit audio to `path`, in the format that its suffix names."""
    try:
        with replacing(path) as partial, soundfile.SoundFile(partial, "w", sample_rate, 1) as file:
            yield lambda audio: file.write(to_int16(audio))
    except soundfile.LibsndfileError as error:
        raise OSError(f"cannot write {path}: {error.error_string}") from error


def write_audio(path: Path, audio: Audio, sample_rate: int) -> None:
    with audio_writer(path, sample_rate) as write:
        write(audio)


def to_int16(audio: Audio) -> NDArray[np.int16]:
    return np.clip(np.round(audio * 32768), -32768, 32767).astype(np.int16)


def _mix_down(channels: Audio) -> Audio:
    """The mean of `[samples, channels]`, since FFmpeg's own downmix can exceed 1.

    Channels of opposite polarity would cancel, so then the first loud one is taken alone.
    """
    if channels.shape[1] == 1:
        return channels[:, 0]
    mean: Audio = channels.mean(axis=1)
    powers = np.einsum("sc,sc->c", channels, channels)
    if mean @ mean < MIN_MIXDOWN_POWER * powers.sum() / len(powers) ** 2:
        return channels[:, np.argmax(powers >= powers.max() / 2)].copy()
    return mean


def _limited_blocks(path: Path, limit_s: float) -> Iterator[tuple[Audio, int]]:
    """A long file is refused at once if it states its length, and else when that is reached."""
    too_long, seconds = UnusableClip(f"longer than {limit_s / 60:g} minutes", path), 0.0
    with open_media(path) as container:
        if stated_seconds(container) > limit_s:
            raise too_long
    for block, rate in _channel_blocks(path, 0, None):
        if (seconds := seconds + len(block) / rate) > limit_s + MAX_JITTER_S:
            raise too_long
        yield block, rate


def _channel_blocks(
    source: Media, start_s: float, seconds: float | None
) -> Iterator[tuple[Audio, int]]:
    """Blocks `[samples, channels]` at the rate with which the file starts. Gaps become silence."""
    with open_media(source) as container:
        frames, origin_s, rate = _frames_from(container, source, start_s)
        first = position = round(start_s * rate)
        end = math.inf if seconds is None else first + round(seconds * rate)
        if format_name(container) == "ogg" and can_seek(container, source):
            # FFmpeg keeps the encoder's padding if all of the sound is on one page.
            end = min(end, round(stated_seconds(container) * rate) or end)
        for start, block in _convert(frames, origin_s, rate, end / rate):
            if start + len(block) > MAX_SECONDS * rate:
                raise UnusableClip("longer than 24 hours", source)
            if not np.isfinite(block).all():
                raise UnusableClip("audio holds NaN or infinity", source)
            while (gap := int(min(start - position, end - position, BLOCK_SAMPLES))) > 0:
                yield np.zeros((gap, block.shape[1]), np.float32), rate
                position += gap
            wanted = block[max(0, position - start) : int(min(len(block), max(0, end - start)))]
            if len(wanted):
                yield wanted, rate
                position += len(wanted)
    if position == first:
        raise UnusableClip("empty audio", source)


def _frames_from(
    container: InputContainer, source: Media, start_s: float
) -> tuple[Iterator[Any], float, int]:
    """Frames from `start_s` or earlier, the time stamp of the file's first sample, and its rate."""
    track = default_track(container, "audio", source)
    frames = decode(container, track, source)
    if (first := next(frames, None)) is None:
        # Where no format fits, FFmpeg tries the one that the suffix names, and finds no rate.
        raise UnusableClip("empty audio" if track.rate else "unreadable file", source)
    if not MIN_SAMPLE_RATE <= first.rate <= MAX_SAMPLE_RATE:
        raise UnusableClip("sample rate outside 8 to 384 kHz", source)
    origin_s, stamps_count_samples = first.time or 0, track.time_base * first.rate <= 1
    seek_s = min(start_s, stated_seconds(container) or start_s) - PREROLL_S
    if seek_s > 0 and stamps_count_samples and can_seek(container, source):
        container.seek(int((origin_s + seek_s) / track.time_base), stream=track)
        return _correct_first_stamp(decode(container, track, source)), origin_s, first.rate
    return itertools.chain([first], frames), origin_s, first.rate


def _correct_first_stamp(frames: Iterator[Any]) -> Iterator[Any]:
    """Vorbis stamps a frame late where its block size shrinks, so the next few have a say."""
    first = list(itertools.islice(frames, 4))
    if first and all(frame.pts is not None for frame in first):
        elapsed = itertools.accumulate((f.samples / f.rate / f.time_base for f in first), initial=0)
        first[0].pts = round(min(f.pts - ticks for f, ticks in zip(first, elapsed, strict=False)))
    return itertools.chain(first, frames)


def _convert(
    frames: Iterable[Any], origin_s: float, rate: int, end_s: float
) -> Iterator[tuple[int, Audio]]:
    """Float blocks `[samples, channels]` at `rate`, each with the index of its first sample."""
    for (start_s, *_), run in itertools.groupby(_runs(frames, origin_s, end_s), lambda x: x[0]):
        converter, start = av.AudioResampler("flt", rate=rate, threads=1), round(start_s * rate)
        for frame in itertools.chain(_joined(frame for _, frame in run), [None]):
            for block in converter.resample(frame):
                samples: Any = block.to_ndarray().reshape(block.samples, -1)
                yield start, samples
                start += block.samples


def _joined(frames: Iterable[Any]) -> Iterator[Any]:
    """Frames of one format as a few long ones, since converting costs much for each frame."""
    queue = av.AudioFifo()
    for frame in frames:
        frame.pts = None  # the queue would refuse stamps that were rounded
        queue.write(frame)
        if queue.samples >= BLOCK_SAMPLES:
            yield queue.read()
    if queue.samples:
        yield queue.read()


def _runs(
    frames: Iterable[Any], origin_s: float, end_s: float
) -> Iterator[tuple[tuple[Any, ...], Any]]:
    """Each frame with its run: frames of one format without a gap, named by start and format."""
    run: tuple[Any, ...] = ()
    next_s = 0.0
    for frame in frames:
        time_s = next_s if frame.pts is None else frame.time - origin_s
        form = (frame.format.name, frame.layout.name, frame.rate)
        if not run or abs(time_s - next_s) > MAX_JITTER_S:
            run, next_s = (time_s, form), time_s
        elif form != run[1]:
            run = (next_s, form)
        yield run, frame
        next_s += frame.samples / frame.rate
        if next_s > end_s + MAX_JITTER_S:
            return
