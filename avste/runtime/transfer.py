"""Copies between the host and a GPU that wait for it as seldom as possible."""

from collections.abc import Sequence

import torch
from torch import Tensor


def upload(x: Tensor, device: torch.device) -> Tensor:
    """Without a wait. From memory that is not pinned, a large copy would wait for earlier work."""
    if device.type == "cuda" and x.is_cpu:
        x = x.contiguous().pin_memory()
    return x.to(device, non_blocking=True)


def download(tensors: Sequence[Tensor]) -> list[Tensor]:
    """The same tensors on the CPU, for one wait in all. They lie on one device."""
    if all(x.is_cpu for x in tensors):
        return list(tensors)
    joined = torch.cat([x.contiguous().flatten().view(torch.uint8) for x in tensors]).cpu()
    parts = zip(joined.split([x.nbytes for x in tensors]), tensors, strict=True)
    return [part.clone().view(x.dtype).view(x.shape) for part, x in parts]
