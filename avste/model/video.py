"""The video front end: from mouth crops to a feature vector for each frame."""

from dataclasses import dataclass
from typing import Any

from torch import Tensor, nn

from avste.model.config import ModelConfig
from avste.options.registry import Registry
from avste.streaming import State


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

        Frames that are not `present` `[batch, frames]` arrive black, and the encoder zeroes their
        features. `present` is on the CPU, so that choosing frames never waits for a GPU.
        """
        raise NotImplementedError


VIDEO_FRONT_ENDS = Registry[VideoFrontEnd]("video front end")
register_video = VIDEO_FRONT_ENDS.register
