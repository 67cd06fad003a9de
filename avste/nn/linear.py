"""Matrix products with weights that never change."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn


def can_pack(weight: Tensor, dtype: torch.dtype) -> bool:
    if not (weight.is_cpu and torch.backends.mkldnn.is_available()):
        return False
    return dtype == torch.float32 or bool(torch.ops.mkldnn._is_mkldnn_bf16_supported())


class FrozenLinear(nn.Module):
    """Takes and gives fp32. On a CPU, oneDNN reads packed weights at the speed of memory."""

    def __init__(
        self, weight: Tensor, bias: Tensor | None, dtype: torch.dtype = torch.float32
    ) -> None:
        super().__init__()
        self.out_features, self.dtype = len(weight), dtype
        self.matrix = weight.detach().to(dtype, copy=True).contiguous()
        self.offset = None if bias is None else bias.detach().to(dtype)
        if can_pack(weight, dtype):
            self.matrix = torch.ops.mkldnn._reorder_linear_weight(self.matrix, 2)

    def forward(self, x: Tensor) -> Tensor:
        x = x.to(self.dtype)
        if not x.numel():
            return x.new_zeros(*x.shape[:-1], self.out_features).float()
        if self.matrix.is_mkldnn:
            return torch.ops.mkldnn._linear_pointwise.default(
                x, self.matrix, self.offset, "none", [], ""
            ).float()
        return F.linear(x, self.matrix, self.offset).float()
