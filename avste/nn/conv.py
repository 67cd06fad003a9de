"""Convolutions over time that run on a stream."""

import torch.nn.functional as F
from torch import Tensor, nn

from avste.nn.linear import FrozenLinear
from avste.streaming import State


def convolve(
    x: Tensor, weight: Tensor, bias: Tensor | None, stride: int = 1, groups: int = 1
) -> Tensor:
    """Unpadded 1-D convolution of `[batch, time, channels]` with `[out, in, 1, size]`.

    It runs as a channels-last 2-D one, which needs no transposed copies and has faster kernels.
    """
    if not x.shape[1]:
        return x.new_zeros(x.shape[0], 0, weight.shape[0])
    y = F.conv2d(x.unsqueeze(1).permute(0, 3, 1, 2), weight, bias, (1, stride), groups=groups)
    return y.squeeze(2).transpose(1, 2)


class CausalConv(nn.Conv2d):
    """A convolution over time, padded on the left only: by default with `size - stride` zeros."""

    def __init__(
        self,
        inputs: int,
        outputs: int,
        size: int,
        stride: int = 1,
        groups: int = 1,
        bias: bool = True,
        left: int | None = None,
    ) -> None:
        super().__init__(inputs, outputs, (1, size), (1, stride), groups=groups, bias=bias)
        self.left = size - stride if left is None else left
        self.packed: FrozenLinear | None = None

    def pack(self) -> None:
        """Lay frozen CPU weights out for oneDNN's matrix product, once and not at every call.

        Only where that wins: with small kernels, copying the input's windows costs more.
        """
        if self.groups == 1 and (self.kernel_size[1] == 1 or self.weight.numel() > 2**19):
            matrix = self.weight.permute(0, 2, 3, 1).flatten(1)
            self.packed = FrozenLinear(matrix, self.bias)

    def forward(self, x: Tensor, state: State) -> Tensor:  # type: ignore[override]
        """`[batch, time, inputs]` to `[batch, time / stride, outputs]`."""
        size, stride = self.kernel_size[1], self.stride[1]
        if size > 1:
            x = state.windows(self, x, size, stride, self.left)
        if self.packed is None or not x.shape[1]:
            return convolve(x, self.weight, self.bias, stride, self.groups)
        windows = x.flatten(1).unfold(1, size * self.in_channels, stride * self.in_channels)
        return self.packed(windows)
