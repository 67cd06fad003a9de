"""Attention within a window, on a stream."""

from collections.abc import Hashable
from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor

from avste.streaming import State


@dataclass(frozen=True)
class AttentionWindow:
    """How many steps before and after its own a query may attend to. None is no bound."""

    past: int | None = None
    future: int | None = 0


def attend(
    state: State,
    key: Hashable,
    queries: Tensor,
    keys: Tensor,
    values: Tensor,
    window: AttentionWindow,
    lengths: Tensor | None = None,
    dropout: float = 0.0,
) -> Tensor:
    """Attention for each query whose future has arrived; the others wait in `state`.

    `queries`, `keys` and `values` are `[batch, time, heads, head_width]`. They share a clock, but
    may arrive at different paces. The result is `[batch, ready, heads * head_width]`. Keys from
    `lengths` `[batch]` on are padding.
    """
    # `lead` counts the keys from the position of the first waiting query to the newest.
    lead = state.memory.get((key, "lead"), 0) + keys.shape[1]
    real = None
    if window.past is not None and ((key, "real") in state.memory or not state.final):
        real = _full_window(state, key, keys, window.past)
    queries = state.extend((key, "queries"), queries)
    keys, values = state.extend((key, "keys"), keys), state.extend((key, "values"), values)
    ready = queries.shape[1]
    if not state.final:
        ready = 0 if window.future is None else max(0, min(ready, lead - window.future))

    first = keys.shape[1] - lead
    visible = _band(ready, keys.shape[1], first, window, keys.device)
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

    forget = 0 if window.past is None else max(0, first + ready - window.past)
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


def _band(
    queries: int, keys: int, first: int, window: AttentionWindow, device: torch.device
) -> Tensor:
    """`[queries, keys]`: which keys each query sees. Key `first` is at the first query's time."""
    visible = torch.ones(queries, keys, dtype=torch.bool, device=device)
    if window.future is not None:
        visible.tril_(first + window.future)
    return visible if window.past is None else visible.triu_(first - window.past)
