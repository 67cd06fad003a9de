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
        # Masking starts at a step whose probability of being clean is below this,
        pass_probability: Share = 0.1
        hold_steps: Count = 100  # and goes on for so many steps. All other audio passes unchanged
        min_gain: Share = 0.0

    feature_width = 0  # of `MaskEstimate.features`, if it gives any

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

    def active(self, estimate: MaskEstimate, state: State) -> Tensor:
        """`[batch, steps]` bool: the steps to mask.

        Clean speech must pass, so only sure signs of noise start the mask. Holding it then covers
        the steps in which the speech hides the noise.
        """
        noisy = estimate.clean_logit.sigmoid() < self.options.pass_probability
        size = self.options.hold_steps
        recent = state.windows((self, "noisy"), noisy, size, left=size - 1)
        return recent.unfold(1, size, 1).any(-1) if recent.shape[1] else recent

    def gains(self, estimate: MaskEstimate, active: Tensor) -> Tensor:
        """`[batch, steps, 280]`: what is applied to the audio. It is 1 where not `active`."""
        gains = estimate.gain_logits.sigmoid().clamp(min=self.options.min_gain)
        return torch.where(active[..., None], gains, 1.0)


MASKS = Registry[Mask]("mask")
register_mask = MASKS.register
