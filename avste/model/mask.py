"""The mask: a gain for each bin of the noisy spectrum, which cleans the audio before Mimi."""

from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn

from avste.model.config import ModelConfig
from avste.model.inputs import MaskEstimate
from avste.options.registry import Count, Registry, Share
from avste.streaming import State


class Mask(nn.Module):
    """The base class. A subclass finds its own `Options` in `self.options`."""

    @dataclass
    class Options:
        # A step whose probability of being clean is above this passes unchanged.
        pass_probability: Share = 0.5
        min_gain: Share = 0.0
        # Mimi's token is final, whatever the head says, if no step of so many tokens was masked.
        keep_after_tokens: Count = 12

    def __init__(self, config: ModelConfig) -> None:
        super().__init__()
        assert config.mask is not None
        self.options: Any = config.mask.options

    def forward(
        self,
        spectrum: Tensor,
        frames: Tensor,
        lengths: Tensor | None,
        state: State,
        future_frames: int,
    ) -> MaskEstimate:
        """From the noisy `spectrum` `[batch, 2 * frames, 280]` and the encoder's output.

        That is `frames`, `[batch, frames, width]`, which covers the same time. An estimate may read
        `future_frames` frames past its own. Frames from `lengths` `[batch]` on are padding.
        """
        raise NotImplementedError

    def passed(self, estimate: MaskEstimate) -> Tensor:
        """`[batch, steps]` bool: the steps that are taken to be clean."""
        return estimate.clean_logit.sigmoid() > self.options.pass_probability

    def gains(self, estimate: MaskEstimate) -> Tensor:
        """`[batch, steps, 280]`: what is applied to the audio. It is exactly 1 where passed."""
        gains = estimate.gain_logits.sigmoid().clamp(min=self.options.min_gain)
        return torch.where(self.passed(estimate)[..., None], 1.0, gains)


MASKS = Registry[Mask]("mask")
register_mask = MASKS.register
