"""The public `Enhancer` and its streams: Mimi and the model, put together."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from avste.arrays import Array, as_audio, as_mouths, as_sample_rate
from avste.codec.logits import LATENT_OF
from avste.codec.mimi import load_mimi
from avste.errors import InputError
from avste.media.audio import Audio
from avste.media.resample import Resampler
from avste.media.video import Mouths
from avste.model.inputs import Heard, Inputs
from avste.model.network import Network
from avste.rates import FPS, FRAME_MS, MIMI_SAMPLE_RATE, SAMPLE_RATE
from avste.streaming import State

# The paper's model attends to all of its past: at Large that is 3 GB after ten minutes.
UNBOUNDED_PAST_S = 600
PIECE_SECONDS = 8  # longer input runs in pieces, so that activations stay small
VIDEO_WAIT_MS = 500


class Enhanced(NamedTuple):
    codes: Tensor  # [8, tokens] int64
    confidence: Tensor  # [tokens]; the probability that the model gives its semantic token
    gate: Tensor  # [tokens]; the weight given to what Mimi heard, or NaN without a gate

    @classmethod
    def join(cls, parts: Sequence["Enhanced"]) -> "Enhanced":
        return cls(*(torch.cat(tensors, dim=-1) for tensors in zip(*parts, strict=True)))

    def traces(self) -> dict[str, list[float] | None]:
        """Confidence and gate, rounded for JSON."""
        return {
            name: None if values.isnan().any() else [round(value, 4) for value in values.tolist()]
            for name, values in (("confidence", self.confidence), ("gate", self.gate))
        }


class Enhancer:
    """Turns noisy audio and a mouth video into Mimi codes for Moshi. `avste.load` makes one."""

    def __init__(self, network: Network, restore_acoustic: bool = True) -> None:
        self.network, self.restore_acoustic = network.eval(), restore_acoustic
        self.device = network.device
        self.mimi = load_mimi(self.device)

    @property
    def lookahead_ms(self) -> float:
        """How far past the end of its own 80 ms a token can depend on input."""
        return self.network.lookahead_ms

    @property
    def max_seconds(self) -> float:
        """The longest input. There is none for a model with a bounded past."""
        return UNBOUNDED_PAST_S if self.network.config.past_frames is None else math.inf

    def check_length(self, seconds: float) -> None:
        if seconds > self.max_seconds:
            raise InputError(
                f"the input is longer than {self.max_seconds / 60:g} minutes, the limit of a model "
                "that attends to all of its past; cut it into parts"
            )

    def enhance(
        self, audio: Array, sample_rate: int, mouth: Array | None = None, present: Array | None = None
    ) -> Tensor:
        """Codes `[8, tokens]`, a token for each started 80 ms of `audio`.

        `audio` is mono, in [-1, 1]. `mouth` is uint8 `[frames, 96, 96]` at 25 fps and starts with
        the audio; None means no video. `present` `[frames]` is False for missing frames.
        """
        return self.enhance_with_confidence(audio, sample_rate, mouth, present).codes

    def enhance_with_confidence(
        self, audio: Array, sample_rate: int, mouth: Array | None = None, present: Array | None = None
    ) -> Enhanced:
        """`enhance`, with each token's confidence and the gate's value."""
        return self.stream(sample_rate).push_with_confidence(audio, mouth, present, final=True)

    def stream(self, sample_rate: int, video_wait_ms: float = VIDEO_WAIT_MS) -> "Stream":
        """A new stream. A frame that lags the audio by more than `video_wait_ms` is given up."""
        return Stream(self, as_sample_rate(sample_rate), video_wait_ms)

    @torch.no_grad()
    def decode(self, codes: Tensor) -> Tensor:
        """Codes `[8, tokens]` as audio `[samples]` at 24 kHz."""
        return self.mimi.decode(codes[None].to(self.device))[0]


class Stream:
    """Takes audio and mouths in pieces of any size, and returns tokens once they are final."""

    def __init__(self, enhancer: Enhancer, sample_rate: int, video_wait_ms: float) -> None:
        self._enhancer, self._sample_rate = enhancer, sample_rate
        self._resamplers = [Resampler(sample_rate, rate) for rate in (SAMPLE_RATE, MIMI_SAMPLE_RATE)]
        self._video = VideoQueue()
        self._wait_frames = video_wait_ms / FRAME_MS
        self._samples = 0
        self._state = State()

    def push(self, audio: Array, mouth: Array | None = None, present: Array | None = None) -> Tensor:
        """The codes `[8, tokens]` that are now final.

        A `mouth` of None says that this audio has no video; an empty array, that it is yet to come.
        """
        return self.push_with_confidence(audio, mouth, present).codes

    def flush(self) -> Tensor:
        """End the stream, and return the codes that were still waiting for their future."""
        return self.push_with_confidence(np.zeros(0, np.float32), final=True).codes

    def push_with_confidence(
        self,
        audio: Array,
        mouth: Array | None = None,
        present: Array | None = None,
        final: bool = False,
    ) -> Enhanced:
        """`push`, with confidences and gates. `final` also flushes."""
        if self._state.final:
            raise InputError("this stream has ended; start another with enhancer.stream()")
        samples = as_audio(audio)
        total = self._samples + len(samples)
        self._enhancer.check_length(total / self._sample_rate)
        heard_frames = total * FPS / self._sample_rate
        if mouth is None:
            self._video.skip_to(math.floor(heard_frames))
        else:
            self._video.add(as_mouths(mouth, present))
        self._video.give_up_before(math.ceil(heard_frames) if final else heard_frames - self._wait_frames)

        step = PIECE_SECONDS * self._sample_rate
        starts = range(0, max(1, len(samples)), step)
        return Enhanced.join(
            [self._run(samples[at : at + step], final and at == starts[-1]) for at in starts]
        )

    @torch.no_grad()
    def _run(self, audio: Audio, final: bool) -> Enhanced:
        network, mimi, state = self._enhancer.network, self._enhancer.mimi, self._state
        state.final = final
        self._samples += len(audio)
        for_encoder, for_mimi = (
            torch.from_numpy(resampler.push(audio, final)).to(mimi.device)[None]
            for resampler in self._resamplers
        )
        mouths = self._video.take_until(-(-self._samples * FPS // self._sample_rate))
        mouth, present = torch.tensor(mouths.frames)[None], torch.tensor(mouths.present)[None]

        encoded, kind = mimi.encode(for_mimi, state), network.config.logits
        latent = getattr(encoded, LATENT_OF[kind])
        heard = Heard.of(encoded.codes.mT, latent, mimi.codebooks, kind, state)
        outputs = network(Inputs(for_encoder, mouth.to(mimi.device), present, heard), state)
        codes = network.head.codes(outputs, mimi.codebooks, self._enhancer.restore_acoustic)
        confidence = outputs.logits[0].softmax(-1).amax(-1)
        gate = torch.full_like(confidence, torch.nan) if outputs.gate is None else outputs.gate[0]
        if final:
            state.memory.clear()
        return Enhanced(codes[0].T, confidence, gate)


class VideoQueue:
    """Frames between the caller and the model, kept on the audio's clock."""

    def __init__(self) -> None:
        self.waiting = Mouths.collect([])
        self.taken = 0  # frames that the model has had
        self.next_index = 0  # of the frame that the caller will give next

    @property
    def settled(self) -> int:
        return self.taken + len(self.waiting.frames)

    def add(self, mouths: Mouths) -> None:
        late = self.settled - self.next_index
        self.next_index += len(mouths.frames)
        pairs = zip(self.waiting, mouths, strict=True)
        self.waiting = Mouths(*(np.concatenate([old, new[late:]]) for old, new in pairs))

    def give_up_before(self, index: float) -> None:
        if index >= self.settled + 1:
            self.waiting = self.waiting.fit(int(index) - self.taken)

    def skip_to(self, index: int) -> None:
        self.give_up_before(index)
        self.next_index = max(self.next_index, index)

    def take_until(self, index: int) -> Mouths:
        count = min(index, self.settled) - self.taken
        taken = self.waiting.fit(count)
        self.waiting = Mouths(self.waiting.frames[count:], self.waiting.present[count:])
        self.taken += count
        return taken
