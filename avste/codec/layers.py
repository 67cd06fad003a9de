"""Mimi's convolution stacks and transformers, on the project's streaming layers."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from avste.nn.attention import AttentionWindow, attend
from avste.nn.conv import CausalConv
from avste.streaming import State

WIDTH = 512
HEADS = 8
LAYERS = 8
WINDOW_FRAMES = 250
ROTARY_BASE = 10_000.0
STAGES = ((64, 4), (128, 5), (256, 6), (512, 8))  # channels and stride, from the waveform inwards


class Residual(nn.Module):
    def __init__(self, channels: int) -> None:
        super().__init__()
        self.narrow = CausalConv(channels, channels // 2, 3)
        self.widen = CausalConv(channels // 2, channels, 1)

    def forward(self, x: Tensor, state: State) -> Tensor:
        return self.widen(F.elu_(self.narrow(F.elu(x), state)), state).add_(x)


class Upsample(CausalConv):
    """A transposed convolution of size 2 * stride, written as a causal one so that it streams.

    Each output step mixes two inputs, so one convolution of size 2 gives `factor` steps at once.
    """

    def __init__(self, inputs: int, outputs: int, factor: int, groups: int = 1) -> None:
        super().__init__(inputs, outputs * factor, 2, groups=groups, bias=groups == 1)
        self.factor = factor

    def forward(self, x: Tensor, state: State) -> Tensor:  # type: ignore[override]
        phases = super().forward(x, state).unflatten(2, (-1, self.factor))
        return phases.transpose(2, 3).flatten(1, 2)


class ConvStack(nn.ModuleList):
    """Convolutions with an ELU before each but the first; residual blocks bring their own."""

    def forward(self, x: Tensor, state: State) -> Tensor:
        for index, layer in enumerate(self):
            x = layer(x if not index or isinstance(layer, Residual) else F.elu_(x), state)
        return x


def conv_encoder() -> ConvStack:
    """`[batch, samples, 1]` at 24 kHz to `[batch, frames, 512]` at 25 Hz."""
    stack = ConvStack([CausalConv(1, STAGES[0][0], 7)])
    for channels, stride in STAGES:
        stack.extend([Residual(channels), CausalConv(channels, 2 * channels, 2 * stride, stride)])
    return stack.append(CausalConv(2 * WIDTH, WIDTH, 3))


def conv_decoder() -> ConvStack:
    """The encoder's mirror image."""
    stack = ConvStack([CausalConv(WIDTH, 2 * WIDTH, 7)])
    for channels, stride in reversed(STAGES):
        stack.extend([Upsample(2 * channels, channels, stride), Residual(channels)])
    return stack.append(CausalConv(STAGES[0][0], 1, 3))


def dense(inputs: int, outputs: int) -> CausalConv:
    """A linear layer as a convolution of size 1, so that its weights can be packed too."""
    return CausalConv(inputs, outputs, 1, bias=False)


class Layer(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.attention_norm = nn.LayerNorm(WIDTH)
        self.qkv = dense(WIDTH, 3 * WIDTH)
        self.out = dense(WIDTH, WIDTH)
        self.mlp_norm = nn.LayerNorm(WIDTH)
        self.up = dense(WIDTH, 4 * WIDTH)
        self.down = dense(4 * WIDTH, WIDTH)

    def forward(self, x: Tensor, cos: Tensor, sin: Tensor, state: State) -> Tensor:
        qkv = self.qkv(self.attention_norm(x), state).unflatten(2, (3, HEADS, -1))
        a, b = qkv[:, :, :2].chunk(2, dim=-1)
        rotated = torch.cat([a * cos - b * sin, b * cos + a * sin], dim=-1).to(qkv.dtype)
        queries, keys = rotated.unbind(2)
        window = AttentionWindow(past=WINDOW_FRAMES - 1)
        x = x + self.out(attend(state, self, queries, keys, qkv[:, :, 2], window), state)
        return x + self.down(F.gelu(self.up(self.mlp_norm(x), state)), state)


class Transformer(nn.ModuleList):
    def __init__(self) -> None:
        super().__init__(Layer() for _ in range(LAYERS))

    def forward(self, x: Tensor, state: State) -> Tensor:
        """`[batch, frames, 512]` to the same shape, a window at a time to keep the cost linear."""
        windows = state.pieces(x.split(WINDOW_FRAMES, dim=1))
        return torch.cat([self._run(*window) for window in windows], dim=1)

    def _run(self, x: Tensor, state: State) -> Tensor:
        # In fp64, so that angles an hour into a stream are as exact as those at its start.
        first, pairs = state.count(self, x, x.shape[1]), WIDTH // HEADS // 2
        steps = first + torch.arange(x.shape[1], device=x.device)
        speeds = ROTARY_BASE ** -(torch.arange(pairs, dtype=torch.float64, device=x.device) / pairs)
        angles = steps[..., None, None, None].double() * speeds
        cos, sin = angles.cos().float(), angles.sin().float()
        x = x.float()  # the residual stream stays in fp32 under autocast
        for layer in self:
            x = layer(x, cos, sin, state)
        return x
