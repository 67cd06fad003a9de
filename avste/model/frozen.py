"""Rewriting a trained model for inference. Its forward path stays the same; its kernels change."""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.nn.utils.fusion import fuse_conv_bn_eval

from avste.checks import one_of
from avste.hardware import DTYPES
from avste.model.encoder import PositionConv
from avste.model.network import Network, Readout
from avste.rates import FRAMES_PER_TOKEN
from avste.streaming import convolve

FEW_STEPS = 16  # up to here a convolution is bound by reading its weights, not by arithmetic


def freeze(network: Network, precision: str = "fp32") -> Network:
    """Fold batch norms, and store the encoder's weights once, in `precision` and ready to use.

    The result cannot be trained or saved. Fusion and head, which choose tokens, stay in fp32.
    """
    one_of("precision", precision, ["fp32", "bf16"])
    encoder, dtype = network.eval().requires_grad_(False).encoder, DTYPES[precision]
    _fold_batch_norms(encoder.video)
    encoder.position.convolve = _PositionKernel(encoder.position, dtype)  # type: ignore[method-assign]
    network.downsample.convolve = _ReadoutKernel(network.downsample)  # type: ignore[method-assign]
    _replace_layers(encoder, dtype)
    _replace_layers(network.head, torch.float32)
    return network


def _replace_layers(root: nn.Module, dtype: torch.dtype) -> None:
    for parent in list(root.modules()):
        for name, child in list(parent.named_children()):
            if type(child) is nn.Linear:
                setattr(parent, name, _Linear(child.weight, child.bias, dtype))
            elif type(child) is nn.Conv2d:
                setattr(parent, name, _Conv2d(child, dtype))
            elif isinstance(child, nn.Dropout):
                setattr(parent, name, nn.Identity())


def _fold_batch_norms(video: Any) -> None:
    stem_output, *blocks = video.trunk
    video.stem, stem_output.bn = fuse_conv_bn_eval(video.stem, stem_output.bn), nn.Identity()
    for block in blocks:
        block.conv1, block.bn1 = fuse_conv_bn_eval(block.conv1, block.bn1), nn.Identity()
        block.conv2, block.bn2 = fuse_conv_bn_eval(block.conv2, block.bn2), nn.Identity()
        if len(block.downsample):
            block.downsample = nn.Sequential(fuse_conv_bn_eval(*block.downsample))


def _can_pack(weight: Tensor, dtype: torch.dtype) -> bool:
    if not (weight.is_cpu and torch.backends.mkldnn.is_available()):
        return False
    return dtype == torch.float32 or bool(torch.ops.mkldnn._is_mkldnn_bf16_supported())


class _Linear(nn.Module):
    """Takes and gives fp32. On a CPU, oneDNN reads packed weights at the speed of memory."""

    def __init__(self, weight: Tensor, bias: Tensor | None, dtype: torch.dtype) -> None:
        super().__init__()
        self.out_features, self.dtype = len(weight), dtype
        self.matrix = weight.detach().to(dtype).contiguous()
        self.offset = None if bias is None else bias.detach().to(dtype)
        if _can_pack(weight, dtype):
            self.matrix = torch.ops.mkldnn._reorder_linear_weight(self.matrix, 2)

    def forward(self, x: Tensor) -> Tensor:
        x = x.to(self.dtype)
        if not x.numel():
            return x.new_zeros(*x.shape[:-1], self.out_features).float()
        if self.matrix.is_mkldnn:
            return torch.ops.mkldnn._linear_pointwise(
                x, self.matrix, self.offset, "none", [], ""
            ).float()
        return F.linear(x, self.matrix, self.offset).float()


class _Conv2d(nn.Module):
    """On the small images of the later stages, a packed matrix product over the windows."""

    def __init__(self, conv: nn.Conv2d, dtype: torch.dtype) -> None:
        super().__init__()
        self.size, self.stride, self.dtype = conv.kernel_size[0], conv.stride[0], dtype
        self.conv: nn.Module
        self.as_matrix = _can_pack(conv.weight, dtype) and conv.weight.numel() > 2**18
        if self.as_matrix:
            self.conv = _Linear(conv.weight.permute(0, 2, 3, 1).flatten(1), conv.bias, dtype)
        else:
            self.conv = conv.to(dtype).to(memory_format=torch.channels_last)  # type: ignore[call-overload]

    def forward(self, x: Tensor) -> Tensor:
        x = x.to(self.dtype)
        if not self.as_matrix:
            return self.conv(x).float()
        padded = F.pad(x.permute(0, 2, 3, 1), (0, 0, *[self.size // 2] * 4))
        windows = padded.unfold(1, self.size, self.stride).unfold(2, self.size, self.stride)
        return self.conv(windows.permute(0, 1, 2, 4, 5, 3).flatten(3)).permute(0, 3, 1, 2)


class _PositionKernel:
    """The positional convolution, with its weight norm applied once."""

    def __init__(self, position: PositionConv, dtype: torch.dtype) -> None:
        self.taps, self.groups, self.bias = position.taps, position.groups, position.bias
        self.kernel = position.kernel().to(dtype)
        matrices = self.kernel.permute(0, 2, 3, 1).flatten(1).chunk(self.groups)
        self.by_group = [_Linear(matrix, None, dtype) for matrix in matrices]

    def __call__(self, context: Tensor) -> Tensor:
        context, steps = context.to(self.kernel.dtype), context.shape[1] - self.taps + 1
        if not (context.is_cpu and 0 < steps <= FEW_STEPS):
            return convolve(context, self.kernel, None, groups=self.groups) + self.bias
        windows = context.unflatten(2, (self.groups, -1)).unfold(1, self.taps, 1)
        windows = windows.permute(2, 0, 1, 4, 3).flatten(3)
        return (
            torch.cat([f(x) for f, x in zip(self.by_group, windows, strict=True)], -1) + self.bias
        )


class _ReadoutKernel:
    """The read-out as a matrix product, packed for each look-ahead that is used."""

    def __init__(self, readout: Readout) -> None:
        self.weight, self.bias = readout.weight, readout.bias
        self.by_size: dict[int, _Linear] = {}

    def __call__(self, x: Tensor, size: int) -> Tensor:
        if size not in self.by_size:
            self.by_size[size] = _Linear(
                self.weight[..., :size].flatten(1), self.bias, torch.float32
            )
        if not x.shape[1]:
            return x
        return self.by_size[size](x.unfold(1, size, FRAMES_PER_TOKEN).flatten(2))
