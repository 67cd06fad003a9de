"""Convolutions over time that run on a stream."""

import torch.nn.functional as F
from torch import Tensor, nn

from avste.nn import portable
from avste.nn.kernels import Product, packed_product
from avste.nn.packing import Packable
from avste.streaming import State

MATRIX_MIN_WEIGHTS = 2**19  # with fewer, copying the input's windows costs more than it saves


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


class CausalConv(nn.Conv2d, Packable):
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

    def forward(self, x: Tensor, state: State) -> Tensor:  # type: ignore[override]
        """`[batch, time, inputs]` to `[batch, time / stride, outputs]`."""
        size, stride = self.kernel_size[1], self.stride[1]
        if size > 1:
            x = state.windows(self, x, size, stride, self.left)
        large = size == 1 or self.weight.numel() > MATRIX_MIN_WEIGHTS
        as_matrix = (
            self.groups == 1 and (large or portable.precision.get()) and x.is_cpu and x.shape[1]
        )
        product = self.packed(x, self._product) if as_matrix else None
        if product is None:
            return convolve(x, self.weight, self.bias, stride, self.groups)
        if size > 1 or stride > 1:
            x = x.unfold(1, size, stride).mT.flatten(2)
        return product(x)

    def _product(self, precision: str) -> Product:
        return packed_product(self.weight.permute(0, 2, 3, 1).flatten(1), self.bias, precision)
