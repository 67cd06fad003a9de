"""One tab's input, from its arrival until the model takes it."""

from collections import deque
from collections.abc import Sequence
from typing import NamedTuple

from avste.media.audio import Audio
from avste.media.video import Image, Mouths
from avste.rates import MIMI_SAMPLE_RATE
from avste.web.pipeline import FRAME_SAMPLES, Block
from avste.web.protocol import Talk

MAX_WAITING_BLOCKS = 3  # older ones are skipped, so that delay cannot pile up
VIDEO_WAIT_S = 0.04  # for a block's last frame, after which an earlier one stands in
MAX_FRAME_DISTANCE = MIMI_SAMPLE_RATE // 5  # in samples; a frame from further away is no use
KEPT_FRAMES = 50


class _Waiting(NamedTuple):
    time: int
    audio: Audio
    arrival_s: float


class Inbox:
    """The page stamps blocks and frames by one clock, so a skipped block shifts nothing."""

    def __init__(self, frame_offsets: Sequence[int]) -> None:
        self.talk = Talk()
        self.skipped = 0  # blocks, in all
        self._frame_offsets = frame_offsets
        self._blocks: deque[_Waiting] = deque(maxlen=MAX_WAITING_BLOCKS)
        self._crops: deque[tuple[int, Image | None]] = deque(maxlen=KEPT_FRAMES)

    def add_block(self, time: int, audio: Audio, now_s: float) -> None:
        self.skipped += len(self._blocks) == MAX_WAITING_BLOCKS
        self._blocks.append(_Waiting(time, audio, now_s))

    def add_crop(self, time: int, crop: Image | None) -> None:
        self._crops.append((time, crop))

    @property
    def due_s(self) -> float | None:
        """When the oldest block should go to the model, or None without one."""
        if not self._blocks:
            return None
        block = self._blocks[0]
        time, crop = self._crops[-1] if self._crops else (0, None)
        lag = block.time + self._frame_offsets[-1] - time
        expected = crop is not None and FRAME_SAMPLES // 2 < lag <= MAX_FRAME_DISTANCE
        return block.arrival_s + expected * VIDEO_WAIT_S

    def take(self) -> tuple[int, Block]:
        """The oldest block with its frames, and its time."""
        time, audio, _ = self._blocks.popleft()
        mouths = Mouths.collect(self._nearest(time + offset) for offset in self._frame_offsets)
        return time, Block(audio, mouths, self.talk)

    def _nearest(self, time: int) -> Image | None:
        near = [entry for entry in self._crops if abs(entry[0] - time) <= MAX_FRAME_DISTANCE]
        return min(near, key=lambda entry: abs(entry[0] - time))[1] if near else None
