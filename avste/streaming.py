"""The state of a stream, which Mimi and the model share.

Sequences are `[batch, time, ...]`. Each module takes a `State`, consumes any number of steps and
returns those of its outputs that are now final. A whole clip is a stream with one, final, piece,
so there is no second forward path to keep in step.
"""

import functools
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor


@dataclass(frozen=True)
class Count:
    """The key of an entry of `State.count`."""

    key: Hashable


@dataclass
class State:
    """What the modules of a stream remember between pieces, each under a key of its own.

    An entry is a tensor with a row for each stream, or an int that all rows share. No int may
    hold an absolute position, so that streams of different ages can share a batch.
    """

    final: bool = False  # no input follows this piece
    memory: dict[Hashable, Any] = field(default_factory=dict)
    fixed_shapes: bool = False  # the piece is being traced, so no shape may depend on its values

    @property
    def layout(self) -> Hashable:
        """The shapes and ints of all entries. `merge` can join states whose layouts are equal."""
        items = self.memory.items()
        return frozenset((k, v.shape[1:] if isinstance(v, Tensor) else v) for k, v in items)

    @classmethod
    def merge(cls, states: Sequence["State"]) -> "State":
        memory = {
            key: torch.cat([s.memory[key] for s in states]) if isinstance(value, Tensor) else value
            for key, value in states[0].memory.items()
        }
        return cls(False, memory)

    def select(self, rows: list[int]) -> "State":
        @functools.cache  # one copy to each device, and no wait for it
        def index(device: torch.device) -> Tensor:
            return torch.tensor(rows).to(device, non_blocking=True)

        items = self.memory.items()
        memory = {k: v[index(v.device)] if isinstance(v, Tensor) else v for k, v in items}
        return State(False, memory)

    def pieces(self, pieces: Sequence[Tensor]) -> Iterator[tuple[Tensor, "State"]]:
        """Each part of a piece that was cut up, with this state. Only the last can be final."""
        for index, piece in enumerate(pieces, start=1):
            yield piece, replace(self, final=self.final and index == len(pieces))

    def first(self, key: Hashable) -> bool:
        """Whether this is the first call with `key`."""
        new = key not in self.memory
        self.memory[key] = 0
        return new

    def count(self, key: Hashable, x: Tensor, steps: int) -> Tensor:
        """How many steps each row of `x` has had before these `steps`, `[batch, 1]`."""
        before = self.memory.get(Count(key))
        if before is None:
            before = x.new_zeros(x.shape[0], 1, dtype=torch.int64)
        self.memory[Count(key)] = before + steps
        return before

    def extend(self, key: Hashable, x: Tensor) -> Tensor:
        """The steps that wait under `key`, followed by `x`."""
        held = self.memory.get(key)
        return x if held is None or not held.shape[1] else torch.cat([held, x], dim=1)

    def take(self, key: Hashable, x: Tensor, steps: int) -> Tensor:
        """Queue `x` and return the oldest `steps` steps, to delay a residual like its branch."""
        x = self.extend(key, x)
        self.memory[key] = x[:, steps:]
        return x[:, :steps]

    def align(self, key: Hashable, *sequences: Tensor) -> list[Tensor]:
        """Return the steps that all sequences have reached, and queue the rest."""
        queues = [self.extend((key, index), x) for index, x in enumerate(sequences)]
        steps = min(x.shape[1] for x in queues)
        self.memory.update({(key, index): x[:, steps:] for index, x in enumerate(queues)})
        return [x[:, :steps] for x in queues]

    def windows(
        self, key: Hashable, x: Tensor, size: int, stride: int = 1, left: int = 0, right: int = 0
    ) -> Tensor:
        """The stretch of input that fills whole windows not seen before; empty if there is none.

        The stream is padded with `left` zeros at its start and `right` at its end.
        """
        before, after = (0 if key in self.memory else left), (right if self.final else 0)
        x = self.extend(key, x)
        if before or after:
            x = F.pad(x, (0, 0) * (x.ndim - 2) + (before, after))
        count = max(0, (x.shape[1] - size) // stride + 1)
        # A copy, so that the few steps kept do not hold the whole piece in memory.
        self.memory[key] = x[:, :0] if self.final else x[:, count * stride :].clone()
        return x[:, : (count - 1) * stride + size if count else 0]
