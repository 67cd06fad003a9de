"""Frozen dialogue models behind one interface: a frame of codes in, a frame out."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import NamedTuple, Protocol

from torch import Tensor


class Reply(NamedTuple):
    """80 ms of the agent, for each dialogue of a batch."""

    codes: Tensor  # [batch, 8]; Mimi decodes them
    text: Tensor  # [batch] ids of the model's own text channel
    silent: Tensor  # [batch]; True where that id is padding


Step = Callable[[Tensor], Reply]


class DialogueModel(Protocol):
    def converse(self, batch_size: int = 1, seed: int = 0) -> AbstractContextManager[Step]:
        """Start dialogues. The step takes the user's codes `[batch, 8]` for the next 80 ms."""
        ...
