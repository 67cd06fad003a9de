"""Padded clips on their way to the model, in training and in evaluation."""

from dataclasses import dataclass, replace

import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from avste.codec.cache import Request, fill
from avste.codec.mimi import Mimi
from avste.model.inputs import Inputs, MimiOutput
from avste.rates import SAMPLES_PER_TOKEN, count_tokens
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
    noisy: list[Request]  # Mimi on each mixture
    clean: list[Request]  # Mimi on each target

    @property
    def tokens(self) -> int:
        return sum(map(count_tokens, self.samples))

    def pin_memory(self) -> "Batch":
        """Called by torch's data loader when batches are bound for a GPU."""
        return replace(self, audio=self.audio.pin_memory(), mouth=self.mouth.pin_memory())

    def prepare(
        self, mimi: Mimi, logits: str, dtype: torch.dtype = torch.float32
    ) -> tuple[Inputs, Targets]:
        """Run Mimi on what the cache lacks, and move everything to its device."""
        noisy, clean = _padded(fill(mimi, self.noisy, dtype)), _padded(fill(mimi, self.clean))
        audio, mouth, samples, flags = (
            x.to(mimi.device, non_blocking=True)
            for x in (self.audio, self.mouth, torch.tensor(self.samples), self.flags)
        )
        other_voice, keep_audio, keep_mimi = flags
        encoded = MimiOutput.of(
            noisy["codes"],
            noisy["latent"],
            mimi.codebooks,
            logits,
            State(),
            noisy.get("conv_latent"),
        )
        lengths = samples if min(self.samples) < audio.shape[1] else None
        inputs = Inputs(audio, mouth, self.present, encoded, lengths, keep_audio, keep_mimi)
        steps = torch.arange(clean["codes"].shape[1], device=mimi.device)
        mask = steps * SAMPLES_PER_TOKEN < samples[:, None]
        targets = Targets(clean["codes"], mask, other_voice, mimi.codebooks, clean.get("latent"))
        return inputs, targets


def _padded(clips: list[dict[str, Tensor]]) -> dict[str, Tensor]:
    """Each of Mimi's fields as `[batch, time, ...]`."""
    return {
        name: pad_sequence([c[name].T if name == "codes" else c[name] for c in clips], True)
        for name in clips[0]
    }
