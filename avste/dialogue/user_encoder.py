"""The user's side for a dialogue model: Mimi's codes, or the enhancer's after its delay."""

import math
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from avste.codec.cache import Cache, Unstored, fill
from avste.codec.mimi import Mimi
from avste.errors import InputError
from avste.live.enhancer import Enhancer
from avste.media.audio import Audio
from avste.media.video import Mouths
from avste.rates import SAMPLE_RATE, SAMPLES_PER_TOKEN, TOKEN_MS


class UserEncoder:
    def __init__(self, mimi: Mimi, enhancer: Enhancer | None = None) -> None:
        self.mimi, self.enhancer, self.cache = mimi, enhancer, Cache.of(mimi)

    @property
    def delay_tokens(self) -> int:
        """Steps by which the enhancer's look-ahead holds each token back."""
        if self.enhancer is None:
            return 0
        if math.isinf(self.enhancer.lookahead_ms):
            raise InputError("a model with an unbounded look-ahead cannot run live")
        return math.ceil(self.enhancer.lookahead_ms / TOKEN_MS)

    def live_codes(
        self, audio: Audio, mouths: Mouths | None = None, recurs: bool = False
    ) -> Tensor:
        """`[8, steps]` of 16 kHz audio, delayed as in a live call. What `recurs` is cached."""
        if self.enhancer is None:
            return self.encode(audio, recurs)
        codes = self.enhancer.enhance(audio, SAMPLE_RATE, *(mouths or ()))
        return torch.cat([self.silence(self.delay_tokens), codes], dim=1)[:, : codes.shape[1]]

    def silence(self, tokens: int) -> Tensor:
        """`[8, tokens]`."""
        return self.encode(np.zeros(tokens * SAMPLES_PER_TOKEN, np.float32))

    def encode(self, audio: Audio, recurs: bool = False, rate: int = SAMPLE_RATE) -> Tensor:
        """Plain Mimi's codes."""
        return self.encode_all([(audio, rate)], recurs)[0]

    def encode_all(
        self, clips: Sequence[tuple[Audio, int]], recurs: bool, unstored: Unstored | None = None
    ) -> list[Tensor]:
        """The same for several clips, each with its sample rate. A GPU takes them as one batch."""
        requests = [self.cache.request(audio, rate, ("codes",), recurs) for audio, rate in clips]
        return [answer["codes"] for answer in fill(self.mimi, requests, unstored)]
