"""Audio files in and out. In memory, audio is mono float32 in [-1, 1]."""

from pathlib import Path

import av
import numpy as np
import soundfile
from numpy.typing import NDArray

from avste.errors import UnusableClip
from avste.files import replacing
from avste.media.container import Media, open_media
from avste.media.resample import resample
from avste.rates import MAX_SAMPLE_RATE, MIN_SAMPLE_RATE, SAMPLE_RATE

Audio = NDArray[np.float32]

SEEKABLE_SUFFIXES = (".wav", ".flac", ".ogg", ".mp3", ".opus", ".aiff")  # libsndfile's
AUDIO_SUFFIXES = (*SEEKABLE_SUFFIXES, ".m4a", ".aac")


def decode_audio(source: Media, start_s: float = 0, seconds: float | None = None) -> tuple[Audio, int]:
    """A stretch of any audio file, or of a video's sound track, and its sample rate."""
    if isinstance(source, str | Path) and not str(source).lower().endswith(SEEKABLE_SUFFIXES):
        channels, rate = _decode_track(source, start_s, seconds)
    else:
        with _open(source) as file:
            rate = file.samplerate
            try:
                file.seek(min(round(start_s * rate), file.frames))
                count = -1 if seconds is None else round(seconds * rate)
                channels = file.read(count, dtype="float32", always_2d=True)
            except soundfile.LibsndfileError as error:
                raise UnusableClip("unreadable file", f"{source} ({error.error_string})") from None
    if not len(channels):
        raise UnusableClip("empty audio", source)
    if not np.isfinite(channels).all():
        raise UnusableClip("audio holds NaN or infinity", source)
    if not MIN_SAMPLE_RATE <= rate <= MAX_SAMPLE_RATE:
        raise UnusableClip("sample rate outside 8 to 384 kHz", source)
    # Our own average: FFmpeg's downmix can exceed 1.
    return (channels[:, 0] if channels.shape[1] == 1 else channels.mean(axis=1)), rate


def read_audio(source: Media, start_s: float = 0, seconds: float | None = None) -> Audio:
    """The same at 16 kHz."""
    return resample(*decode_audio(source, start_s, seconds), SAMPLE_RATE)


def audio_seconds(path: str | Path) -> float:
    if not str(path).lower().endswith(SEEKABLE_SUFFIXES):
        audio, rate = decode_audio(path)
        return len(audio) / rate
    with _open(path) as file:
        return float(file.frames / file.samplerate)


def write_audio(path: Path, audio: Audio, sample_rate: int) -> None:
    """16-bit, in the format that the suffix names."""
    samples = np.clip(np.round(audio * 32768), -32768, 32767).astype(np.int16)
    with replacing(path) as partial:
        try:
            soundfile.write(partial, samples, sample_rate)
        except soundfile.LibsndfileError as error:
            raise OSError(f"cannot write {path}: {error.error_string}") from error


def _open(source: Media) -> soundfile.SoundFile:
    try:
        return soundfile.SoundFile(source)
    except soundfile.LibsndfileError as error:
        if isinstance(source, str | Path) and not Path(source).exists():
            raise UnusableClip("missing file", source) from None
        raise UnusableClip("unreadable file", f"{source} ({error.error_string})") from None


def _decode_track(source: Media, start_s: float, seconds: float | None) -> tuple[Audio, int]:
    with open_media(source) as container:
        if not container.streams.audio:
            raise UnusableClip("no audio track", source)
        stream = container.streams.audio[0]
        to_float = av.AudioResampler("fltp")
        pieces, count, rate = [], 0, stream.rate or SAMPLE_RATE
        first = round(start_s * rate)
        last = None if seconds is None else first + round(seconds * rate)
        for frame in container.decode(stream):
            pieces += [piece.to_ndarray().T for piece in to_float.resample(frame)]
            count += frame.samples
            if last is not None and count >= last:
                break
    channels = np.concatenate(pieces) if pieces else np.zeros((0, 1))
    return channels[first:last].astype(np.float32, copy=False), rate
