"""One stream's input: pieces of any size and rate in, whole steps on the model's clock out."""

import math
from typing import NamedTuple

import numpy as np

from avste.errors import InputError
from avste.media.audio import Audio
from avste.media.resample import Resampler
from avste.media.video import Mouths
from avste.model.filterbank import ROW_SAMPLES
from avste.rates import (
    FPS,
    FRAME_MS,
    FRAMES_PER_TOKEN,
    MIMI_SAMPLE_RATE,
    MIMI_SAMPLES_PER_TOKEN,
    SAMPLE_RATE,
    SAMPLES_PER_FRAME,
)

OVERHANG = ROW_SAMPLES - SAMPLES_PER_FRAME


class Piece(NamedTuple):
    audio: Audio  # at 16 kHz
    mimi_audio: Audio  # at 24 kHz
    mouths: Mouths


class Intake:
    """A step is the two frames that make one more token final.

    So the weights are read once for each token, however small the caller's pieces are, and all
    streams hand the model pieces of one shape, which can share a batch.
    """

    def __init__(self, sample_rate: int, future_frames: float, video_wait_ms: float) -> None:
        if not video_wait_ms >= 0:
            raise InputError(f"video_wait_ms must be 0 or more, not {video_wait_ms}")
        self.sample_rate, self.wait_frames = sample_rate, video_wait_ms / FRAME_MS
        self.phase = int(future_frames) % FRAMES_PER_TOKEN if math.isfinite(future_frames) else 0
        self.audio = AudioQueue(sample_rate, SAMPLE_RATE)
        self.mimi_audio = AudioQueue(sample_rate, MIMI_SAMPLE_RATE)
        self.video = VideoQueue()
        self.samples = 0

    @property
    def seconds(self) -> float:
        return self.samples / self.sample_rate

    def add(self, audio: Audio, mouths: Mouths | None, final: bool = False) -> None:
        """`mouths` of None says that this audio has no video."""
        self.samples += len(audio)
        self.audio.add(audio, final)
        self.mimi_audio.add(audio, final)
        heard_frames = self.samples * FPS / self.sample_rate
        if mouths is None:
            self.video.skip_to(math.floor(heard_frames))
        else:
            self.video.add(mouths)
        self.video.give_up_before(
            math.ceil(heard_frames) if final else heard_frames - self.wait_frames
        )

    @property
    def steps(self) -> int:
        """How many `take` can give."""
        frames = min(
            (self.audio.received - OVERHANG) // SAMPLES_PER_FRAME,
            self.mimi_audio.received // MIMI_SAMPLES_PER_TOKEN * FRAMES_PER_TOKEN + 1,
            self.video.settled,
        )
        return max(0, (frames - self._start) // FRAMES_PER_TOKEN)

    def take(self, steps: int) -> Piece:
        frames = self._start + steps * FRAMES_PER_TOKEN
        return Piece(
            self.audio.take_until(frames * SAMPLES_PER_FRAME + OVERHANG),
            self.mimi_audio.take_until(frames // FRAMES_PER_TOKEN * MIMI_SAMPLES_PER_TOKEN),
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


class AudioQueue:
    def __init__(self, rate: int, new_rate: int) -> None:
        self.resampler = Resampler(rate, new_rate)
        self.waiting = np.zeros(0, np.float32)
        self.received = 0

    def add(self, audio: Audio, final: bool) -> None:
        if len(audio) or final:
            resampled = self.resampler.push(audio, final)
            self.waiting = np.concatenate([self.waiting, resampled])
            self.received += len(resampled)

    def take_until(self, index: int) -> Audio:
        count = len(self.waiting) - (self.received - index)
        taken, self.waiting = self.waiting[:count], self.waiting[count:]
        return taken


class VideoQueue:
    """Frames are numbered as they come. One that comes after it was given up on is dropped."""

    def __init__(self) -> None:
        self.waiting = Mouths.collect([])
        self.settled = 0  # frames that have come, or were given up on
        self.taken = 0
        self.next_index = 0  # of the frame that the caller will give next

    def add(self, mouths: Mouths) -> None:
        late = self.settled - self.next_index
        self.next_index += len(mouths.frames)
        if self.next_index > self.settled:
            frames, present = self.waiting.fit(self.settled - self.taken)
            self.waiting = Mouths(
                np.concatenate([frames, mouths.frames[late:]]),
                np.concatenate([present, mouths.present[late:]]),
            )
            self.settled = self.next_index

    def give_up_before(self, index: float) -> None:
        self.settled = int(max(self.settled, index))

    def skip_to(self, index: int) -> None:
        self.give_up_before(index)
        self.next_index = max(self.next_index, index)

    def take_until(self, index: int) -> Mouths:
        count, self.taken = index - self.taken, index
        taken = self.waiting.fit(count)
        self.waiting = Mouths(self.waiting.frames[count:], self.waiting.present[count:])
        return taken
