"""Rewriting a trained model for inference. Its forward path stays the same; its kernels change."""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.nn.utils.fusion import fuse_conv_bn_eval

from avste.errors import InputError
from avste.model.encoder import PositionConv
from avste.model.network import Network, Readout
from avste.nn.conv import convolve
from avste.nn.linear import FrozenLinear, can_pack
from avste.options.checks import one_of
from avste.rates import FRAMES_PER_TOKEN
from avste.runtime.hardware import has_int8

FEW_STEPS = 16  # up to here a convolution is bound by reading its weights, not by arithmetic


def freeze(network: Network, precision: str = "fp32") -> Network:
    """Fold batch norms, and store the encoder's weights once, in `precision` and ready to use.

    The result cannot be trained or saved. Fusion and head, which choose tokens, stay in fp32.
    """
    encoder = network.eval().requires_grad_(False).encoder
    dtype = torch.float32 if precision == "fp32" else torch.bfloat16
    freeze_layers(encoder.layers, precision)  # they hold nine tenths of the weights
    _fold_batch_norms(encoder.video)
    encoder.position.convolve = _PositionKernel(encoder.position, dtype)  # type: ignore[method-assign]
    network.downsample.convolve = _ReadoutKernel(network.downsample)  # type: ignore[method-assign]
    _replace_layers(encoder, dtype)
    _replace_layers(network.head, torch.float32)
    return network


def freeze_layers(root: nn.Module, precision: str) -> None:
    """Store the weights of all linear layers below `root` in `precision`, ready to use."""
    one_of("precision", precision, ["fp32", "bf16", "int8"])
    if precision == "int8" and not has_int8(next(root.parameters()).device):
        raise InputError("int8 needs a CPU with AVX-512 VNNI; use bf16 on this device")
    dtype = torch.float32 if precision == "fp32" else torch.bfloat16
    _replace_layers(root, dtype, int8=precision == "int8")


def _replace_layers(root: nn.Module, dtype: torch.dtype, int8: bool = False) -> None:
    for parent in list(root.modules()):
        for name, child in list(parent.named_children()):
            if type(child) is nn.Linear and int8:
                setattr(parent, name, _Int8Linear(child))
            elif type(child) is nn.Linear:
                setattr(parent, name, FrozenLinear(child.weight, child.bias, dtype))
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


class _Int8Linear(nn.Module):
    """A scale for each output's weights and for each frame, so that no frame affects another."""

    def __init__(self, linear: nn.Linear) -> None:
        super().__init__()
        peaks = linear.weight.abs().amax(1).clamp(min=1e-12)
        steps = (linear.weight * (127 / peaks[:, None])).round().to(torch.int8)
        self.matrix = torch.ops.onednn.qlinear_prepack(steps, [2, linear.in_features])
        self.scales = peaks / 127
        self.offset = torch.zeros_like(peaks) if linear.bias is None else linear.bias.detach()
        self.zero_points = torch.zeros(len(steps), dtype=torch.int64)
        self.middle = torch.tensor(128.5)  # the half rounds, since the cast cuts off

    def forward(self, x: Tensor) -> Tensor:
        if not x.numel():
            return x.new_zeros(*x.shape[:-1], len(self.scales))
        peaks = x.abs().amax(-1, keepdim=True).clamp_(min=1e-12)
        steps = torch.addcdiv(self.middle, x, peaks, value=127).to(torch.uint8)
        weights = (self.matrix, self.scales, self.zero_points)
        y = torch.ops.onednn.qlinear_pointwise.default(
            steps, 1 / 127, 128, *weights, None, 1.0, 0, torch.float32, "none", [], ""
        )
        return torch.addcmul(self.offset, y, peaks)


class _Conv2d(nn.Module):
    """On the small images of the later stages, a packed matrix product over the windows."""

    def __init__(self, conv: nn.Conv2d, dtype: torch.dtype) -> None:
        super().__init__()
        self.size, self.stride, self.dtype = conv.kernel_size[0], conv.stride[0], dtype
        self.conv: nn.Module
        self.as_matrix = can_pack(conv.weight, dtype) and conv.weight.numel() > 2**17
        if self.as_matrix:
            self.conv = FrozenLinear(conv.weight.permute(0, 2, 3, 1).flatten(1), conv.bias, dtype)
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
        self.by_group = [FrozenLinear(matrix, None, dtype) for matrix in matrices]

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
        self.by_size: dict[int, FrozenLinear] = {}

    def __call__(self, x: Tensor, size: int) -> Tensor:
        if size not in self.by_size:
            self.by_size[size] = FrozenLinear(self.weight[..., :size].flatten(1), self.bias)
        if not x.shape[1]:
            return x
        return self.by_size[size](x.unfold(1, size, FRAMES_PER_TOKEN).flatten(2))
