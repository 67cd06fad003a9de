"""The models' work for all tabs: a block of each goes in, and 80 ms for each come out."""

import math
import time
from collections.abc import Hashable, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
import torch

from avste.errors import InputError
from avste.live.engine import Enhanced
from avste.live.enhancer import Enhancer
from avste.media.audio import Audio, to_int16
from avste.media.video import Mouths
from avste.rates import FPS, FRAMES_PER_TOKEN, MIMI_SAMPLE_RATE
from avste.streaming import State
from avste.web.conversation import Conversation, Partner
from avste.web.protocol import BLOCK_SAMPLES, Talk
from avste.web.spectrogram import Spectrogram

FRAME_SAMPLES = MIMI_SAMPLE_RATE // FPS
WARM_UP_STEPS = 5


class Block(NamedTuple):
    audio: Audio  # [1920]
    mouths: Mouths  # two frames
    talk: Talk


class Step(NamedTuple):
    """The payload is int16 `[channels, 1920]`, then spectrograms uint8 `[2, hops, bands]`.

    The channels are the raw sound, the enhanced sound of the same moment, and any agent's.
    """

    header: dict[str, Any]
    payload: bytes


@dataclass
class _Stream:
    raw: Audio  # input whose token is not yet out
    spectrogram: Spectrogram = field(default_factory=lambda: Spectrogram(channels=2))
    decoder: State = field(default_factory=State)
    talk_refusal: str | None = None  # holds until the tab stops asking to talk


class Pipeline:
    """All calls must come from one thread.

    A stream starts with as much silence as the model looks ahead. So each block completes exactly
    one token, and no sample waits for a later block than it must.
    """

    def __init__(
        self, enhancer: Enhancer, partner: Partner | None = None, capacity: int = 1
    ) -> None:
        if math.isinf(enhancer.lookahead_ms):
            raise InputError("a model with an unbounded look-ahead cannot run live")
        self.enhancer, self.partner = enhancer, partner
        self.lookahead_samples = math.ceil(enhancer.lookahead_ms * MIMI_SAMPLE_RATE / 1000)
        # When a block's two frames are, in samples from its start.
        first = -(self.lookahead_samples % FRAME_SAMPLES)
        self.frame_offsets = [first + n * FRAME_SAMPLES for n in range(FRAMES_PER_TOKEN)]
        self._batch = enhancer.batch(capacity)
        self._streams: dict[Hashable, _Stream] = {}
        self._conversations: dict[Hashable, Conversation] = {}  # at most one, as Moshi demands

    def warm_up(self) -> None:
        """Take the first steps, which are slow, before anyone listens."""
        mouths, name = Mouths.collect([None] * FRAMES_PER_TOKEN), object()
        block = Block(np.zeros(BLOCK_SAMPLES, np.float32), mouths, Talk(on=True, enhanced=False))
        self.join(name)
        for _ in range(WARM_UP_STEPS):
            self.step({name: block})
        self.leave(name)

    def join(self, name: Hashable) -> None:
        silence = np.zeros(self.lookahead_samples, np.float32)
        mouths = Mouths.collect([None] * (self.lookahead_samples // FRAME_SAMPLES))
        # Each block brings its frames, so the batch has nothing to wait for or to shift.
        self._batch.join(name, MIMI_SAMPLE_RATE, video_wait_ms=math.inf)
        self._streams[name] = _Stream(silence)
        self._batch.push({name: (silence, *mouths)})

    def leave(self, name: Hashable) -> None:
        self._hang_up(name)
        del self._streams[name]
        self._batch.leave(name)

    def step(self, blocks: Mapping[Any, Block]) -> dict[Any, Step | InputError]:
        """One pass for all these streams. One that is refused does not hold up the others."""
        start_s = time.perf_counter()
        try:
            results = self._batch.push({n: (b.audio, *b.mouths) for n, b in blocks.items()})
        except InputError as error:
            if len(blocks) == 1:
                return dict.fromkeys(blocks, error)
            return {name: self.step({name: block})[name] for name, block in blocks.items()}
        steps = {name: self._finish(name, blocks[name], results[name]) for name in blocks}
        compute_ms = round(1000 * (time.perf_counter() - start_s), 1)
        for step in steps.values():
            step.header.update(compute_ms=compute_ms, streams=len(self._streams))
        return dict(steps)

    @torch.no_grad()
    def _finish(self, name: Hashable, block: Block, result: Enhanced) -> Step:
        stream, enhanced = self._streams[name], result.audio
        raw, stream.raw = np.split(np.concatenate([stream.raw, block.audio]), [BLOCK_SAMPLES])
        if not len(enhanced):  # a model without a mask gives only codes
            enhanced = self.enhancer.mimi.decode(result.codes[None], stream.decoder)[0]
        sound = np.stack([raw, enhanced.cpu().numpy(), *self._converse(name, block, result)])
        conversation = self._conversations.get(name)
        header = {
            "channels": len(sound),
            "codes": result.codes[:, 0].tolist(),
            "changed": bool(result.changed),
            "confidence": round(float(result.confidence), 3),
            "lips": bool(block.mouths.present.any()),
            "caption": conversation and conversation.caption,
            "talk_refusal": stream.talk_refusal,
        }
        levels = stream.spectrogram.push(sound[:2])
        return Step(header, to_int16(sound).tobytes() + levels.tobytes())

    def _converse(self, name: Hashable, block: Block, result: Enhanced) -> list[Audio]:
        """The agent's sound, if this stream talks to it."""
        stream = self._streams[name]
        if not block.talk.on:
            stream.talk_refusal = None
        elif self.partner and not stream.talk_refusal:
            try:
                if name not in self._conversations:
                    if self._conversations:
                        raise InputError("another tab is talking to it")
                    self._conversations[name] = Conversation(self.partner)
                codes = result.codes[:, 0] if block.talk.enhanced else None
                return [self._conversations[name].reply(block.audio, codes)]
            except InputError as error:
                stream.talk_refusal = str(error)
        self._hang_up(name)
        return []

    def _hang_up(self, name: Hashable) -> None:
        if conversation := self._conversations.pop(name, None):
            conversation.close()
