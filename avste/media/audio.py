"""Audio files in and out. In memory, audio is mono float32 in [-1, 1]."""

import itertools
import re
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import av
import numpy as np
import soundfile
from numpy.typing import NDArray

from avste.errors import UnusableClip
from avste.io.atomic import replacing
from avste.media.container import MAX_SHORTFALL_S, Media, decode, open_media, stated_seconds
from avste.media.resample import resample
from avste.rates import MAX_SAMPLE_RATE, MAX_SECONDS, MIN_SAMPLE_RATE, SAMPLE_RATE

Audio = NDArray[np.float32]

SEEKABLE_SUFFIXES = (".wav", ".flac", ".ogg", ".mp3", ".opus", ".aiff")  # libsndfile's
AUDIO_SUFFIXES = (*SEEKABLE_SUFFIXES, ".m4a", ".aac")
BLOCK_SAMPLES = 2**17
# What libsndfile only logs. A program that writes to a pipe leaves a size near 2 or 4 GB instead.
SHORT_CHUNK = re.compile(r"(?:data|SSND) +: (\d+) \(should be (\d+)\)")
UNKNOWN_BYTES, NO_LAST_PAGE = 2**31 - 2**16, "lacks an end-of-stream bit"


def audio_blocks(
    source: Media, start_s: float = 0, seconds: float | None = None
) -> Iterator[tuple[Audio, int]]:
    """Any audio file, or a video's sound track, a few seconds at a time, with its sample rate."""
    for channels, rate in _channel_blocks(source, start_s, seconds):
        # Our own average: FFmpeg's downmix can exceed 1.
        yield (channels[:, 0] if channels.shape[1] == 1 else channels.mean(axis=1)), rate


def _channel_blocks(
    source: Media, start_s: float, seconds: float | None
) -> Iterator[tuple[Audio, int]]:
    seekable = not isinstance(source, str | Path) or str(source).lower().endswith(SEEKABLE_SUFFIXES)
    empty = True
    for channels, rate in (_file_blocks if seekable else _track_blocks)(source, start_s, seconds):
        if not np.isfinite(channels).all():
            raise UnusableClip("audio holds NaN or infinity", source)
        if not MIN_SAMPLE_RATE <= rate <= MAX_SAMPLE_RATE:
            raise UnusableClip("sample rate outside 8 to 384 kHz", source)
        if len(channels):
            empty = False
            yield channels, rate
    if empty:
        raise UnusableClip("empty audio", source)


def decode_audio(
    source: Media, start_s: float = 0, seconds: float | None = None
) -> tuple[Audio, int]:
    """The same in one array."""
    blocks, rates = zip(*audio_blocks(source, start_s, seconds), strict=True)
    return np.concatenate(blocks), rates[0]


def read_audio(source: Media, start_s: float = 0, seconds: float | None = None) -> Audio:
    """The same at 16 kHz."""
    return resample(*decode_audio(source, start_s, seconds), SAMPLE_RATE)


def read_channels(path: Path) -> tuple[Audio, int]:
    """`[samples, channels]` and their rate, for a file whose channels are different speakers."""
    blocks, rates = zip(*_channel_blocks(path, 0, None), strict=True)
    return np.concatenate(blocks), rates[0]


def check_seconds(path: Path, limit_s: float) -> None:
    """Refuse a long file by its header, before any of it is decoded."""
    if path.suffix.lower() in SEEKABLE_SUFFIXES:
        seconds = audio_seconds(path)
    else:
        with open_media(path) as container:
            seconds = stated_seconds(container)
    if seconds > limit_s:
        raise UnusableClip(f"longer than {limit_s / 60:g} minutes", path)


def audio_seconds(path: str | Path) -> float:
    if not str(path).lower().endswith(SEEKABLE_SUFFIXES):
        return sum(len(block) / rate for block, rate in audio_blocks(path))
    with _open(path) as file:
        return float(file.frames / file.samplerate)


@contextmanager
def audio_writer(path: Path, sample_rate: int) -> Iterator[Callable[[Audio], None]]:
    """A function that appends 16-bit audio to `path`, in the format that its suffix names."""
    try:
        with replacing(path) as partial, soundfile.SoundFile(partial, "w", sample_rate, 1) as file:
            yield lambda x: file.write(np.clip(np.round(x * 32768), -32768, 32767).astype(np.int16))
    except soundfile.LibsndfileError as error:
        raise OSError(f"cannot write {path}: {error.error_string}") from error


def write_audio(path: Path, audio: Audio, sample_rate: int) -> None:
    with audio_writer(path, sample_rate) as write:
        write(audio)


def _open(source: Media) -> soundfile.SoundFile:
    try:
        file = soundfile.SoundFile(source)
    except soundfile.LibsndfileError as error:
        if isinstance(source, str | Path) and not Path(source).exists():
            raise UnusableClip("missing file", source) from None
        raise UnusableClip("unreadable file", f"{source} ({error.error_string})") from None
    short = SHORT_CHUNK.search(file.extra_info)
    if (
        short and int(short[2]) + 1 < int(short[1]) < UNKNOWN_BYTES
    ) or NO_LAST_PAGE in file.extra_info:
        file.close()
        raise UnusableClip("file is cut short", source)
    if file.frames > MAX_SECONDS * file.samplerate:
        file.close()
        raise UnusableClip("longer than 24 hours, or of unknown length", source)
    return file


def _file_blocks(
    source: Media, start_s: float, seconds: float | None
) -> Iterator[tuple[Audio, int]]:
    with _open(source) as file:
        rate = file.samplerate
        left = file.frames if seconds is None else round(seconds * rate)
        try:
            if start_s:
                file.seek(min(round(start_s * rate), file.frames))
            while len(block := file.read(min(left, BLOCK_SAMPLES), "float32", always_2d=True)):
                left -= len(block)
                yield block, rate
            if left and (file.frames - file.tell()) / rate > MAX_SHORTFALL_S:
                raise UnusableClip("file is cut short", source)
        except soundfile.LibsndfileError as error:
            raise UnusableClip("unreadable file", f"{source} ({error.error_string})") from None


def _track_blocks(
    source: Media, start_s: float, seconds: float | None
) -> Iterator[tuple[Audio, int]]:
    with open_media(source) as container:
        if not container.streams.audio:
            raise UnusableClip("no audio track", source)
        stream = container.streams.audio[0]
        if not stream.codec_context:
            raise UnusableClip("unknown audio codec", source)
        rate, position = stream.rate or SAMPLE_RATE, 0
        first = round(start_s * rate)
        last = sys.maxsize if seconds is None else first + round(seconds * rate)
        to_blocks = av.AudioResampler("fltp", rate=rate, frame_size=BLOCK_SAMPLES)
        for frame in itertools.chain(decode(container, stream, source), [None]):
            for block in to_blocks.resample(frame):
                channels: Any = block.to_ndarray().T
                yield channels[max(0, first - position) : last - position], rate
                position += block.samples
                if position >= last:
                    return
