"""The streams that a fixed step runs, each in a row of tensors that are allocated once."""

import functools
from collections.abc import Hashable, Mapping, Sequence

import torch
from torch import Tensor

from avste.live.engine import Enhanced, stack
from avste.live.intake import Piece
from avste.live.runtimes import Run, Runtime
from avste.streaming import State

BOUND_RANGES = 32  # of rows, for which the runtime's binding is kept


class Rows:
    """Streams fill the first rows. Only one that joins beyond the capacity changes a shape."""

    def __init__(self, runtime: Runtime, capacity: int) -> None:
        self.runtime, self.step = runtime, runtime.step
        self.rows: dict[Hashable, int] = {}
        self.state = [x[:0] for x in self.step.start]
        self._grow(capacity)

    def add(self, names: Sequence[Hashable], state: State) -> None:
        """`state` has the step's layout, and a row for each name."""
        start, stop = len(self.rows), len(self.rows) + len(names)
        if stop > self.capacity:
            self._grow(max(stop, 2 * self.capacity))
        for held, new in zip(self.state, self.step.pack(state), strict=True):
            held[start:stop] = new
        self.rows |= {name: row for row, name in enumerate(names, start)}

    def remove(self, name: Hashable) -> State:
        """Its state. The last stream moves into its row."""
        last = max(self.rows, key=self.rows.__getitem__)
        row, last_row = self.rows[name], self.rows[last]
        state = self.step.unpack([held[row : row + 1].clone() for held in self.state])
        for held in self.state:
            held[row] = held[last_row]
        self.rows[last] = row
        del self.rows[name]
        return state

    def run(self, pieces: Mapping[Hashable, Piece]) -> dict[Hashable, Enhanced]:
        """One step of these streams. The others rest."""
        rows = [self.rows[name] for name in pieces]
        start, stop = (min(rows), max(rows) + 1) if self.runtime.any_rows else (0, self.capacity)
        run, (*inputs, active) = self._bound(start, stop), self.inputs
        index = torch.tensor(rows).to(active.device, non_blocking=True)
        for held, new in zip(inputs, stack(list(pieces.values())), strict=True):
            held.index_copy_(0, index, new.to(held.device, non_blocking=True))
        active.index_fill_(0, index, True)
        try:
            columns = [result.index_select(0, index - start) for result in run()]
        finally:
            active.zero_()
        return {name: Enhanced(*row) for name, *row in zip(pieces, *columns, strict=True)}

    def _grow(self, capacity: int) -> None:
        def filled(row: Tensor, count: int) -> Tensor:
            return row.to(self.step.engine.mimi.device).expand(count, *row.shape[1:]).contiguous()

        with torch.inference_mode(False):  # so that they can be changed in any mode
            self.inputs = [filled(torch.zeros_like(x), capacity) for x in self.step.silence]
            self.state = [
                torch.cat([held, filled(start, capacity - len(held))])
                for held, start in zip(self.state, self.step.start, strict=True)
            ]
        self.capacity = capacity
        self._bound = functools.lru_cache(BOUND_RANGES)(self._bind)
        self._bound(0, capacity)

    def _bind(self, start: int, stop: int) -> Run:
        return self.runtime.bind(*([x[start:stop] for x in xs] for xs in (self.inputs, self.state)))
