"""What goes into a model, and what comes out."""

from dataclasses import dataclass

import torch
from torch import Tensor

from avste.codec.logits import token_logits
from avste.codec.quantizer import scaled_latents
from avste.rates import (
    CODEBOOKS,
    LATENT_WIDTH,
    SAMPLES_PER_FRAME,
    SAMPLES_PER_TOKEN,
    VIEW_PIXELS,
    VOCABULARY,
)
from avste.streaming import State


@dataclass
class MimiOutput:
    """What Mimi made of the noisy audio. A whole clip has a token for each started 80 ms."""

    codes: Tensor  # [batch, tokens, 8]
    latent: Tensor  # [batch, tokens, 256]; the semantic one, before quantisation
    logits: Tensor  # [batch, tokens, 2048]
    codebooks: Tensor  # [8, 2048, 256]; Mimi's, and so no part of a checkpoint

    @classmethod
    def of(
        cls,
        codes: Tensor,
        latent: Tensor,
        codebooks: Tensor,
        logits: str,
        state: State,
        conv_latent: Tensor | None = None,
    ) -> "MimiOutput":
        """Derive the kind of `logits` that a model reads. Only `release` needs `conv_latent`."""
        source = conv_latent if logits == "release" and conv_latent is not None else latent
        return cls(codes, latent, token_logits(logits, source, codebooks, state), codebooks)

    def features(self) -> Tensor:
        """The semantic and the acoustic latent, at values near 1: `[batch, tokens, 512]`."""
        return scaled_latents(self.latent, self.codes, self.codebooks)


@dataclass
class Inputs:
    """Whole clips, or the next piece of a stream, in which each input may run at its own pace."""

    audio: Tensor  # [batch, samples] at 16 kHz, in [-1, 1]
    mouth: Tensor  # [batch, frames, 96 or 88, same] uint8; a clip has a frame per started 40 ms
    present: Tensor  # [batch, frames] bool, on the CPU; False where there is no picture
    mimi: MimiOutput
    samples: Tensor | None = None  # [batch] true lengths, where clips are padded to one length
    # [batch] bool each. Modality dropout sets them False to hide an input from the encoder.
    keep_audio: Tensor | None = None
    keep_mimi: Tensor | None = None

    @property
    def frames(self) -> Tensor | None:
        return None if self.samples is None else -(-self.samples // SAMPLES_PER_FRAME)

    @property
    def tokens(self) -> Tensor | None:
        return None if self.samples is None else -(-self.samples // SAMPLES_PER_TOKEN)

    @classmethod
    def silence(cls, codebooks: Tensor) -> "Inputs":
        """The smallest clip: one frame, without sound or picture."""
        zeros = codebooks.new_zeros
        codes = zeros(1, 1, CODEBOOKS, dtype=torch.int64)
        return cls(
            zeros(1, SAMPLES_PER_FRAME),
            zeros(1, 1, VIEW_PIXELS, VIEW_PIXELS, dtype=torch.uint8),
            torch.zeros(1, 1, dtype=torch.bool),
            MimiOutput(codes, zeros(1, 1, LATENT_WIDTH), zeros(1, 1, VOCABULARY), codebooks),
        )


@dataclass(kw_only=True)
class Outputs:
    """A head that has more to give to its loss terms returns a subclass."""

    logits: Tensor  # [batch, tokens, 2048], over the clean semantic token
    features: Tensor  # [batch, tokens, width]; what the head read
    mimi_codes: Tensor  # [batch, tokens, 8]; Mimi's own, for the same tokens
    gate: Tensor | None = None  # [batch, tokens]; the weight given to Mimi's side, 0 to 1
