"""The pieces that Mimi and the model share to run on a stream.

Sequences are `[batch, time, ...]`. Each module takes a `State`, consumes any number of steps and
returns those of its outputs that are now final. A whole clip is a stream with one, final, piece,
so there is no second forward path to keep in step.
"""

from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from avste.linear import FrozenLinear


@dataclass
class State:
    """What the modules of a stream remember between pieces, each under a key of its own.

    A memory is a tensor with a row for each stream, or an int that all rows share. None counts
    absolute time in an int, so streams of any age can be merged into one batch.
    """

    final: bool = False  # no input follows this piece
    memory: dict[Hashable, Any] = field(default_factory=dict)

    @property
    def layout(self) -> Hashable:
        """Equal for states that `merge` can join."""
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
        memory = {k: v[rows] if isinstance(v, Tensor) else v for k, v in self.memory.items()}
        return State(False, memory)

    def pieces(self, pieces: Sequence[Tensor]) -> Iterator[tuple[Tensor, "State"]]:
        """Each part of a piece that was cut up, with this state. Only the last can be final."""
        for index, piece in enumerate(pieces, start=1):
            yield piece, State(self.final and index == len(pieces), self.memory)

    def first(self, key: Hashable) -> bool:
        """True once."""
        new = key not in self.memory
        self.memory[key] = 0
        return new

    def extend(self, key: Hashable, x: Tensor) -> Tensor:
        """`x`, after whatever was left under `key`."""
        held = self.memory.get(key)
        return x if held is None or not held.shape[1] else torch.cat([held, x], dim=1)

    def take(self, key: Hashable, x: Tensor, steps: int) -> Tensor:
        """Queue `x` and return the oldest `steps` steps: a residual waits for its branch."""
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


def convolve(
    x: Tensor, weight: Tensor, bias: Tensor | None, stride: int = 1, groups: int = 1
) -> Tensor:
    """Unpadded 1-D convolution of `[batch, time, channels]` with `[out, in, 1, size]`.

    It runs as a channels-last 2-D one, which needs no transposed copies and has faster kernels.
    """
    if not x.shape[1]:
        return x.new_zeros(x.shape[0], 0, weight.shape[0])
    y = F.conv2d(x.unsqueeze(1).permute(0, 3, 1, 2), weight, bias, (1, stride), groups=groups)
    return y.squeeze(2).transpose(1, 2)


class CausalConv(nn.Conv2d):
    """A convolution over time, padded on the left only: by default with `size - stride` zeros."""

    def __init__(
        self,
        inputs: int,
        outputs: int,
        size: int,
        stride: int = 1,
        groups: int = 1,
        bias: bool = True,
        left: int | None = None,
    ) -> None:
        super().__init__(inputs, outputs, (1, size), (1, stride), groups=groups, bias=bias)
        self.left = size - stride if left is None else left
        self.packed: FrozenLinear | None = None

    def pack(self) -> None:
        """Lay frozen CPU weights out for oneDNN's matrix product, once and not at every call.

        Only where that wins: with small kernels, copying the input's windows costs more.
        """
        if self.groups == 1 and (self.kernel_size[1] == 1 or self.weight.numel() > 2**19):
            matrix = self.weight.permute(0, 2, 3, 1).flatten(1)
            self.packed = FrozenLinear(matrix, self.bias)

    def forward(self, x: Tensor, state: State) -> Tensor:  # type: ignore[override]
        """`[batch, time, inputs]` to `[batch, time / stride, outputs]`."""
        size, stride = self.kernel_size[1], self.stride[1]
        if size > 1:
            x = state.windows(self, x, size, stride, self.left)
        if self.packed is None or not x.shape[1]:
            return convolve(x, self.weight, self.bias, stride, self.groups)
        windows = x.flatten(1).unfold(1, size * self.in_channels, stride * self.in_channels)
        return self.packed(windows)


@dataclass(frozen=True)
class Reach:
    """How many steps before and after its own a query may attend to. None is no bound."""

    past: int | None = None
    future: int | None = 0


def attend(
    state: State,
    key: Hashable,
    queries: Tensor,
    keys: Tensor,
    values: Tensor,
    reach: Reach,
    lengths: Tensor | None = None,
    dropout: float = 0.0,
) -> Tensor:
    """Attention for each query whose future has arrived; the others wait in `state`.

    `queries`, `keys` and `values` are `[batch, time, heads, head_width]`. They share a clock, but
    may arrive at different paces. The result is `[batch, ready, heads * head_width]`. Keys from
    `lengths` `[batch]` on are padding.
    """
    # `lead` is how many keys there are from the first waiting query's own on.
    lead = state.memory.get((key, "lead"), 0) + keys.shape[1]
    real = None
    if reach.past is not None and ((key, "real") in state.memory or not state.final):
        real = _full_window(state, key, keys, reach.past)
    queries = state.extend((key, "queries"), queries)
    keys, values = state.extend((key, "keys"), keys), state.extend((key, "values"), values)
    ready = queries.shape[1]
    if not state.final:
        ready = 0 if reach.future is None else max(0, min(ready, lead - reach.future))

    first = keys.shape[1] - lead
    visible = _band(ready, keys.shape[1], first, reach, keys.device)
    if real is not None:
        visible = visible & real[:, None, None]
    if lengths is not None:
        steps = torch.arange(keys.shape[1], device=keys.device)
        # A padded query still sees itself, since some kernels make NaN of a row without keys.
        own = steps == steps[first : first + ready, None]
        visible = visible & ((steps < lengths[:, None, None, None]) | own)
    # On a CPU the fused kernel's backward pass is several times slower in bf16.
    dtype = torch.float32 if keys.is_cpu else keys.dtype
    q, k, v = (x.transpose(1, 2).to(dtype) for x in (queries[:, :ready], keys, values))
    with torch.autocast("cpu", enabled=False):
        attended = F.scaled_dot_product_attention(q, k, v, visible, dropout)

    forget = 0 if reach.past is None else max(0, first + ready - reach.past)
    state.memory[key, "lead"], state.memory[key, "queries"] = lead - ready, queries[:, ready:]
    state.memory[key, "keys"], state.memory[key, "values"] = keys[:, forget:], values[:, forget:]
    if real is not None:
        state.memory[key, "real"] = real[:, forget:]
    return attended.transpose(1, 2).flatten(2)


def _full_window(state: State, key: Hashable, keys: Tensor, past: int) -> Tensor:
    """Which cached and new keys are real. A stream starts with a window of masked ones, so that
    its state has one shape, and its steps one cost, from the start."""
    batch, steps = keys.shape[:2]
    if (key, "real") not in state.memory:
        blank = keys.new_zeros(batch, past, *keys.shape[2:])
        state.memory[key, "keys"] = state.memory[key, "values"] = blank
        state.memory[key, "real"] = keys.new_zeros(batch, past, dtype=torch.bool)
    return F.pad(state.memory[key, "real"], (0, steps), value=True)


def _band(queries: int, keys: int, first: int, reach: Reach, device: torch.device) -> Tensor:
    """`[queries, keys]`: what is within reach, where key `first` is the first query's own."""
    visible = torch.ones(queries, keys, dtype=torch.bool, device=device)
    if reach.future is not None:
        visible.tril_(first + reach.future)
    return visible if reach.past is None else visible.triu_(first - reach.past)
