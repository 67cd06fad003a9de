"""The whole model: encoder, downsampler, fusion and a head over Mimi's semantic tokens."""

from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor, nn

from avste.model.config import ModelConfig
from avste.model.encoder import Encoder
from avste.model.filterbank import OVERHANG_MS
from avste.model.fusion import build_fusion
from avste.rates import (
    FRAME_MS,
    FRAMES_PER_TOKEN,
    RESAMPLER_MS,
    SAMPLES_PER_FRAME,
    SAMPLES_PER_TOKEN,
    TOKEN_MS,
    VIEW_PIXELS,
    VOCABULARY,
)
from avste.streaming import CausalConv, State


@dataclass
class Inputs:
    """Whole clips, or the next piece of a stream, in which each part may run at its own pace."""

    audio: Tensor  # [batch, samples] at 16 kHz, in [-1, 1]
    mouth: Tensor  # [batch, frames, 96 or 88, same] uint8; in all, a frame per started 40 ms
    present: Tensor  # [batch, frames] bool, on the CPU; False where there is no picture
    mimi_logits: Tensor  # [batch, tokens, 2048]; in all, a row per started 80 ms
    samples: Tensor | None = None  # [batch] true lengths, where clips are padded to one length

    @classmethod
    def silence(cls, device: torch.device) -> "Inputs":
        """The smallest clip: one frame, without sound or picture."""
        return cls(
            torch.zeros(1, SAMPLES_PER_FRAME, device=device),
            torch.zeros(1, 1, VIEW_PIXELS, VIEW_PIXELS, dtype=torch.uint8, device=device),
            torch.zeros(1, 1, dtype=torch.bool),
            torch.zeros(1, 1, VOCABULARY, device=device),
        )


class Outputs(NamedTuple):
    logits: Tensor  # [batch, tokens, 2048]
    gate: Tensor | None  # [batch, tokens], for fusions that have one


class Network(nn.Module):
    def __init__(self, config: ModelConfig) -> None:
        super().__init__()
        self.config = config
        width = config.size.width
        self.encoder = Encoder(config)
        # One frame of padding: token k is made of frames 2k - 1 and 2k.
        self.downsample = CausalConv(width, width, FRAMES_PER_TOKEN, FRAMES_PER_TOKEN, left=1)
        self.fusion = build_fusion(config)
        self.head = nn.Linear(width, VOCABULARY)

    @property
    def lookahead_ms(self) -> float:
        """How far past the end of its own 80 ms a token can depend on microphone or camera."""
        encoder_ms = FRAME_MS * (1 + self.encoder.future_frames) + OVERHANG_MS - TOKEN_MS
        return max(encoder_ms, TOKEN_MS * self.fusion.future_tokens) + RESAMPLER_MS

    def forward(self, inputs: Inputs, state: State | None = None) -> Outputs:
        """Whole clips without a `state`; with one, the tokens that this piece has made final."""
        state = state or State(final=True)
        samples, frames, tokens = inputs.samples, None, None
        if samples is not None:
            frames, tokens = -(-samples // SAMPLES_PER_FRAME), -(-samples // SAMPLES_PER_TOKEN)
        encoded = self.encoder(inputs.audio, inputs.mouth, inputs.present, samples, frames, state)
        fused = self.fusion(self.downsample(encoded, state), inputs.mimi_logits, tokens, state)
        return Outputs(self.head(fused.features), fused.gate)
