"""One live step of fixed shape: the engine's forward path, from tensors to tensors."""

import math
from collections.abc import Hashable, Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from avste.errors import InputError
from avste.live.engine import Engine, stack
from avste.live.intake import Intake, Piece, add
from avste.rates import SAMPLE_RATE, SAMPLES_PER_TOKEN
from avste.streaming import Count, State

INPUTS = ("audio", "mimi_audio", "mouth", "present", "active")
OUTPUTS = ("codes", "confidence", "gate", "changed", "cleaned")
MAX_START_STEPS = 200  # within which the shapes of a stream's state must settle


class Entry(NamedTuple):
    key: Hashable
    start: Tensor  # [1, ...]


class Step(nn.Module):
    """Takes 80 ms of each stream and their state. Returns a token for each, and the next state.

    That state is a few tensors with a row for each stream: `floats` and `integers`, which hold all
    small entries of a `State` side by side, and then attention's ring buffers, changed in place.
    A stream that is not `active` keeps its state, and its results mean nothing.

    A stream's first steps return no token and have other shapes, so they are the engine's. `start`
    is the state after they have heard silence and seen no video, for `lead_in_samples`.
    """

    def __init__(self, engine: Engine) -> None:
        super().__init__()
        network = engine.network
        if network.config.past_frames is None or not math.isfinite(network.future_frames):
            raise InputError(
                "this model attends to all of its past or future, so its step has no fixed shape; "
                "set model.past_frames and model.lookahead_frames in training"
            )
        self.engine = engine
        pieces, before, state = _settle(engine)
        self.layout, self.lead_in_samples = state.layout, sum(len(piece.audio) for piece in pieces)
        self.silence = [*stack(pieces[-1:]), torch.ones(1, dtype=torch.bool)]  # one row of `INPUTS`

        tensors = {k: v for k, v in state.memory.items() if isinstance(v, Tensor) and v.numel()}
        self.constants = {k: v for k, v in state.memory.items() if k not in tensors}
        # Counts that stand and advance alike are stored once, so a graph computes their masks once.
        alike: dict[tuple[int, int], Hashable] = {}
        self.aliases: dict[Hashable, Hashable] = {
            key: alike.setdefault((int(before[key]), int(value)), key)
            for key, value in tensors.items()
            if isinstance(key, Count)
        }
        tensors = {k: v for k, v in tensors.items() if self.aliases.get(k, k) == k}
        self.rings = [Entry(k, v) for k, v in tensors.items() if v is before.get(k)]
        small = [Entry(k, v) for k, v in tensors.items() if v is not before.get(k)]
        self.groups = {
            torch.float32: [entry for entry in small if _real(entry.start).is_floating_point()],
            torch.int64: [entry for entry in small if not _real(entry.start).is_floating_point()],
        }
        self.state_names = ["floats", "integers", *(f"ring_{n}" for n in range(len(self.rings)))]
        self.start = self.pack(state)

    def forward(self, *tensors: Tensor) -> tuple[Tensor, ...]:
        """`INPUTS` and the state, to `OUTPUTS` and the next state."""
        audio, mimi_audio, mouth, present, active, *held = tensors
        state = self.unpack(held, fixed_shapes=True)
        results = self.engine.forward(audio, mimi_audio, mouth, present, state)
        floats, integers, *rings = self.pack(state)
        # What a resting stream writes to a ring lands in spare slots, and is written over later.
        floats, integers = (
            floats.where(active[:, None], held[0]),
            integers.where(active[:, None], held[1]),
        )
        return *results, floats, integers, *rings

    def pack(self, state: State) -> list[Tensor]:
        """A `State` of this step's `layout`, as the step's own tensors."""
        memory, device = state.memory, self.engine.mimi.device
        joined = [
            torch.cat(
                [_real(memory[key]).to(device, dtype).flatten(1) for key, _ in entries], dim=1
            )
            for dtype, entries in self.groups.items()
        ]
        return [*joined, *(memory[key] for key, _ in self.rings)]

    def unpack(self, held: Sequence[Tensor], fixed_shapes: bool = False) -> State:
        """The inverse of `pack`. It shares the memory of `held`."""
        rows = held[0].shape[0]

        def like(start: Tensor, x: Tensor) -> Tensor:
            device = held[0].device if fixed_shapes else start.device
            x = x.reshape(rows, *_real(start).shape[1:]).to(device, _real(start).dtype)
            return torch.complex(x[..., 0], x[..., 1]) if start.is_complex() else x

        memory = dict(self.constants)  # its empty tensors have one row, which nothing reads
        for entries, joined in zip(self.groups.values(), held, strict=False):
            parts = joined.split([_real(start).numel() for _, start in entries], dim=1)
            memory |= {key: like(start, x) for (key, start), x in zip(entries, parts, strict=True)}
        memory |= {key: ring for (key, _), ring in zip(self.rings, held[2:], strict=True)}
        memory |= {key: memory[stored] for key, stored in self.aliases.items()}
        return State(False, memory, fixed_shapes)


def _real(x: Tensor) -> Tensor:
    return torch.view_as_real(x) if x.is_complex() else x


def _settle(engine: Engine) -> tuple[list[Piece], dict[Hashable, Any], State]:
    """Step through silence until the shapes repeat.

    It returns those pieces, the state's entries before the last of them, and the state after it.
    """
    intake, state, pieces = Intake(SAMPLE_RATE, engine.network.future_frames, 0, ""), State(), []
    for _ in range(MAX_START_STEPS):
        while not intake.steps:
            add([intake], [(np.zeros(SAMPLES_PER_TOKEN, np.float32), None)])
        before, layout = dict(state.memory), state.layout
        pieces.append(intake.take(1))
        engine.run(pieces[-1:], state)
        if state.layout == layout:
            return pieces, before, state
    raise InputError("this model's state keeps growing, so its step has no fixed shape")
