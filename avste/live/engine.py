"""Mimi and the model, run over one piece of each stream in a batch."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
import torch
from torch import Tensor

from avste.codec.mimi import Mimi
from avste.errors import InputError
from avste.live.intake import Piece
from avste.model.inputs import Inputs, MimiInput, MimiOutput
from avste.model.network import Network
from avste.rates import CODEBOOKS
from avste.streaming import State

# The paper's model attends to all of its past: at Large that is 3 GB after ten minutes.
UNBOUNDED_PAST_S = 600


@dataclass
class Enhanced:
    """The result for some tokens. It unpacks as `codes, confidence, gate`."""

    codes: Tensor  # [8, tokens] int64
    confidence: Tensor  # [tokens]; the probability that the model gives its semantic token
    gate: Tensor  # [tokens]; the weight given to Mimi's token, or NaN without a gate
    changed: Tensor  # [tokens] bool; False where the input passed as it was
    audio: Tensor  # [samples] at 24 kHz; the cleaned audio of these tokens, or none without a mask

    def __iter__(self) -> Iterator[Tensor]:
        return iter((self.codes, self.confidence, self.gate))

    @classmethod
    def join(cls, parts: Sequence["Enhanced"], device: torch.device) -> "Enhanced":
        if len(parts) == 1:
            return parts[0]
        empty = torch.zeros(0, device=device)
        none = cls(empty.new_zeros(CODEBOOKS, 0).long(), empty, empty, empty.bool(), empty)
        columns = zip(*(vars(part).values() for part in (none, *parts)), strict=True)
        return cls(*(torch.cat(tensors, dim=-1) for tensors in columns))

    def traces(self) -> dict[str, list[float] | None]:
        """Confidence and gate, rounded for JSON."""
        return {
            name: None if values.isnan().any() else [round(value, 4) for value in values.tolist()]
            for name, values in (("confidence", self.confidence), ("gate", self.gate))
        }


class Engine:
    def __init__(self, network: Network, mimi: Mimi, restore_acoustic: bool) -> None:
        self.network, self.mimi, self.restore_acoustic = network, mimi, restore_acoustic
        # After a mask, the noisy audio's own acoustic codes take a second pass through Mimi.
        self.unmasked = mimi.twin() if network.mask is not None and not restore_acoustic else None

    def check_length(self, seconds: float) -> None:
        limit = UNBOUNDED_PAST_S if self.network.config.past_frames is None else math.inf
        if seconds > limit:
            raise InputError(
                f"the input is longer than {limit / 60:g} minutes, the limit of a model that "
                "attends to all of its past; cut it into parts"
            )

    def run(self, pieces: Sequence[Piece], state: State) -> list[Enhanced]:
        """The pieces have one shape, and `state` has a row for each."""
        # Copies, since a caller could not change what inference mode made.
        with torch.inference_mode():
            *inputs, present = stack(pieces)
            audio, mimi_audio, mouth = (x.to(self.mimi.device, non_blocking=True) for x in inputs)
            results = self.forward(audio, mimi_audio, mouth, present, state)
        columns = [tensor.clone() for tensor in results]
        return [Enhanced(*row) for row in zip(*columns, strict=True)]

    def forward(
        self, audio: Tensor, mimi_audio: Tensor, mouth: Tensor, present: Tensor, state: State
    ) -> tuple[Tensor, ...]:
        """From the fields of `Piece` to those of `Enhanced`, each with a row for each stream."""
        network, mimi = self.network, self.mimi
        source = MimiInput(mimi_audio, partial(MimiOutput.encode, mimi, network.config.logits))
        outputs = network(Inputs(audio, mouth, present, source), state)

        noisy_codes = None if self.restore_acoustic else outputs.mimi_codes
        if self.unmasked is not None:
            ahead = self.unmasked.encode(source.audio, state).codes.mT
            noisy_codes = state.take((self, "noisy"), ahead, outputs.logits.shape[1])
        codes = network.codes(outputs, mimi.codebooks, noisy_codes)
        confidence = outputs.logits.softmax(-1).amax(-1)
        gate = torch.full_like(confidence, torch.nan) if outputs.gate is None else outputs.gate
        if outputs.clean_input is None:
            changed, cleaned = (codes != outputs.mimi_codes).any(-1), confidence[:, :0]
        else:
            changed, cleaned = ~outputs.clean_input, outputs.audio
            confidence, gate = (x.where(changed, 1.0) for x in (confidence, gate))
        return codes.mT.contiguous(), confidence, gate, changed, cleaned


def stack(pieces: Sequence[Piece]) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """The audio at both rates, the mouths and `present`, each with a row for each piece."""
    columns = zip(
        *((audio, mimi_audio, *mouths) for audio, mimi_audio, mouths in pieces), strict=True
    )
    audio, mimi_audio, mouth, present = (torch.from_numpy(np.stack(column)) for column in columns)
    return audio, mimi_audio, mouth, present
