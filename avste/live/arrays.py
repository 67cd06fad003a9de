"""Arrays from a caller's program: converted where the meaning is certain, and refused otherwise."""

from typing import Any

import numpy as np
import torch
from numpy.typing import ArrayLike, NDArray

from avste.errors import InputError
from avste.media.audio import Audio
from avste.media.container import MAX_PIXELS
from avste.media.display import to_grey
from avste.media.video import Image, Mouths
from avste.rates import MAX_SAMPLE_RATE, MIN_SAMPLE_RATE, MOUTH_PIXELS

Array = ArrayLike | torch.Tensor

MAX_PEAK = 8.0  # decoders and float files overshoot 1 a little; 16-bit values overshoot it a lot


def as_sample_rate(rate: Any) -> int:
    numeric = isinstance(rate, int | float | np.integer | np.floating)
    if not (numeric and MIN_SAMPLE_RATE <= rate <= MAX_SAMPLE_RATE and rate == int(rate)):
        shown = rate if numeric else f"a {type(rate).__name__}"
        limits = f"{MIN_SAMPLE_RATE} to {MAX_SAMPLE_RATE}"
        raise InputError(f"sample_rate must be a whole number of Hz from {limits}, not {shown}")
    return int(rate)


def as_audio(audio: Array) -> Audio:
    array = _as_numpy(audio)
    if array.ndim == 2 and 1 in array.shape:
        array = array.reshape(-1)
    if array.ndim != 1:
        raise InputError(f"audio must be a mono waveform [samples], not {list(array.shape)}")
    if array.dtype == np.int16:
        return array.astype(np.float32) / np.float32(32768)
    if array.dtype.kind != "f":
        raise InputError(f"audio must be float in [-1, 1] or int16, not {array.dtype}")
    peak = np.abs(array).max(initial=0)
    if not peak <= MAX_PEAK:
        raise InputError(f"audio must lie in [-1, 1], but reaches {peak}")
    return np.ascontiguousarray(array, np.float32)


def as_mouths(mouth: Array, present: Array | None) -> Mouths:
    frames = _as_numpy(mouth)
    if frames.shape[:1] == (0,):
        return Mouths.collect([])
    if frames.shape[1:] != (MOUTH_PIXELS, MOUTH_PIXELS) or frames.dtype != np.uint8:
        found = f"{frames.dtype} {list(frames.shape)}"
        raise InputError(f"mouth must be grey crops, uint8 [frames, 96, 96], not {found}")
    mask = np.ones(len(frames), bool) if present is None else _as_numpy(present)
    if mask.shape != (len(frames),) or not np.isin(mask, (0, 1)).all():
        raise InputError(f"present must be {len(frames)} booleans, one for each frame")
    return Mouths(frames, mask.astype(bool))


def as_image(image: Array) -> Image:
    """A grey copy, since a camera may reuse its buffer."""
    array = _as_numpy(image)
    if (
        array.dtype != np.uint8
        or array.ndim < 2
        or array.shape[2:] not in ((), (3,))
        or not array.size
    ):
        found = f"{array.dtype} {list(array.shape)}"
        raise InputError(
            f"a frame must be uint8 [height, width] or [height, width, 3], not {found}"
        )
    if array.shape[0] * array.shape[1] > MAX_PIXELS:
        raise InputError("a frame must be no larger than 8K")
    return to_grey(np.array(array, order="C"))


def _as_numpy(values: Array) -> NDArray[Any]:
    if isinstance(values, torch.Tensor):
        values = values.detach().cpu()
        return (values.float() if values.is_floating_point() else values).numpy()
    try:
        return np.asarray(values)
    except ValueError:
        raise InputError("the rows of an array must have one length") from None
