"""One stream's input: pieces of any size and rate in, whole steps on the model's clock out."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from avste.errors import InputError
from avste.live.video_queue import VideoQueue
from avste.media.audio import Audio
from avste.media.resample import Resampler, push_together
from avste.media.video import Mouths
from avste.model.filterbank import ROW_SAMPLES
from avste.rates import (
    FPS,
    FRAMES_PER_TOKEN,
    MIMI_SAMPLE_RATE,
    SAMPLE_RATE,
    SAMPLES_PER_FRAME,
)

OVERHANG = ROW_SAMPLES - SAMPLES_PER_FRAME  # samples past a frame's end that its filterbanks need


class Piece(NamedTuple):
    audio: Audio  # at 16 kHz
    mimi_audio: Audio  # at 24 kHz
    mouths: Mouths


class Intake:
    """A step is the two frames that make one more token final.

    So the weights are read once for each token, however small the caller's pieces are, and all
    streams hand the model pieces of one shape, which can share a batch.
    """

    def __init__(
        self, sample_rate: int, future_frames: float, video_wait_ms: float, label: str
    ) -> None:
        if not video_wait_ms >= 0:
            raise InputError(f"video_wait_ms must be 0 or more, not {video_wait_ms}")
        self.sample_rate = sample_rate
        # With an odd look-ahead, the first step takes one frame more.
        self.phase = int(future_frames) % FRAMES_PER_TOKEN if math.isfinite(future_frames) else 0
        self.audio = AudioQueue(sample_rate, SAMPLE_RATE)
        self.mimi_audio = AudioQueue(sample_rate, MIMI_SAMPLE_RATE)
        self.video = VideoQueue(video_wait_ms / 1000, label)
        self.samples = 0

    @property
    def seconds(self) -> float:
        return self.samples / self.sample_rate

    @property
    def steps(self) -> int:
        """How many `take` can give."""
        frames = min(
            (self.audio.received - OVERHANG) // SAMPLES_PER_FRAME,
            (self.mimi_audio.received * SAMPLE_RATE // MIMI_SAMPLE_RATE - OVERHANG)
            // SAMPLES_PER_FRAME,
            self.video.settled,
        )
        return max(0, (frames - self._start) // FRAMES_PER_TOKEN)

    def take(self, steps: int) -> Piece:
        frames = self._start + steps * FRAMES_PER_TOKEN
        samples = frames * SAMPLES_PER_FRAME + OVERHANG
        return Piece(
            self.audio.take_until(samples),
            self.mimi_audio.take_until(samples * MIMI_SAMPLE_RATE // SAMPLE_RATE),
            self.video.take_until(frames),
        )

    def take_rest(self) -> Piece:
        """After the final `add`. The audio sets the length, so later frames are dropped."""
        return Piece(
            self.audio.take_until(self.audio.received),
            self.mimi_audio.take_until(self.mimi_audio.received),
            self.video.take_until(-(-self.samples * FPS // self.sample_rate)),
        )

    @property
    def _start(self) -> int:
        return self.video.taken or self.phase


def add(
    intakes: Sequence[Intake], pieces: Sequence[tuple[Audio, Mouths | None]], final: bool = False
) -> None:
    """Give each its audio and mouths. Mouths of None say that this audio has no video."""
    queues, sounds = [], []
    for intake, (audio, mouths) in zip(intakes, pieces, strict=True):
        intake.samples += len(audio)
        intake.video.add(mouths, intake.seconds, final)
        if len(audio) or final:
            queues += [intake.audio, intake.mimi_audio]
            sounds += [audio, audio]
    resampled = push_together([queue.resampler for queue in queues], sounds, final)
    for queue, audio in zip(queues, resampled, strict=True):
        queue.append(audio)


class AudioQueue:
    def __init__(self, rate: int, new_rate: int) -> None:
        self.resampler = Resampler(rate, new_rate)
        self.waiting = np.zeros(0, np.float32)
        self.received = 0

    def append(self, resampled: Audio) -> None:
        self.waiting = np.concatenate([self.waiting, resampled])
        self.received += len(resampled)

    def take_until(self, index: int) -> Audio:
        count = len(self.waiting) - (self.received - index)
        taken, self.waiting = self.waiting[:count], self.waiting[count:]
        return taken
