"""The strided convolution from the encoder's frames, at 25 Hz, to tokens, at 12.5 Hz."""

from functools import partial

import torch.nn.functional as F
from torch import Tensor, nn

from avste.model.config import ModelConfig
from avste.nn.conv import convolve
from avste.nn.kernels import Product, packed_product
from avste.nn.packing import Packable
from avste.rates import FRAMES_PER_TOKEN
from avste.streaming import State


class Readout(nn.Conv2d, Packable):
    """Token k is made of frames 2k and 2k + 1, or with the paper's delay of 2k - 1 and 2k.

    Where the look-ahead is spent here, there is no delay, and later frames are read too. A shorter
    look-ahead than the longest leaves out the last taps.
    """

    def __init__(self, config: ModelConfig) -> None:
        self.looks_ahead = config.lookahead_scope == "readout"
        taps = FRAMES_PER_TOKEN + config.readout_future
        super().__init__(config.size.width, config.size.width, (1, taps))
        self.delay = 0 if self.looks_ahead else config.readout_delay_frames

    def future_frames(self, lookahead_frames: int | None) -> int:
        """How many frames past the token's own two it reads; -1 with the paper's delay."""
        return (lookahead_frames or 0) if self.looks_ahead else -self.delay

    def forward(self, x: Tensor, state: State, lookahead_frames: int | None) -> Tensor:  # type: ignore[override]
        """`[batch, frames, width]` to `[batch, tokens, width]`."""
        taps = FRAMES_PER_TOKEN + self.delay + self.future_frames(lookahead_frames)
        x = state.windows(self, x, taps, FRAMES_PER_TOKEN, self.delay, right=taps - 1 - self.delay)
        if x.shape[1] and (product := self.packed(x, partial(self._product, taps), key=taps)):
            return product(x.unfold(1, taps, FRAMES_PER_TOKEN).flatten(2))
        if x.is_cuda and x.shape[1]:  # as a convolution, cuDNN would plan each look-ahead anew
            windows = x.unfold(1, taps, FRAMES_PER_TOKEN).flatten(2)
            return F.linear(windows, self.weight[..., :taps].flatten(1), self.bias)
        return convolve(x, self.weight[..., :taps], self.bias, FRAMES_PER_TOKEN)

    def _product(self, taps: int, precision: str) -> Product:
        return packed_product(self.weight[..., :taps].flatten(1), self.bias, precision)
