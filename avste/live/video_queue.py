"""One stream's mouth frames, from their arrival until the model takes them."""

import logging
import math
from typing import NamedTuple

from avste.errors import InputError
from avste.live.sync import VideoSync
from avste.media.video import Image, Mouths
from avste.rates import FPS

log = logging.getLogger(__name__)

UNUSED_AFTER_FRAMES = FPS  # video counts as unused after a second without a mouth
MAX_WAITING_S = 600  # of video whose audio has not come


class VideoStatus(NamedTuple):
    in_use: bool  # whether the last second had a mouth that came in time
    lead_s: float  # how far the newest frame was ahead of the audio; negative if it was behind
    shift_s: float  # what is added to the frames' own times to keep them on the audio's clock


class VideoQueue:
    """Holds a frame for each slot, which is 40 ms of the audio.

    A slot is *settled* once its frame has come, or once it lags the audio by more than `wait_s`.
    """

    def __init__(self, wait_s: float, label: str) -> None:
        self.sync = VideoSync(wait_s, stamped=False)
        self.label = label  # starts each message, to say which stream of a batch it is about
        self.taken = 0  # slots that have gone to the model
        self._frames: dict[int, Image] = {}  # by slot; missing frames have no entry
        self._audio_s = 0.0
        self._given_up = 0  # slots before this one are no longer waited for
        self._end = 0  # the slot after the newest frame
        self._count = 0  # frames that the caller has numbered
        self._last_mouth = -math.inf  # the newest slot with a mouth
        self._last_report = 0  # the slot after the newest that the caller accounted for in time
        self._warned = False

    @property
    def first_open(self) -> int:
        """The first slot that can still take a frame."""
        return max(self._given_up, self.taken)

    @property
    def settled(self) -> int:
        return max(self.first_open, self._end)

    @property
    def status(self) -> VideoStatus:
        now = min(self.settled, self._audio_s * FPS)
        in_use = now - self._last_mouth <= UNUSED_AFTER_FRAMES
        return VideoStatus(in_use, self.sync.lead_s, self.sync.shift_s)

    def check_room(self, time_s: float = 0) -> None:
        """Refuse more video, such as a frame at `time_s`, while too much of it waits."""
        if max(time_s, self._end / FPS) - self._audio_s > MAX_WAITING_S:
            raise InputError(f"video is over {MAX_WAITING_S // 60} minutes ahead; push its audio")

    def add(self, mouths: Mouths | None, audio_s: float, final: bool) -> None:
        """The next frames by number, which came with audio up to `audio_s`. None means no video."""
        self._audio_s, audio_frames = audio_s, round(audio_s * FPS, 6)
        if mouths is None:
            self._skip_to(math.floor(audio_frames))
        elif count := len(mouths.frames):
            self._count += count
            self.put(round(self.time_of(self._count / FPS) * FPS) - count, mouths)
        waited = math.ceil(audio_frames) if final else audio_frames - self.sync.wait_s * FPS
        self._given_up = int(max(self._given_up, waited))
        if not final and self._given_up - self._last_report > UNUSED_AFTER_FRAMES:
            self._warn("video is not in use, since no mouth has come in time for a second")

    def time_of(self, stamp_s: float) -> float:
        """The time on the audio's clock of a frame that has just come."""
        self.sync.observe(stamp_s, self._audio_s)
        if self.sync.by_arrival:
            side = "behind" if self.sync.shift_s > 0 else "ahead of"
            self._warn(
                f"video was {abs(self.sync.shift_s):.2f} s {side} the audio, and is now placed by "
                "its arrival. Frames were lost, or their clock is not the audio's; if they really "
                "come that late, raise video_wait_ms"
            )
        return stamp_s + self.sync.shift_s

    def put(self, slot: int, mouths: Mouths) -> None:
        """Frames from `slot` on. They replace any that wait there or later; late ones are lost."""
        if not len(mouths.frames):
            return
        for later in range(max(slot, self.first_open), self._end):
            self._frames.pop(later, None)
        self._end = slot + len(mouths.frames)
        for index in range(max(slot, self.first_open), self._end):
            if mouths.present[index - slot]:
                # A copy, since a caller may reuse its buffer.
                self._frames[index], self._last_mouth = mouths.frames[index - slot].copy(), index
            # A caller who marks a frame as missing knows of it. A camera's user does not.
            if mouths.present[index - slot] or not self.sync.stamped:
                self._last_report = index + 1

    def take_until(self, end: int) -> Mouths:
        slots, self.taken = range(self.taken, end), end
        return Mouths.collect(self._frames.pop(slot, None) for slot in slots)

    def _skip_to(self, slot: int) -> None:
        """The caller's next frame belongs to `slot`, unless its frames are beyond it already."""
        self._given_up = max(self._given_up, slot)
        self._last_report = max(self._last_report, slot)
        self._count = max(self._end, slot)
        self.sync = VideoSync(self.sync.wait_s, stamped=False)

    def _warn(self, message: str) -> None:
        if not self._warned:
            self._warned = True
            log.warning("%s%s.", self.label, message)
