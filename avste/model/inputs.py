"""What goes into a model, and what comes out."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

from torch import Tensor

from avste.codec.logits import token_logits
from avste.codec.mimi import Mimi
from avste.codec.quantizer import scaled_latents
from avste.rates import FRAMES_PER_TOKEN, SAMPLES_PER_FRAME, SAMPLES_PER_TOKEN
from avste.streaming import State


@dataclass
class MimiOutput:
    """What Mimi made of the noisy or the masked audio: a token for each started 80 ms."""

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

    @classmethod
    def encode(cls, mimi: Mimi, logits: str, audio: Tensor, state: State) -> "MimiOutput":
        """Run `mimi` on `[batch, samples]` at 24 kHz."""
        codes, latent, conv_latent = mimi.encode(audio, state)
        return cls.of(codes.mT, latent, mimi.codebooks, logits, state, conv_latent)

    def features(self) -> Tensor:
        """The semantic and the acoustic latent, at values near 1: `[batch, tokens, 512]`."""
        return scaled_latents(self.latent, self.codes, self.codebooks)


class MimiInput(NamedTuple):
    """Noisy audio that Mimi has yet to encode. A model with a mask cleans it first."""

    audio: Tensor  # [batch, samples] at 24 kHz
    encode: Callable[[Tensor, State], MimiOutput]


@dataclass
class Inputs:
    """Whole clips, or the next piece of a stream, in which each input may run at its own pace."""

    audio: Tensor  # [batch, samples] at 16 kHz, in [-1, 1]
    mouth: Tensor  # [batch, frames, 96 or 88, same] uint8; a clip has a frame per started 40 ms
    present: Tensor  # [batch, frames] bool, on the CPU; False where there is no picture
    # Only a model without a mask can take a `MimiOutput`. With None, a model stops before Mimi.
    mimi: MimiOutput | MimiInput | None
    samples: Tensor | None = None  # [batch] true lengths, where clips are padded to one length
    # [batch] bool each. Modality dropout sets them False to hide an input from the encoder.
    keep_audio: Tensor | None = None
    keep_mimi: Tensor | None = None
    simulated_cue: Tensor | None = None  # [batch, frames, 2], in place of video; NaN where none
    # [batch]. As the authors do, the model stops after these frames, and drops an odd last one.
    video_frames: Tensor | None = None

    @property
    def frames(self) -> Tensor | None:
        if self.video_frames is not None:
            return self.video_frames
        return None if self.samples is None else -(-self.samples // SAMPLES_PER_FRAME)

    @property
    def tokens(self) -> Tensor | None:
        if self.video_frames is not None:
            return self.video_frames // FRAMES_PER_TOKEN
        return None if self.samples is None else -(-self.samples // SAMPLES_PER_TOKEN)


@dataclass
class MaskEstimate:
    """A mask's output. There are two steps to a frame, and four to a token."""

    spectrum: Tensor  # [batch, steps, 280] complex; the noisy one, over the same steps
    gain_logits: Tensor  # [batch, steps, 280]; their sigmoid is each bin's gain
    clean_logit: Tensor  # [batch, steps]; that the step holds no noise
    features: Tensor | None = None  # [batch, steps, feature_width]; for the head


@dataclass(kw_only=True)
class EncoderOutputs:
    """What a model computes before Mimi."""

    features: Tensor  # [batch, tokens, width]; what the head reads
    first_guess: Tensor | None = None  # [batch, tokens, 2048]; logits from the features alone
    mask: MaskEstimate | None = None
    cue_logits: Tensor | None = None  # [batch, frames, 2]; see `VideoFeatures`


@dataclass(kw_only=True)
class Outputs(EncoderOutputs):
    """A head that has more to give to its loss terms returns a subclass."""

    logits: Tensor  # [batch, tokens, 2048], over the clean semantic token
    mimi_codes: Tensor  # [batch, tokens, 8]; Mimi's own, for the same tokens
    gate: Tensor | None = None  # [batch, tokens]; the weight given to Mimi's side, 0 to 1
    # With a mask:
    audio: Tensor | None = None  # [batch, samples] at 24 kHz; the masked audio of these tokens
    clean_input: Tensor | None = None  # [batch, tokens] bool; the mask let these pass
    mimi_latent: Tensor | None = None  # [batch, tokens, 256]; Mimi's semantic one
