"""Ways to combine the encoder's features with what Mimi heard (paper, section 3.3)."""

import math
from collections.abc import Callable
from typing import NamedTuple, TypeVar

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from avste.errors import InputError
from avste.model.config import ModelConfig
from avste.nn.attention import Reach, attend
from avste.rates import FRAMES_PER_TOKEN, VOCABULARY
from avste.streaming import State


class Fused(NamedTuple):
    features: Tensor  # [batch, tokens, width]
    gate: Tensor | None = None  # [batch, tokens]; the weight given to Mimi's side


class Fusion(nn.Module):
    """The base class, and the fusion `none`: it passes the encoder's features on."""

    future_tokens: float = 0  # how many of Mimi's later tokens an output reads

    def __init__(self, config: ModelConfig) -> None:
        super().__init__()

    def forward(
        self, features: Tensor, logits: Tensor, tokens: Tensor | None, state: State
    ) -> Fused:
        """Fuse `[batch, steps, width]` with Mimi's `[batch, steps, 2048]`.

        In a stream Mimi is ahead of the encoder, so the two differ in length: `state.align` pairs
        them up. `tokens` `[batch]` gives the true lengths in a padded batch.
        """
        return Fused(features)


FUSIONS: dict[str, type[Fusion]] = {"none": Fusion}
FusionClass = TypeVar("FusionClass", bound=type[Fusion])


def register_fusion(name: str) -> Callable[[FusionClass], FusionClass]:
    """A class decorator that lets configs and checkpoints ask for a fusion by `name`."""

    def register(fusion: FusionClass) -> FusionClass:
        if name in FUSIONS and FUSIONS[name].__qualname__ != fusion.__qualname__:
            raise InputError(f"another fusion is already registered as {name!r}")
        FUSIONS[name] = fusion
        return fusion

    return register


def build_fusion(config: ModelConfig) -> Fusion:
    if config.fusion.name not in list(FUSIONS):
        raise InputError(
            f"no fusion is registered as {config.fusion.name!r} (known: {', '.join(FUSIONS)}); "
            "import the module that registers it first"
        )
    return FUSIONS[config.fusion.name](config)


@register_fusion("soft")
class SoftAttention(Fusion):
    """Eq. 3-5: the encoder's features attend to Mimi's expected token embedding."""

    def __init__(self, config: ModelConfig) -> None:
        super().__init__(config)
        width, future = config.size.width, config.lookahead_frames
        if width % config.fusion.heads:
            raise InputError("size.width must divide by fusion.heads")
        # The paper reuses the encoder's number here, although these steps are twice as long.
        if config.any_lookahead:
            future = 0
        elif future is not None and config.lookahead_scope != "layer":
            future //= FRAMES_PER_TOKEN
        past = None if config.past_frames is None else config.past_frames // FRAMES_PER_TOKEN
        self.reach = Reach(past, future)
        self.future_tokens = math.inf if future is None else future
        self.heads, self.temperature = config.fusion.heads, config.fusion.temperature
        self.dropout = config.dropout
        self.table = nn.Embedding(VOCABULARY, config.fusion.embed_width)
        self.project = nn.Linear(config.fusion.embed_width, width)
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
        return self.project(probabilities @ self.table.weight)

    def cross_attend(
        self, asking: Tensor, asked: Tensor, residual: Tensor, tokens: Tensor | None, state: State
    ) -> Tensor:
        queries = self.query(asking).unflatten(2, (self.heads, -1))
        keys, values = self.key_value(asked).unflatten(2, (2, self.heads, -1)).unbind(2)
        dropout = self.dropout if self.training else 0.0
        attended = attend(state, self, queries, keys, values, self.reach, tokens, dropout)
        return self.norm(state.take(self, residual, attended.shape[1]) + self.out(attended))


@register_fusion("hard")
class HardAttention(SoftAttention):
    """Attends to the embedding of Mimi's best token alone."""

    def probabilities(self, logits: Tensor) -> Tensor:
        return torch.zeros_like(logits).scatter_(-1, logits.argmax(-1, keepdim=True), 1.0)


@register_fusion("reversed")
class ReversedAttention(SoftAttention):
    """Appendix A: Mimi's side asks, and the encoder's answers. The residual stays the encoder's."""

    def forward(
        self, features: Tensor, logits: Tensor, tokens: Tensor | None, state: State
    ) -> Fused:
        embedded = self.embed(self.probabilities(logits))
        return Fused(self.cross_attend(embedded, features, features, tokens, state))


@register_fusion("gated")
class GatedAttention(SoftAttention):
    """Eq. 6-8, the paper's model: soft attention, then a gate led by Mimi's entropy."""

    def __init__(self, config: ModelConfig) -> None:
        super().__init__(config)
        hidden = max(config.size.width // 4, 64)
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
