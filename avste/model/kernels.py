"""Stand-ins for torch layers whose CPU kernels are slow. On a GPU they are the usual ones."""

from typing import Any

import torch
from torch import Tensor, nn


class PReLU(nn.PReLU):
    """torch's kernel is not vectorised for channels-last images, and took a third of a step."""

    def forward(self, input: Tensor) -> Tensor:
        rows, stock = input.permute(0, 2, 3, 1), not input.is_cpu or torch.compiler.is_compiling()
        if stock or input.numel() < 2**15 or not rows.is_contiguous():
            return super().forward(input)
        slopes = self.weight.repeat(rows.shape[2])  # a whole image row is long enough to vectorise
        result = _RowPReLU.apply(rows.reshape(-1, len(slopes)), slopes)
        return result.view(rows.shape).permute(0, 3, 1, 2)


class _RowPReLU(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, slopes: Tensor) -> Tensor:
        slopes = slopes.to(x.dtype)
        ctx.save_for_backward(x, slopes)
        return x.relu().addcmul_(x.clamp(max=0), slopes)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, Tensor]:
        x, slopes = ctx.saved_tensors
        above = torch.ops.aten.threshold_backward(gradient, x, 0)
        below = gradient - above
        return above.addcmul_(below, slopes), below.mul_(x).sum(0).float()


class Dropout(nn.Dropout):
    """Draws four 16-bit numbers at once, where torch draws one number for each value."""

    stock = False  # torch's own, for the benchmark

    def forward(self, input: Tensor) -> Tensor:
        stock = self.stock or not input.is_cpu or torch.compiler.is_compiling()
        if stock or not (self.training and self.p) or input.numel() % 4:
            return super().forward(input)
        draws = torch.empty(input.numel() // 4, dtype=torch.int64).random_(-(2**63), None)
        kept = draws.view(torch.int16).view(input.shape) >= round(self.p * 2**16) - 2**15
        return (input * kept.view(torch.uint8).to(input.dtype)).mul_(1 / (1 - self.p))
