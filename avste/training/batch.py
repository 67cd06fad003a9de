"""Padded clips on their way to the model, in training and in evaluation."""

from dataclasses import dataclass, replace
from functools import partial

import torch
import torch.nn.functional as F
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from avste.codec.cache import Request, Unstored, fill
from avste.codec.mimi import Mimi
from avste.model.inputs import Inputs, MimiInput, MimiOutput
from avste.rates import (
    CODEBOOKS,
    FRAMES_PER_TOKEN,
    SAMPLES_PER_TOKEN,
    count_mimi_samples,
    count_tokens,
)
from avste.runtime.transfer import upload
from avste.streaming import State
from avste.training.losses import Targets


@dataclass
class Batch:
    """Its tensors may have more rows than it has clips. Those are silence, and do not count."""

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
    sources: tuple[str, ...] = ()  # of each clip's noise, in validation

    @property
    def tokens(self) -> int:
        return sum(map(count_tokens, self.samples))

    def pin_memory(self) -> "Batch":
        """Called by torch's data loader when batches are bound for a GPU."""
        tensors = {k: v.pin_memory() for k, v in vars(self).items() if isinstance(v, Tensor)}
        return replace(self, **tensors)  # type: ignore[arg-type]

    def prepare(
        self, mimi: Mimi, logits: str, unstored: Unstored | None = None
    ) -> tuple[Inputs, Targets]:
        """Run Mimi on what the cache lacks, as `fill` does, and move everything to its device."""
        moved = partial(upload, device=mimi.device)
        source: MimiInput | MimiOutput | None = None
        if self.mimi_audio is not None:
            source = MimiInput(moved(self.mimi_audio), partial(MimiOutput.encode, mimi, logits))
        elif self.noisy:
            source = self.encode_noisy(mimi, logits, unstored)
        rows, width = self.audio.shape
        # A row without a clip gets one token, so that no loss term divides by a length of zero.
        counts = self.samples + [min(width, SAMPLES_PER_TOKEN)] * (rows - len(self.samples))
        audio, mouth, samples, flags = map(
            moved, (self.audio, self.mouth, torch.tensor(counts), self.flags)
        )
        target, cue, simulated_cue = (
            None if x is None else moved(x) for x in (self.target, self.cue, self.simulated_cue)
        )
        other_voice, keep_audio, keep_mimi = flags
        lengths = samples if min(counts) < width else None
        inputs = Inputs(
            audio, mouth, self.present, source, lengths, keep_audio, keep_mimi, simulated_cue
        )

        clean = self._encode(mimi, self.clean, unstored) if self.clean else {}
        codes = clean.get("codes", samples.new_zeros(rows, 0, CODEBOOKS))
        steps = torch.arange(count_tokens(width), device=mimi.device)
        mask = steps * SAMPLES_PER_TOKEN < samples[:, None]
        latent, clips = clean.get("latent"), len(self.samples)
        return inputs, Targets(codes, mask, other_voice, mimi.codebooks, latent, target, cue, clips)

    def encode_noisy(self, mimi: Mimi, logits: str, unstored: Unstored | None = None) -> MimiOutput:
        noisy = self._encode(mimi, self.noisy, unstored)
        codes, latent, conv_latent = noisy["codes"], noisy["latent"], noisy.get("conv_latent")
        return MimiOutput.of(codes, latent, mimi.codebooks, logits, State(), conv_latent)

    def noisy_codes(self, mimi: Mimi, unstored: Unstored | None = None) -> Tensor:
        """Plain Mimi's codes of the mixtures, `[batch, tokens, 8]`."""
        return self._encode(mimi, self.noisy, unstored)["codes"]

    def _encode(
        self, mimi: Mimi, requests: list[Request], unstored: Unstored | None
    ) -> dict[str, Tensor]:
        """Each of Mimi's fields as `[batch, time, ...]`."""
        rows, width = self.audio.shape
        clips, fields = fill(mimi, requests, unstored, (rows, count_mimi_samples(width))), {}
        for name in clips[0]:
            x = pad_sequence([c[name].T if name == "codes" else c[name] for c in clips], True)
            steps = count_tokens(width) * (FRAMES_PER_TOKEN if name == "conv_latent" else 1)
            fields[name] = F.pad(x, (0, 0, 0, steps - x.shape[1], 0, rows - len(x)))
        return fields
