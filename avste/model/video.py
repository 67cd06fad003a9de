"""The video front end: from mouth crops to a feature vector for each frame."""

import math
from dataclasses import dataclass
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from avste.model.config import ModelConfig
from avste.options.registry import Registry
from avste.streaming import State

FRAME_STEPS = 8  # about so many counts of frames, for each size of batch


class VideoFeatures(NamedTuple):
    features: Tensor  # [batch, frames, width]; zeros where video is missing, as in AV-HuBERT
    cue_logits: Tensor | None = None  # [batch, frames, 2], of the lip cue; NaN where missing


class VideoFrontEnd(nn.Module):
    """The base class. A subclass finds its own `Options` in `self.options`."""

    @dataclass
    class Options:
        pass

    future_frames = 0  # how many later frames an output reads

    def __init__(self, config: ModelConfig) -> None:
        super().__init__()
        self.options: Any = config.video.options

    def forward(self, mouth: Tensor, present: Tensor, state: State) -> Tensor:
        """uint8 `[batch, frames, 88, 88]` to `[batch, frames, width]`.

        Frames that are not `present` `[batch, frames]` arrive black, and their features are zeroed
        afterwards. `present` is on the CPU, so that choosing frames never waits for a GPU.
        """
        raise NotImplementedError

    def read(
        self, mouth: Tensor, present: Tensor, simulated_cue: Tensor | None, state: State
    ) -> VideoFeatures:
        """What the encoder calls. A front end with a lip cue overrides this, not `forward`."""
        shown = present.to(mouth.device, non_blocking=True)[..., None]
        features = self(mouth * shown[..., None], present, state).float()
        return VideoFeatures(features * state.take((self, "shown"), shown, features.shape[1]))


def chosen_frames(present: Tensor, device: torch.device, state: State) -> tuple[Tensor, Tensor]:
    """The row and the time of each frame to compute: those that are present, or else all."""
    if state.fixed_shapes:
        index = torch.arange(present.numel(), device=device)
        return index // present.shape[1], index % present.shape[1]
    rows, frames = present.nonzero().T.contiguous().to(device, non_blocking=True)
    return rows, frames


def padded_index(count: int, most: int, device: torch.device) -> Tensor:
    """Each of `count` frames out of `most`, and then some again, up to one of a few counts.

    Black frames in place of those would skew batch norm's statistics.
    """
    step = 2 ** max(0, round(math.log2(most / FRAME_STEPS)))
    extra = -count % step
    again = torch.arange(extra, device=device) * count // max(1, extra)
    return torch.cat([torch.arange(count, device=device), again])


VIDEO_FRONT_ENDS = Registry[VideoFrontEnd]("video front end")
register_video = VIDEO_FRONT_ENDS.register
