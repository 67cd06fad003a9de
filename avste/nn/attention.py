"""Attention within a window, on a stream."""

from collections.abc import Hashable
from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor

from avste.rates import FRAMES_PER_TOKEN
from avste.streaming import Count, State

SPARE_SLOTS = FRAMES_PER_TOKEN  # of a ring buffer, which hold no key that a later query sees
NEVER = 2**30  # the age of a slot that has not been written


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
    queries = state.extend((key, "queries"), queries)
    keys, values = state.extend((key, "new keys"), keys), state.extend((key, "new values"), values)
    # `lead` counts the keys from the position of the first waiting query to the newest.
    cached_lead = state.memory.get((key, "lead"), 0)
    ready, lead = queries.shape[1], cached_lead + keys.shape[1]
    if not state.final:  # keys that no query needs yet wait too, which bounds the cache
        ready = 0 if window.future is None else max(0, min(ready, lead - window.future))
        lead = min(lead, ready + (window.future or 0))
    state.memory[key, "lead"] = lead - ready
    queries = _split_off(state, (key, "queries"), queries, ready)
    keys = _split_off(state, (key, "new keys"), keys, lead - cached_lead)
    values = _split_off(state, (key, "new values"), values, lead - cached_lead)

    if window.past is None or (state.final and Count(key) not in state.memory):
        keys, values, ages = _all_keys(state, key, keys, values)
    else:
        reach = window.past + (window.future or 0)
        keys, values, ages = _recent_keys(state, key, keys, values, reach)
    # [batch or 1, 1, ready, keys]: by how many steps each key precedes each query.
    behind = ages[:, None, None] - _countdown(ready, keys.device)[:, None] - (lead - ready)
    visible = behind >= (-NEVER if window.future is None else -window.future)
    if window.past is not None:
        visible = visible & (behind <= window.past)
    if lengths is not None:
        steps = torch.arange(keys.shape[2], device=keys.device)
        # A padded query still sees itself, since some kernels make NaN of a row without keys.
        visible = visible & ((steps < lengths[:, None, None, None]) | (behind == 0))
    # On a CPU the fused kernel's backward pass is several times slower in bf16.
    dtype = torch.float32 if keys.is_cpu else keys.dtype
    q, k, v = (x.to(dtype) for x in (queries, keys, values))
    with torch.autocast("cpu", enabled=False):
        return F.scaled_dot_product_attention(q, k, v, visible, dropout).transpose(1, 2).flatten(2)


def _split_off(state: State, key: Hashable, x: Tensor, steps: int) -> Tensor:
    """The first `steps` of `x` as `[batch, heads, steps, head_width]`. The others wait."""
    state.memory[key] = x[:, steps:]
    return x[:, :steps].transpose(1, 2)


def _all_keys(
    state: State, key: Hashable, keys: Tensor, values: Tensor
) -> tuple[Tensor, Tensor, Tensor]:
    """The earlier keys and values with these, and their ages `[1, keys]`: 0 for the newest."""
    if (key, "keys") in state.memory:
        keys = torch.cat([state.memory[key, "keys"], keys], dim=2)
        values = torch.cat([state.memory[key, "values"], values], dim=2)
    state.memory[key, "keys"], state.memory[key, "values"] = keys, values
    return keys, values, _countdown(keys.shape[2], keys.device)[None]


def _recent_keys(
    state: State, key: Hashable, keys: Tensor, values: Tensor, reach: int
) -> tuple[Tensor, Tensor, Tensor]:
    """`_all_keys` for at least the last `reach` earlier ones, with ages `[batch, keys]`.

    They are kept in a ring buffer, in which step t has slot t modulo its size. So a stream's state
    has one shape from its start, and a live step writes its own keys and copies no others.
    """
    batch, heads, steps, width = keys.shape
    size, memory, device = reach + SPARE_SLOTS, state.memory, keys.device
    if Count(key) not in memory:
        memory[key, "keys"], memory[key, "values"] = (
            keys.new_zeros(batch, heads, size, width) for _ in range(2)
        )
    rings, before = (memory[key, "keys"], memory[key, "values"]), state.count(key, keys, steps)
    count = before + steps

    def ring_ages(written: Tensor) -> Tensor:
        ages = (written + _countdown(size, device)) % size
        return ages.where(ages < written, NEVER)

    if steps <= SPARE_SLOTS and not (state.final or keys.requires_grad):
        result = *rings, ring_ages(count)
    else:
        ages = torch.cat(
            [ring_ages(before) + steps, _countdown(steps, device).expand(batch, -1)], 1
        )
        result = torch.cat([rings[0], keys], 2), torch.cat([rings[1], values], 2), ages
    if kept := 0 if state.final else min(steps, size):
        index = (
            torch.arange(batch, device=device)[:, None, None],
            torch.arange(heads, device=device)[:, None],
            (count[:, None] + torch.arange(-kept, 0, device=device)) % size,
        )
        for ring, new in zip(rings, (keys, values), strict=True):
            ring[index] = new[:, :, -kept:].to(ring.dtype)
    return result


def _countdown(count: int, device: torch.device) -> Tensor:
    return torch.arange(count - 1, -1, -1, device=device)
