"""Fast CPU kernels. This is the only module that calls operators which torch keeps private.

Each is tried once, and plain torch takes its place where it is absent.
"""

import functools
from collections.abc import Callable
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from avste.nn import portable

Product = portable.Product


def packed_product(weight: Tensor, bias: Tensor | None, precision: str = "fp32") -> Product:
    """`x @ weight.T + bias` for `weight` `[outputs, inputs]`, in fp32 and without gradients.

    It keeps a copy of the weights in `precision` (fp32, bf16 or int8). On a CPU the copy is in
    oneDNN's packed layout, which is read at the speed of memory.
    """
    weight, bias = weight.detach(), None if bias is None else bias.detach()
    fast = _int8_product if precision == "int8" else _onednn_product
    build = fast if weight.is_cpu and _works(fast, precision) else _plain_product
    if portable.precision.get():
        if precision == "int8":
            return portable.int8_product(weight, bias)
        build = _plain_product
    product, outputs = build(weight, bias, float_dtype(precision)), len(weight)
    return lambda x: product(x) if x.numel() else x.new_zeros(*x.shape[:-1], outputs).float()


def float_dtype(precision: str) -> torch.dtype:
    """The type that a kernel without an int8 form computes in."""
    return torch.float32 if precision == "fp32" or portable.precision.get() else torch.bfloat16


@functools.cache
def _works(build: Callable[[Tensor, None, torch.dtype], Product], precision: str) -> bool:
    ones = torch.ones(4, 4, device="cpu")
    try:
        return bool(build(ones, None, float_dtype(precision))(ones).round().eq(4).all())
    except (AttributeError, RuntimeError, TypeError):
        return False


def _plain_product(weight: Tensor, bias: Tensor | None, dtype: torch.dtype) -> Product:
    matrix, offset = weight.to(dtype).contiguous(), None if bias is None else bias.to(dtype)

    def product(x: Tensor) -> Tensor:
        with torch.autocast(x.device.type, enabled=False):
            return F.linear(x.to(dtype), matrix, offset).float()

    return product


def _onednn_product(weight: Tensor, bias: Tensor | None, dtype: torch.dtype) -> Product:
    matrix = torch.ops.mkldnn._reorder_linear_weight(weight.to(dtype).contiguous(), 2)
    offset = None if bias is None else bias.to(dtype)
    linear = torch.ops.mkldnn._linear_pointwise.default
    return lambda x: linear(x.to(dtype), matrix, offset, "none", [], "").float()


def _int8_product(weight: Tensor, bias: Tensor | None, dtype: torch.dtype) -> Product:
    """With a scale for each output's weights and for each frame, so no frame affects another."""
    quantised, scales = portable.quantise(weight)
    matrix = torch.ops.onednn.qlinear_prepack(quantised, [2, weight.shape[1]])
    zero_points = torch.zeros_like(scales, dtype=torch.int64)
    offset = torch.zeros_like(scales) if bias is None else bias
    middle = scales.new_tensor(128.5)  # the extra half makes the cast below round to nearest
    linear = torch.ops.onednn.qlinear_pointwise.default

    def product(x: Tensor) -> Tensor:
        peaks = x.abs().amax(-1, keepdim=True).clamp_(min=1e-12)
        levels = torch.addcdiv(middle, x, peaks, value=127).to(torch.uint8)
        weights = (matrix, scales, zero_points)
        y = linear(levels, 1 / 127, 128, *weights, None, 1.0, 0, torch.float32, "none", [], "")
        return torch.addcmul(offset, y, peaks)

    return product


class RowPReLU(torch.autograd.Function):
    """PReLU of `[rows, width]`, with a slope for each column."""

    @staticmethod
    def forward(ctx: Any, x: Tensor, slopes: Tensor) -> Tensor:
        slopes = slopes.to(x.dtype)
        ctx.save_for_backward(x, slopes)
        return x.relu().addcmul_(x.clamp(max=0), slopes)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, Tensor]:
        x, slopes = ctx.saved_tensors
        fused = getattr(torch.ops.aten, "threshold_backward", None)
        above = fused(gradient, x, 0) if fused else gradient * (x > 0)
        below = gradient - above
        return above.addcmul_(below, slopes), below.mul_(x).sum(0).float()
