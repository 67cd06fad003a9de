"""Padded clips on their way to the model, in training and in evaluation."""

from dataclasses import dataclass, replace
from functools import partial

import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from avste.codec.cache import Request, fill
from avste.codec.mimi import Mimi
from avste.model.inputs import Inputs, MimiInput, MimiOutput
from avste.rates import CODEBOOKS, SAMPLES_PER_TOKEN, count_tokens
from avste.streaming import State
from avste.training.losses import Targets


@dataclass
class Batch:
    ids: list[str]
    samples: list[int]
    audio: Tensor  # [batch, samples] at 16 kHz
    mouth: Tensor  # [batch, frames, 88, 88] uint8
    present: Tensor  # [batch, frames] bool
    flags: Tensor  # [3, batch] bool: each example's `other_voice`, `keep_audio` and `keep_mimi`
    noisy: list[Request]  # Mimi on each mixture; empty where that is not needed
    clean: list[Request]  # Mimi on each target; likewise
    target: Tensor | None = None  # [batch, samples]; the clean audio
    mimi_audio: Tensor | None = None  # the mixtures at 24 kHz, for a mask that Mimi follows
    cue: Tensor | None = None  # [batch, frames, 2]; the true lip cue
    simulated_cue: Tensor | None = None  # the same shape; NaN where there is none
    paused: Tensor | None = None  # [batch, frames] bool; True between a scene's utterances

    @property
    def tokens(self) -> int:
        return sum(map(count_tokens, self.samples))

    def pin_memory(self) -> "Batch":
        """Called by torch's data loader when batches are bound for a GPU."""
        tensors = {k: v.pin_memory() for k, v in vars(self).items() if isinstance(v, Tensor)}
        return replace(self, **tensors)  # type: ignore[arg-type]

    def prepare(
        self, mimi: Mimi, logits: str, dtype: torch.dtype = torch.float32
    ) -> tuple[Inputs, Targets]:
        """Run Mimi on what the cache lacks, and move everything to its device."""

        def moved(x: Tensor) -> Tensor:
            return x.to(mimi.device, non_blocking=True)

        source: MimiInput | MimiOutput | None = None
        if self.mimi_audio is not None:
            source = MimiInput(moved(self.mimi_audio), partial(MimiOutput.encode, mimi, logits))
        elif self.noisy:
            source = self.encode_noisy(mimi, logits, dtype)
        audio, mouth, samples, flags = map(
            moved, (self.audio, self.mouth, torch.tensor(self.samples), self.flags)
        )
        target, cue, simulated_cue = (
            None if x is None else moved(x) for x in (self.target, self.cue, self.simulated_cue)
        )
        other_voice, keep_audio, keep_mimi = flags
        lengths = samples if min(self.samples) < audio.shape[1] else None
        inputs = Inputs(
            audio, mouth, self.present, source, lengths, keep_audio, keep_mimi, simulated_cue
        )

        clean = _padded(fill(mimi, self.clean)) if self.clean else {}
        codes = clean.get("codes", samples.new_zeros(len(audio), 0, CODEBOOKS))
        steps = torch.arange(count_tokens(audio.shape[1]), device=mimi.device)
        mask = steps * SAMPLES_PER_TOKEN < samples[:, None]
        latent = clean.get("latent")
        return inputs, Targets(codes, mask, other_voice, mimi.codebooks, latent, target, cue)

    def encode_noisy(
        self, mimi: Mimi, logits: str, dtype: torch.dtype = torch.float32
    ) -> MimiOutput:
        noisy = _padded(fill(mimi, self.noisy, dtype))
        codes, latent, conv_latent = noisy["codes"], noisy["latent"], noisy.get("conv_latent")
        return MimiOutput.of(codes, latent, mimi.codebooks, logits, State(), conv_latent)


def _padded(clips: list[dict[str, Tensor]]) -> dict[str, Tensor]:
    """Each of Mimi's fields as `[batch, time, ...]`."""
    return {
        name: pad_sequence([c[name].T if name == "codes" else c[name] for c in clips], True)
        for name in clips[0]
    }
