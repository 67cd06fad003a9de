"""AV-HuBERT's encoder with a bounded look-ahead (paper, section 3.2)."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.utils.checkpoint import checkpoint

from avste.model.config import ModelConfig, Size
from avste.model.filterbank import FEATURES, Filterbank
from avste.model.inputs import Inputs
from avste.model.kernels import Dropout
from avste.model.video import VideoFrontEnd
from avste.nn.attention import Reach, attend
from avste.nn.conv import convolve
from avste.streaming import State


class PositionConv(nn.Module):
    """Adds a wide grouped convolution to its input. Each tap has its own length and direction."""

    def __init__(self, size: Size, centred: bool) -> None:
        super().__init__()
        taps = self.taps = size.position_kernel
        self.groups = size.position_groups
        self.future_frames = (taps - 1) // 2 if centred else 0
        shape = (size.width, size.width // self.groups, taps)
        self.weight_v = nn.Parameter(torch.randn(shape) * (4 / (taps * size.width)) ** 0.5)
        self.weight_g = nn.Parameter(self.weight_v.detach().norm(dim=(0, 1), keepdim=True))
        self.bias = nn.Parameter(torch.zeros(size.width))

    def forward(self, x: Tensor, state: State) -> Tensor:
        context = state.windows(
            self, x, self.taps, left=self.taps - 1 - self.future_frames, right=self.future_frames
        )
        y = F.gelu(self.convolve(context))
        return state.take((self, "residual"), x, y.shape[1]) + y

    def kernel(self) -> Tensor:
        """`[width, width / groups, 1, taps]`."""
        norms = self.weight_v.square().sum((0, 1), keepdim=True).sqrt()
        kernel = (self.weight_v * (self.weight_g / norms))[:, :, None]
        return kernel.contiguous(memory_format=torch.channels_last)

    def convolve(self, context: Tensor) -> Tensor:
        return convolve(context, self.kernel(), self.bias, groups=self.groups)


class Layer(nn.Module):
    """A pre-norm Transformer layer under the mask of Eq. 2."""

    def __init__(self, size: Size, dropout: float) -> None:
        super().__init__()
        self.heads = size.heads
        self.attention_norm = nn.LayerNorm(size.width)
        self.qkv = nn.Linear(size.width, 3 * size.width)
        self.out = nn.Linear(size.width, size.width)
        self.mlp_norm = nn.LayerNorm(size.width)
        self.up = nn.Linear(size.width, size.ffn_width)
        self.down = nn.Linear(size.ffn_width, size.width)
        self.dropout = Dropout(dropout)
        for linear in (self.qkv, self.out, self.up, self.down):
            nn.init.normal_(linear.weight, std=0.02)
            nn.init.zeros_(linear.bias)

    def forward(self, x: Tensor, reach: Reach, frames: Tensor | None, state: State) -> Tensor:
        queries, keys, values = self.project(x).unflatten(2, (3, self.heads, -1)).unbind(2)
        dropout = self.dropout.p if self.training else 0.0
        attended = attend(state, self, queries, keys, values, reach, frames, dropout)
        return self.update(state.take(self, x, attended.shape[1]), attended)

    # These two hold no state, so they can be compiled: once, for all layers and lengths.
    def project(self, x: Tensor) -> Tensor:
        return self.qkv(self.attention_norm(x))

    def update(self, x: Tensor, attended: Tensor) -> Tensor:
        x = x + self.dropout(self.out(attended))
        return x + self.dropout(self.down(self.dropout(F.gelu(self.up(self.mlp_norm(x))))))


class Encoder(nn.Module):
    def __init__(self, config: ModelConfig) -> None:
        super().__init__()
        size, self.config = config.size, config
        self.recompute = False  # in the backward pass, in place of keeping activations
        self.filterbank = Filterbank()
        self.audio = nn.Linear(FEATURES, size.width)
        self.video = VideoFrontEnd(size, config.centred)
        self.join_norm = nn.LayerNorm(2 * size.width)
        self.join = nn.Linear(2 * size.width, size.width)
        self.position = PositionConv(size, config.centred)
        self.dropout = Dropout(config.dropout)
        self.layers = nn.ModuleList(Layer(size, config.dropout) for _ in range(size.layers))
        self.norm = nn.LayerNorm(size.width)

    def reaches(self, lookahead_frames: int | None) -> list[Reach]:
        """Each layer's mask."""
        looking = {"layer": len(self.layers), "total": 1, "readout": 0}[self.config.lookahead_scope]
        return [
            Reach(self.config.past_frames, lookahead_frames if index < looking else 0)
            for index in range(len(self.layers))
        ]

    def future_frames(self, lookahead_frames: int | None) -> float:
        """How many frames past its own an output depends on. Per-layer look-aheads add up."""
        futures = (reach.future for reach in self.reaches(lookahead_frames))
        layers = sum(torch.inf if future is None else future for future in futures)
        return layers + self.position.future_frames + self.video.future_frames

    def forward(
        self,
        inputs: Inputs,
        state: State,
        lookahead_frames: int | None,
        extra: Tensor | None = None,
    ) -> tuple[Tensor, Tensor]:
        """The output and the lip reader's, each `[batch, frames, width]`.

        `extra`, of the same form, is added to the joined input.
        """
        heard = self.audio(self.filterbank(inputs.audio, inputs.samples, state)).float()
        present, frames = inputs.present, inputs.frames
        if self.config.modalities == "video":
            heard = torch.zeros_like(heard)
        if self.config.modalities == "audio":
            present = torch.zeros_like(present)
        if self.training and self.config.deaf_share:  # or sound, the easier cue, is all it learns
            deaf = present.any(1).cpu() & (torch.rand(len(present)) < self.config.deaf_share)
            hears = (~deaf).to(heard.device, non_blocking=True)[:, None, None]
            heard, extra = heard * hears, None if extra is None else extra * hears
        heard, seen = state.align(self, heard, self.video(inputs.mouth, present, state))
        x = self.join(self.join_norm(torch.cat([heard, seen], dim=-1))).float()
        if extra is not None:
            x = torch.add(*state.align((self, "extra"), x, extra))
        if self.config.centred:
            x = without_padding(x, frames)
        x = self.dropout(self.position(x, state))

        dropped = [False] * len(self.layers)
        if self.training:
            dropped = (torch.rand(len(self.layers)) < self.config.layerdrop).tolist()
        for layer, reach, skip in zip(
            self.layers, self.reaches(lookahead_frames), dropped, strict=True
        ):
            if skip:
                continue
            if self.recompute and self.training:
                x = checkpoint(_whole_clip, layer, x, reach, frames, use_reentrant=False)
            else:
                x = layer(x, reach, frames, state)
        return self.norm(x), seen


def without_padding(x: Tensor, frames: Tensor | None) -> Tensor:
    """Zeros after each clip's end, which is what a kernel that looks ahead finds there alone."""
    if frames is None:
        return x
    return x * (torch.arange(x.shape[1], device=x.device) < frames[:, None])[..., None]


def _whole_clip(layer: Layer, x: Tensor, reach: Reach, frames: Tensor | None) -> Tensor:
    """With a state of its own, which a second run must not find already used."""
    return layer(x, reach, frames, State(final=True))
