"""Ways to combine the encoder's features with Mimi's logits (paper, section 3.3)."""

import math
from dataclasses import dataclass
from typing import Any, NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from avste.errors import InputError
from avste.model.config import ModelConfig
from avste.nn.attention import AttentionWindow, attend
from avste.options.registry import Count, Positive, Registry
from avste.rates import FRAMES_PER_TOKEN, VOCABULARY
from avste.streaming import State


class Fused(NamedTuple):
    features: Tensor  # [batch, tokens, width]
    gate: Tensor | None = None  # [batch, tokens]; the weight given to Mimi's side


class Fusion(nn.Module):
    """The base class. A subclass finds its options in `self.options`.

    They are a plain dict, unless it declares a dataclass `Options`, which has them checked.
    """

    Options: Any = dict
    future_tokens: float = 0  # how many later tokens of either input an output reads
    future_mimi_tokens: float = 0  # in its place, if only Mimi's are read: they come sooner

    def __init__(self, config: ModelConfig) -> None:
        super().__init__()
        self.options: Any = config.fusion.options

    def forward(
        self, features: Tensor, logits: Tensor, tokens: Tensor | None, state: State
    ) -> Fused:
        """Fuse `[batch, steps, width]` with Mimi's `[batch, steps, 2048]`.

        In a stream Mimi is ahead of the encoder, so the two differ in length: `state.align` pairs
        them up. `tokens` `[batch]` gives the true lengths in a padded batch.
        """
        return Fused(features)


FUSIONS = Registry[Fusion]("fusion")
register_fusion = FUSIONS.register


@register_fusion("none")
class NoFusion(Fusion):
    """S-AVH: passes the encoder's features on."""

    @dataclass
    class Options:
        pass


@register_fusion("soft")
class SoftAttention(Fusion):
    """Eq. 3-5: the encoder's features attend to Mimi's expected token embedding."""

    @dataclass
    class Options:
        heads: Count = 4
        embed_width: Count = 256
        temperature: Positive = 1.0  # of the softmax over Mimi's logits

    def __init__(self, config: ModelConfig) -> None:
        super().__init__(config)
        width, future, options = config.size.width, config.lookahead_frames, self.options
        if width % options.heads:
            raise InputError("size.width must divide by fusion.options.heads")
        # The paper reuses the encoder's number here, although these steps are twice as long.
        if config.any_lookahead:
            future = 0
        elif future is not None and config.lookahead_scope != "layer":
            future //= FRAMES_PER_TOKEN
        past = None if config.past_frames is None else config.past_frames // FRAMES_PER_TOKEN
        self.window = AttentionWindow(past, future)
        self.future_mimi_tokens = math.inf if future is None else future
        self.heads, self.temperature = options.heads, options.temperature
        self.dropout = config.dropout
        self.table = nn.Embedding(VOCABULARY, options.embed_width)
        self.project = nn.Linear(options.embed_width, width)
        self.query = nn.Linear(width, width)
        self.key_value = nn.Linear(width, 2 * width)
        self.out = nn.Linear(width, width)
        self.norm = nn.LayerNorm(width)

    def forward(
        self, features: Tensor, logits: Tensor, tokens: Tensor | None, state: State
    ) -> Fused:
        embedded = self.embed(self.probabilities(logits))
        return Fused(self.cross_attend(features, embedded, features, tokens, state))

    def probabilities(self, logits: Tensor) -> Tensor:
        return (logits / self.temperature).softmax(-1)

    def embed(self, probabilities: Tensor) -> Tensor:
        """`[batch, steps, 2048]` to the expected embedding, `[batch, steps, width]`."""
        return self.project(probabilities @ self.table.weight)

    def cross_attend(
        self, source: Tensor, context: Tensor, residual: Tensor, tokens: Tensor | None, state: State
    ) -> Tensor:
        """`source` gives the queries, and `context` the keys: all are `[batch, steps, width]`."""
        queries = self.query(source).unflatten(2, (self.heads, -1))
        keys, values = self.key_value(context).unflatten(2, (2, self.heads, -1)).unbind(2)
        dropout = self.dropout if self.training else 0.0
        attended = attend(state, self, queries, keys, values, self.window, tokens, dropout)
        return self.norm(state.take(self, residual, attended.shape[1]) + self.out(attended))


@register_fusion("hard")
class HardAttention(SoftAttention):
    """Attends to the embedding of Mimi's best token alone."""

    def probabilities(self, logits: Tensor) -> Tensor:
        return torch.zeros_like(logits).scatter_(-1, logits.argmax(-1, keepdim=True), 1.0)


@register_fusion("reversed")
class ReversedAttention(SoftAttention):
    """Appendix A: Mimi's embedding attends to the encoder's features, which stay the residual."""

    def __init__(self, config: ModelConfig) -> None:
        super().__init__(config)
        # The window now covers the encoder's later outputs, so the two look-aheads add up.
        self.future_tokens = self.future_mimi_tokens

    def forward(
        self, features: Tensor, logits: Tensor, tokens: Tensor | None, state: State
    ) -> Fused:
        embedded = self.embed(self.probabilities(logits))
        return Fused(self.cross_attend(embedded, features, features, tokens, state))


@register_fusion("gated")
class GatedAttention(SoftAttention):
    """Eq. 6-8, the paper's model: soft attention, then a gate led by Mimi's entropy."""

    @dataclass
    class Options(SoftAttention.Options):
        gate_width: Count | None = None  # by default a quarter of the width, and at least 64

    def __init__(self, config: ModelConfig) -> None:
        super().__init__(config)
        hidden = self.options.gate_width or max(config.size.width // 4, 64)
        self.prior_weight = nn.Parameter(torch.ones(1))
        self.gate_hidden = nn.Linear(2 * config.size.width, hidden)
        self.gate_out = nn.Linear(hidden, 1)
        nn.init.zeros_(self.gate_out.weight)
        nn.init.zeros_(self.gate_out.bias)

    def forward(
        self, features: Tensor, logits: Tensor, tokens: Tensor | None, state: State
    ) -> Fused:
        probabilities = self.probabilities(logits)
        entropy = -(probabilities * probabilities.clamp(min=1e-8).log()).sum(-1, keepdim=True)
        embedded = self.embed(probabilities)
        attended = self.cross_attend(features, embedded, features, tokens, state)
        attended, features, embedded, entropy = state.align(
            (self, "gate"), attended, features, embedded, entropy
        )
        prior = 1 - entropy / math.log(VOCABULARY)
        learned = self.gate_out(F.relu(self.gate_hidden(torch.cat([embedded, features], dim=-1))))
        gate = torch.sigmoid(self.prior_weight * prior + learned)
        return Fused(gate * embedded + (1 - gate) * attended, gate[..., 0])
