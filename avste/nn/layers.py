"""Forms of torch's layers that are faster on a CPU. On a GPU they are the usual ones."""

import functools
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.nn.utils.fusion import fuse_conv_bn_weights

from avste.nn import portable
from avste.nn.kernels import Product, RowPReLU, float_dtype, packed_product
from avste.nn.packing import Packable

MATRIX_MIN_WEIGHTS = 2**17  # with fewer, copying the input's windows costs more than it saves
INT8_MIN_CHANNELS = 64  # likewise


class PReLU(nn.PReLU):
    """torch's CPU kernel is not vectorised for channels-last images, and this one is."""

    def forward(self, input: Tensor) -> Tensor:
        rows, stock = input.permute(0, 2, 3, 1), not input.is_cpu or torch.compiler.is_compiling()
        if stock or portable.precision.get() or input.numel() < 2**15 or not rows.is_contiguous():
            return super().forward(input)
        slopes = self.weight.repeat(rows.shape[2])  # a whole image row is long enough to vectorise
        result = RowPReLU.apply(rows.reshape(-1, len(slopes)), slopes)
        return result.view(rows.shape).permute(0, 3, 1, 2)


class Dropout(nn.Dropout):
    """Draws four 16-bit numbers at once, where torch draws one number for each value."""

    def forward(self, input: Tensor) -> Tensor:
        if not (self.training and self.p):
            return input
        if not input.is_cpu or torch.compiler.is_compiling() or input.numel() % 4:
            return super().forward(input)
        draws = torch.empty(input.numel() // 4, dtype=torch.int64).random_(-(2**63), None)
        kept = draws.view(torch.int16).view(input.shape) >= round(self.p * 2**16) - 2**15
        return (input * kept.view(torch.uint8).to(input.dtype)).mul_(1 / (1 - self.p))


def feed_forward(inputs: int, hidden: int, outputs: int, dropout: float) -> nn.Sequential:
    return nn.Sequential(
        nn.Linear(inputs, hidden), nn.GELU(), Dropout(dropout), nn.Linear(hidden, outputs)
    )


class ConvBeforeNorm(nn.Conv2d, Packable):
    """A square convolution with "same" padding. Once packed, it folds its batch norm in."""

    def __init__(self, inputs: int, outputs: int, size: int, stride: int = 1) -> None:
        super().__init__(inputs, outputs, size, stride, padding=size // 2, bias=False)

    def forward(self, x: Tensor, norm: nn.BatchNorm2d) -> Tensor:  # type: ignore[override]
        """`norm(conv(x))` for `[images, inputs, height, width]`."""
        if self.precision and not norm.training:
            statistics: list[Any] = [norm.weight, norm.bias, norm.running_mean, norm.running_var]
            folded = self.packed(x, functools.partial(self._fold, norm), statistics)
            if folded:
                return folded(x)
        x = super().forward(x)
        if norm.training and x.numel() == self.out_channels:
            # One image of one pixel has no variance, so it takes the running statistics.
            running = norm.running_mean, norm.running_var
            return F.batch_norm(x, *running, norm.weight, norm.bias, eps=norm.eps)
        return norm(x)

    def _fold(self, norm: nn.BatchNorm2d, precision: str) -> Product:
        assert norm.running_mean is not None and norm.running_var is not None
        weight, bias = fuse_conv_bn_weights(
            self.weight, None, norm.running_mean, norm.running_var, norm.eps, norm.weight, norm.bias
        )
        size, stride, dtype = self.kernel_size[0], self.stride[0], float_dtype(precision)
        if portable.precision.get() == "int8" and self.in_channels >= INT8_MIN_CHANNELS:
            return portable.int8_convolution(weight.detach(), bias.detach(), stride)
        if portable.precision.get() or not (weight.is_cpu and weight.numel() > MATRIX_MIN_WEIGHTS):
            kernel = weight.detach().to(dtype).contiguous(memory_format=torch.channels_last)
            offset = bias.detach().to(dtype)
            return lambda x: F.conv2d(x.to(dtype), kernel, offset, stride, size // 2).float()

        # The later stages have small images and large kernels: a matrix product over the windows.
        product = packed_product(weight.permute(0, 2, 3, 1).flatten(1), bias, precision)

        def convolve(x: Tensor) -> Tensor:
            padded = F.pad(x.to(dtype).permute(0, 2, 3, 1), (0, 0, *[size // 2] * 4))
            windows = padded.unfold(1, size, stride).unfold(2, size, stride)
            return product(windows.permute(0, 1, 2, 4, 5, 3).flatten(3)).permute(0, 3, 1, 2)

        return convolve
