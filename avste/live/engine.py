"""Mimi and the model, run over one piece of each stream in a batch."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from avste.codec.mimi import Mimi
from avste.errors import InputError
from avste.live.intake import Piece
from avste.model.inputs import Inputs, MimiOutput
from avste.model.network import Network
from avste.rates import CODEBOOKS
from avste.streaming import State

# The paper's model attends to all of its past: at Large that is 3 GB after ten minutes.
UNBOUNDED_PAST_S = 600


class Enhanced(NamedTuple):
    codes: Tensor  # [8, tokens] int64
    confidence: Tensor  # [tokens]; the probability that the model gives its semantic token
    gate: Tensor  # [tokens]; the weight given to Mimi's token, or NaN without a gate

    @classmethod
    def join(cls, parts: Sequence["Enhanced"], device: torch.device) -> "Enhanced":
        if len(parts) == 1:
            return parts[0]
        nothing = torch.zeros(0, device=device)
        none = cls(nothing.new_zeros(CODEBOOKS, 0, dtype=torch.int64), nothing, nothing)
        return cls(*(torch.cat(tensors, dim=-1) for tensors in zip(none, *parts, strict=True)))

    def traces(self) -> dict[str, list[float] | None]:
        """Confidence and gate, rounded for JSON."""
        return {
            name: None if values.isnan().any() else [round(value, 4) for value in values.tolist()]
            for name, values in (("confidence", self.confidence), ("gate", self.gate))
        }


@dataclass
class Engine:
    network: Network
    mimi: Mimi
    restore_acoustic: bool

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
        columns = [tensor.clone() for tensor in self._run(pieces, state)]
        return [Enhanced(*row) for row in zip(*columns, strict=True)]

    @torch.inference_mode()
    def _run(self, pieces: Sequence[Piece], state: State) -> tuple[Tensor, Tensor, Tensor]:
        network, mimi, kind = self.network, self.mimi, self.network.config.logits
        audio, mimi_audio, mouths = zip(*pieces, strict=True)
        frames, present = zip(*mouths, strict=True)

        codes, latent, conv_latent = mimi.encode(self._stack(mimi_audio), state)
        encoded = MimiOutput.of(codes.mT, latent, mimi.codebooks, kind, state, conv_latent)
        mask = torch.from_numpy(np.stack(present))
        outputs = network(Inputs(self._stack(audio), self._stack(frames), mask, encoded), state)

        codes = network.head.codes(outputs, mimi.codebooks, self.restore_acoustic).mT.contiguous()
        confidence = outputs.logits.softmax(-1).amax(-1)
        gate = torch.full_like(confidence, torch.nan) if outputs.gate is None else outputs.gate
        return codes, confidence, gate

    def _stack(self, arrays: Sequence[NDArray[Any]]) -> Tensor:
        return torch.from_numpy(np.stack(arrays)).to(self.mimi.device, non_blocking=True)
