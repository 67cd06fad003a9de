"""What every dialogue model does: a frame of codes in, a frame out."""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from typing import NamedTuple, Protocol

import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from avste.errors import InputError
from avste.rates import CODEBOOKS


class Reply(NamedTuple):
    """80 ms of the agent, for each dialogue of a batch."""

    codes: Tensor  # [batch, codebooks], of Mimi's first ones
    text: Tensor  # [batch] ids of the model's own text channel
    silent: Tensor  # [batch]; True where that id is padding


Step = Callable[[Tensor], Reply]


class DialogueModel(Protocol):
    def converse(self, batch_size: int = 1, seed: int = 0) -> AbstractContextManager[Step]:
        """Start dialogues. The step takes the user's codes `[batch, 8]` for the next 80 ms."""
        ...


def converse(model: DialogueModel, user_codes: Sequence[Tensor], seed: int) -> list[Reply]:
    """Run one batch of dialogues, each `[8, steps]`. In a reply, steps take the batch's place."""
    frames = pad_sequence([codes.T for codes in user_codes])
    with model.converse(len(user_codes), seed) as step:
        parts = [torch.stack(part, dim=1) for part in zip(*map(step, frames), strict=True)]
    return [Reply(*(part[n, : x.shape[1]] for part in parts)) for n, x in enumerate(user_codes)]


def check_frame(codes: Tensor, batch_size: int) -> None:
    if codes.shape != (batch_size, CODEBOOKS):
        raise InputError(f"a frame is [{batch_size}, {CODEBOOKS}], not {list(codes.shape)}")
