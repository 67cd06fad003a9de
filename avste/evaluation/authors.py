"""The lengths that the authors score. LRS3's audio outlasts its video by a frame or two."""

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from avste.rates import FPS, FRAMES_PER_TOKEN

MAX_OVERHANG_FRAMES = FPS // 2  # where more are missing at the end, the face has left the picture


def video_frames(present: NDArray[np.bool_]) -> int:
    """The length of a clip's video, from `present` `[frames]`, which is as long as its audio."""
    overhang = int(present[::-1].argmax())
    return len(present) - (overhang if overhang <= MAX_OVERHANG_FRAMES else 0)


def semantic_tokens(tokens: Tensor, frames: int) -> Tensor:
    """A model's `[tokens]` for so many frames. An odd last one repeats the token before it."""
    whole = tokens[: max(1, frames // FRAMES_PER_TOKEN)]
    return torch.cat([whole, whole[-1:]])[: -(-frames // FRAMES_PER_TOKEN)]
