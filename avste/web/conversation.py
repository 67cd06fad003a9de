"""Talking to a dialogue model, one block at a time."""

from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path
from typing import NamedTuple

import torch
from torch import Tensor

from avste.codec.mimi import Mimi, load_mimi
from avste.codec.voice import load_voice
from avste.dialogue.interface import DialogueModel
from avste.dialogue.moshi import Moshi
from avste.errors import InputError
from avste.media.audio import Audio
from avste.model.checkpoint import locate
from avste.streaming import State

CAPTION_TOKENS = 60


class Partner(NamedTuple):
    """A dialogue model, with what turns its replies into sound and words."""

    name: str
    model: DialogueModel
    decoder: Mimi
    spell: Callable[[Tensor], str]  # from ids `[tokens]` of the text channel


def load_duplex(checkpoint: str, voice: str | None, device: torch.device) -> Partner:
    from avste.duplex.agent import Agent  # transformers takes seconds to import

    agent = Agent(checkpoint, device)
    decoder = load_voice(locate(voice) if voice else None, device)
    return Partner("the duplex model", agent, decoder, agent.spell)


def load_moshi(name: str, device: torch.device) -> Partner:
    """From a folder without a tokenizer, it speaks without captions."""
    moshi = Moshi(name, device)
    from moshi.models.loaders import CheckpointInfo
    from sentencepiece import SentencePieceProcessor

    if Path(name).is_dir():
        path = min(Path(name).glob("tokenizer*.model"), default=None)
    else:
        path = CheckpointInfo.from_hf_repo(name).tokenizer
    try:
        tokenizer = None if path is None else SentencePieceProcessor(str(path))
    except RuntimeError:
        raise InputError(f"{path} is not a SentencePiece tokenizer") from None

    def spell(ids: Tensor) -> str:
        return "" if tokenizer is None else tokenizer.decode(ids.tolist())

    return Partner("Moshi", moshi, load_mimi(device), spell)


class Conversation:
    """One thread must start, step and close it, since Moshi changes that thread's settings."""

    def __init__(self, partner: Partner) -> None:
        self.caption = ""  # the agent's latest words
        self._partner, self._context = partner, ExitStack()
        self._step = self._context.enter_context(partner.model.converse())
        self._heard, self._said = State(), State()
        self._ids: list[int] = []

    @torch.no_grad()
    def reply(self, raw: Audio, codes: Tensor | None) -> Audio:
        """The agent's next 80 ms, after the enhancer's `codes` `[8]` or else Mimi's of `raw`."""
        mimi = self._partner.decoder
        if codes is None:
            audio = torch.from_numpy(raw)[None].to(mimi.device)
            codes = mimi.encode(audio, self._heard).codes[0, :, 0]
        reply = self._step(codes[None])
        if not reply.silent[0]:
            self._ids = [*self._ids, int(reply.text[0])][-CAPTION_TOKENS:]
            self.caption = self._partner.spell(torch.tensor(self._ids))
        return mimi.decode(reply.codes[..., None], self._said)[0].cpu().numpy()

    def close(self) -> None:
        self._context.close()
