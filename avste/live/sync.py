"""Keeping live video on the audio's clock.

A frame's *lead* is its time less the length of the audio that had been pushed when it came. With
sound clocks the lead stays as it began, whatever the delays of camera and microphone are. So a
lead that creeps is drift, and one that jumps or lies far from zero shows a fault of the clock.
"""

import math
from collections import deque

from avste.rates import FPS

WINDOW_S, WINDOW_PUSHES = 0.5, 4  # faults are judged over at least this much audio
DRIFT_WINDOW_S = 1.5  # drift is judged over this much more, which jitter does not outlast
MAX_DRIFT = 0.03  # seconds in each second
STEP_S = 0.1  # a sudden change of the lead by more than this is no drift
MAX_STAMP_STEP_S = 0.12  # between two stamps, beyond what the audio's progress explains
MAX_FIRST_LEAD_S = 2.0  # the same, while the usual lead is not yet known
MAX_STEADY_LEAD_S = 1.0  # stamps that stay further ahead than this count from another origin


class VideoSync:
    """Finds `shift_s`, which is added to the frames' own times to put them on the audio's clock.

    Frames that are only numbered have no stamps of their own, and `stamped` is False. Times are
    left as they are unless video and audio arrive at a steady pace, so that a recording that is
    pushed in uneven pieces is not mistaken for a bad clock.
    """

    def __init__(self, wait_s: float, stamped: bool) -> None:
        self.wait_s, self.stamped = wait_s, stamped
        self.shift_s = 0.0
        self.lead_s = 0.0  # of the newest frame, after the shift
        self.by_arrival = False  # whether a fault was bridged by the frames' time of arrival
        self._usual_lead_s: float | None = None
        self._drift_s = 0.0  # the shift while the frames' own times were still trusted
        self._usual_since_s = 0.0
        self._interval_s = 1 / FPS
        self._last_stamp_s = self._last_audio_s = 0.0
        self._started = False
        self._leads: deque[tuple[float, float]] = deque()  # the audio's length, and the lead then
        self._peaks: deque[tuple[float, float]] = deque()  # the same for each window's highest

    def observe(self, stamp_s: float, audio_s: float) -> None:
        """Take note that video up to `stamp_s` has come when `audio_s` of audio had."""
        if self.wait_s < math.inf:
            if self.stamped:
                self._bridge_jump(stamp_s, audio_s)
            self._add_lead(stamp_s + self.shift_s - audio_s, audio_s)
            self._correct()
        self.lead_s = stamp_s + self.shift_s - audio_s
        self._last_stamp_s, self._last_audio_s, self._started = stamp_s, audio_s, True

    def _bridge_jump(self, stamp_s: float, audio_s: float) -> None:
        """After a wild stamp or a restart, give this frame the lead that the last one had."""
        step_s, lead_s = stamp_s - self._last_stamp_s, stamp_s + self.shift_s - audio_s
        if self._usual_lead_s is None:
            ahead = step_s - (audio_s - self._last_audio_s) > MAX_FIRST_LEAD_S
        else:
            surplus_s = min(step_s - self._interval_s, lead_s - self._usual_lead_s)
            ahead = surplus_s > MAX_STAMP_STEP_S
        if ahead or (self._started and step_s < -MAX_STAMP_STEP_S):
            leads = self._leads  # which the clock before the jump gave, and which still hold
            self._place_by_arrival(self.lead_s - lead_s)
            self._leads = leads
        elif self._started and 0 < step_s < WINDOW_S:
            self._interval_s += (step_s - self._interval_s) / 4

    def _add_lead(self, lead_s: float, audio_s: float) -> None:
        if self._leads and self._leads[-1][0] == audio_s:
            self._leads.pop()  # of the frames that came together, the last was delayed least
        self._leads.append((audio_s, lead_s))
        while len(self._leads) > WINDOW_PUSHES and audio_s - self._leads[1][0] >= WINDOW_S:
            self._leads.popleft()

    def _correct(self) -> None:
        if len(self._leads) < WINDOW_PUSHES or self._leads[-1][0] - self._leads[0][0] < WINDOW_S:
            return
        # Delays only ever lower the lead, so the highest one is the best measure of the clock.
        leads = sorted(lead for _, lead in self._leads)
        lead_s, jitter_s = leads[-1], leads[-1] - leads[len(leads) // 2]
        if jitter_s > MAX_STAMP_STEP_S or not self._is_steady():
            return
        # A stamped frame is final only once the next has come.
        latest_s = max(self.wait_s - self.stamped * self._interval_s, MAX_STAMP_STEP_S)
        earliest_s = max(self.wait_s, MAX_STEADY_LEAD_S) if self.stamped else math.inf
        usable = -latest_s <= lead_s <= earliest_s
        if self._usual_lead_s is None:
            self._usual_lead_s, self._usual_since_s = lead_s if usable else 0.0, self._leads[-1][0]
        usual_s = self._usual_lead_s
        large = abs(lead_s - usual_s) > self._frame_s + STEP_S
        if not (usable or large):
            self._shift(usual_s - lead_s)  # drift has used up a short wait
        elif large and (self.by_arrival or not usable):
            self._place_by_arrival(usual_s - lead_s)
        elif large and self._lacks_frames(lead_s + STEP_S, usual_s):
            self._usual_lead_s = min(usual_s, 0)
            self._place_by_arrival(self._usual_lead_s - lead_s)
        else:
            self._follow_drift(lead_s, usual_s)

    def _follow_drift(self, lead_s: float, usual_s: float) -> None:
        """Undo a lead that has crept. If it has jumped, only the delay has changed."""
        now_s, peaks = self._leads[-1][0], self._peaks
        then_s = peaks[-1][0] if peaks else now_s
        before_s = max((lead for _, lead in peaks), default=lead_s)
        peaks.append((now_s, lead_s))
        while now_s - peaks[0][0] > DRIFT_WINDOW_S:
            peaks.popleft()
        peak_s = max(lead for _, lead in peaks)
        most_drift_s = max(STEP_S, 2 * self._frame_s) + MAX_DRIFT * (now_s - then_s)
        if abs(peak_s - usual_s) > most_drift_s and not self._lacks_frames(peak_s, usual_s):
            self._usual_lead_s = usual_s + peak_s - before_s
        elif now_s - self._usual_since_s < DRIFT_WINDOW_S:
            self._usual_lead_s = max(usual_s, peak_s)  # the first frames may all have been delayed
        elif abs(peak_s - usual_s) > self._frame_s:
            self._shift(usual_s - peak_s)

    def _lacks_frames(self, lead_s: float, usual_s: float) -> bool:
        """Numbered frames that fall behind the audio have lost some of their number on the way."""
        return not self.stamped and lead_s < min(usual_s, 0) - self._frame_s

    def _is_steady(self) -> bool:
        """Whether the lead was about the same in both halves of the window."""
        leads, half = [lead for _, lead in self._leads], len(self._leads) // 2
        return abs(max(leads[:half]) - max(leads[half:])) <= self._frame_s

    @property
    def _frame_s(self) -> float:
        """A little over one frame, by which the lead varies even with sound clocks."""
        return 1.1 * max(1 / FPS, self._interval_s)

    def _place_by_arrival(self, change_s: float) -> None:
        """If that leads back to the times that were trusted before, they are trusted again."""
        self.by_arrival = abs(self.shift_s + change_s - self._drift_s) > MAX_STAMP_STEP_S
        self._shift(change_s if self.by_arrival else self._drift_s - self.shift_s)
        self._peaks.clear()

    def _shift(self, change_s: float) -> None:
        if not self.stamped:
            change_s = round(change_s * FPS) / FPS
        self.shift_s += change_s
        self._drift_s = self._drift_s if self.by_arrival else self.shift_s
        self._leads = deque((audio_s, lead_s + change_s) for audio_s, lead_s in self._leads)
        self._peaks = deque((audio_s, lead_s + change_s) for audio_s, lead_s in self._peaks)
