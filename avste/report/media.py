"""Sound, video and pictures as `data:` addresses, so that the page is one file."""

import base64
import io
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib import image, mlab
from numpy.typing import NDArray

from avste.evaluation.results import Results
from avste.media.audio import Audio
from avste.media.dubbing import write_dubbed
from avste.media.video import read_mouths
from avste.rates import SAMPLE_RATE

MEDIA_TYPES = {".wav": "audio/wav", ".mp4": "video/mp4"}
WINDOW_SAMPLES, MIN_HOP_SAMPLES, COLUMNS = 400, 80, 900
RANGE_DB = 75
POSTER_FRAMES = 50  # how far to look for a mouth


def embed(data: bytes, media_type: str = "image/png") -> str:
    return f"data:{media_type};base64,{base64.b64encode(data).decode()}"


def media_file(results: Results, name: str | None) -> Path | None:
    """The file that results name, if it is media that lies within their folder."""
    folder = results.folder.resolve()
    path = (folder / (name or "")).resolve()
    fits = path.is_relative_to(folder) and path.suffix in MEDIA_TYPES and path.is_file()
    return path if fits else None


def embed_file(results: Results, name: str) -> str:
    path = media_file(results, name)
    return embed(path.read_bytes(), MEDIA_TYPES[path.suffix]) if path else ""


def embed_dubbed(mouths: Path, sound: Audio) -> str:
    with tempfile.TemporaryDirectory() as folder:
        write_dubbed(mouths, False, [sound], SAMPLE_RATE, video := Path(folder, "video.mp4"))
        return embed(video.read_bytes(), "video/mp4")


def embed_poster(mouths: Path) -> str:
    """The first frame with a mouth. A player would show the very first, which is often missing."""
    frames, present = read_mouths(mouths, frames=POSTER_FRAMES)
    return _embed_picture(frames[present.argmax()], 0, 255, "gray")


def levels_db(sound: Audio) -> NDArray[np.float64]:
    """A spectrogram `[frequencies, times]` from 0 to 8 kHz, whose times span the whole sound."""
    hop = int(np.clip(len(sound) // COLUMNS, MIN_HOP_SAMPLES, WINDOW_SAMPLES))
    padded = np.pad(sound, (WINDOW_SAMPLES // 2, WINDOW_SAMPLES // 2 + 1))
    power, *_ = mlab.specgram(padded, WINDOW_SAMPLES, noverlap=WINDOW_SAMPLES - hop)
    return 10 * np.log10(np.maximum(power, 1e-20))


def embed_spectrogram(sound: Audio, top_db: float) -> str:
    """With one `top_db`, the colours of several sounds can be compared."""
    return _embed_picture(levels_db(sound)[::-1], top_db - RANGE_DB, top_db, "magma")


def _embed_picture(values: NDArray[Any], lowest: float, highest: float, colours: str) -> str:
    data = io.BytesIO()
    image.imsave(data, values, lowest, highest, colours, "jpeg", pil_kwargs={"quality": 85})
    return embed(data.getvalue(), "image/jpeg")
