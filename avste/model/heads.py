"""The head: from the model's features to codes."""

from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn

from avste.model.config import ModelConfig
from avste.model.inputs import MimiOutput, Outputs
from avste.options.checks import one_of
from avste.options.registry import Registry
from avste.rates import VOCABULARY
from avste.streaming import State


class Head(nn.Module):
    """The base class. A subclass finds its own `Options` in `self.options`."""

    @dataclass
    class Options:
        pass

    components: tuple[str, ...] = ()  # what `model.without` may leave out
    future_tokens: float = 0  # how many later tokens an output reads
    changes_acoustic_codes = False

    def __init__(self, config: ModelConfig) -> None:
        super().__init__()
        self.options: Any = config.head.options
        for component in config.without:
            one_of("an entry of model.without", component, self.components)

    def forward(self, features: Tensor, mimi: MimiOutput, video: Tensor, state: State) -> Outputs:
        """`features` `[batch, tokens, width]` and `mimi` cover the same tokens.

        `video` is the video front end's output, `[batch, frames, width]`, which in a stream may
        be ahead of them.
        """
        raise NotImplementedError

    def guess_without_mimi(self, features: Tensor) -> Tensor | None:
        """Logits `[batch, tokens, 2048]` for the batches that train without Mimi, if it has any."""
        return None

    def codes(self, outputs: Outputs, codebooks: Tensor) -> Tensor:
        """`[batch, tokens, 8]`. By default, the likeliest semantic token and Mimi's other seven."""
        semantic = outputs.logits.argmax(-1, keepdim=True)
        return torch.cat([semantic, outputs.mimi_codes[..., 1:]], dim=-1)


HEADS = Registry[Head]("head")
register_head = HEADS.register


@register_head("token")
class TokenHead(Head):
    """The paper's head: it predicts every semantic token anew, and leaves the other seven."""

    def __init__(self, config: ModelConfig) -> None:
        super().__init__(config)
        self.linear = nn.Linear(config.size.width, VOCABULARY)

    def forward(self, features: Tensor, mimi: MimiOutput, video: Tensor, state: State) -> Outputs:
        return Outputs(logits=self.linear(features), features=features, mimi_codes=mimi.codes)
