"""Live video stays on the audio's clock, whatever the camera's clock does.

No model runs here. Each frame shows the moment at which it was taken, and the tests read that off
the frames that the model would have been given.
"""

import logging
import math
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from helpers import FRACTIONS
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from avste.errors import InputError
from avste.live.camera import CameraStream
from avste.live.engine import Enhanced
from avste.live.streams import Stream, StreamBatch

RATE = 16000
NOT_YET = np.zeros((0, 96, 96), np.uint8)
DRAWN = settings(suppress_health_check=[HealthCheck.function_scoped_fixture])


class Recorder:
    """Stands in for the engine, and keeps the time that each slot's frame shows."""

    network, mimi = SimpleNamespace(future_frames=0), SimpleNamespace(device=torch.device("cpu"))

    def __init__(self):
        self.shown_s = []

    def check_length(self, seconds):
        pass

    def run(self, pieces, state):
        frames, present = pieces[0].mouths
        times_s = frames[:, 0, :8].copy().view(np.float64)[:, 0]
        self.shown_s += np.where(present, times_s, np.nan).tolist()
        return [Enhanced.join([], torch.device("cpu"))] * len(pieces)

    @property
    def errors_s(self):
        """For each slot, how far its frame is out of step; infinite without a frame."""
        errors = np.abs(np.array(self.shown_s) - np.arange(len(self.shown_s)) / 25)
        return np.nan_to_num(errors, nan=np.inf)

    def lost_s(self, tolerance_s=0.12):
        return (self.errors_s > tolerance_s).sum() / 25


@pytest.fixture(autouse=True)
def warnings(monkeypatch):
    """The product's warnings. The camera's pictures pass as mouths, to save the face search."""
    said, handler = [], logging.Handler()
    handler.emit = lambda record: said.append(record.getMessage())
    monkeypatch.setattr(logging.getLogger("avste.live.video_queue"), "handlers", [handler])
    monkeypatch.setattr("avste.live.camera.FaceTracker", lambda model: None)
    cropper = SimpleNamespace(push=lambda image: [image])
    monkeypatch.setattr("avste.live.camera.MouthCropper", lambda tracker: cropper)
    return said


def picture(time_s):
    image = np.zeros((96, 96), np.uint8)
    image[0, :8] = np.array([time_s], np.float64).view(np.uint8)
    return image


def call(seconds, stamp=None, fps=25, piece_s=0.04, delay=lambda t: 0, lost=(0, 0), wait_ms=400):
    """Audio and frames in the order of their arrival. Without `stamp`, frames are only numbered."""
    recorder = Recorder()
    stream = Stream(StreamBatch(recorder), RATE, wait_ms)
    camera = CameraStream(stream, RATE, None) if stamp else None
    taken_s = [t for t in np.arange(0, seconds, 1 / fps) if not lost[0] <= t < lost[1]]
    arrivals_s = np.maximum.accumulate([t + delay(t) for t in taken_s])
    audio, sent = np.zeros(round(piece_s * RATE), np.float32), 0
    recorder.most_waiting = 0
    for now_s in np.arange(1, seconds / piece_s) * piece_s:
        due = taken_s[sent : np.searchsorted(arrivals_s, now_s - 1e-9)]
        sent += len(due)
        if camera:
            for time_s in due:
                camera.push_frame(picture(time_s), stamp(time_s))
            camera.push_audio(audio)
        else:
            stream.push(audio, np.array([picture(t) for t in due]) if due else NOT_YET)
        recorder.most_waiting = max(recorder.most_waiting, len(stream._video._frames))
    recorder.status = (camera or stream).video_status
    return recorder


@pytest.mark.parametrize(("speed", "seconds"), [(0.999, 420), (0.98, 30), (1.001, 120), (1.02, 30)])
def test_a_camera_clock_that_drifts_stays_in_step(speed, seconds, warnings):
    seen = call(seconds, lambda t: speed * t, piece_s=0.08)
    assert seen.lost_s(tolerance_s=0.085) == 0
    assert seen.most_waiting <= 8
    assert seen.status.in_use
    assert seen.status.shift_s == pytest.approx((1 - speed) * seconds, abs=0.08)
    assert not warnings


@pytest.mark.parametrize("fps", [24.5, 25.5])
def test_numbered_frames_that_drift_stay_in_step(fps):
    seen = call(40, fps=fps)
    assert seen.errors_s[np.isfinite(seen.errors_s)].max() < 0.12
    assert seen.lost_s() <= 1  # a slow camera leaves a slot empty now and then
    assert seen.most_waiting <= 8


@pytest.mark.parametrize(
    "stamp",
    [
        lambda t: t + 60 * (abs(t - 3) < 0.01),
        lambda t: t + 60 * (abs(t - 0.2) < 0.01),
        lambda t: t + 1.5 * (abs(t - 0.2) < 0.01),
        lambda t: t - 60 * (abs(t - 3) < 0.01),
        lambda t: t - 0.3 * (t > 3),
        lambda t: t % 4,
        lambda t: t + 987_654.3,
        lambda t: t - 0.5,
        lambda t: t + 1.5,
    ],
    ids=["wild", "early", "mild", "wild back", "step", "restart", "boot", "behind", "ahead"],
)
def test_a_faulty_stamp_costs_under_a_second(stamp, warnings):
    seen = call(8, stamp)
    assert seen.lost_s() <= 1
    assert seen.errors_s[-50:].max() < 0.05
    assert len(warnings) == 1
    assert "placed by its arrival" in warnings[0]


@DRAWN
@given(
    speed=FRACTIONS.map(lambda x: 0.98 + 0.04 * x),
    origin_s=st.sampled_from([0, 0, -1.3, -1e4, 5, 1.8e9]),
    jump_s=st.sampled_from([0, -3600, -2, -0.4, 0.4, 2, 60]),
    jump_lasts_s=st.sampled_from([0.01, 0.3, 99]),
    burst_s=FRACTIONS.map(lambda x: 2 * x),
    fps=st.sampled_from([15, 24, 29.97, 60]),
    piece_s=st.sampled_from([0.01, 0.02, 0.064, 0.08]),
)
def test_any_clock_costs_at_most_a_second_for_each_fault(
    speed, origin_s, jump_s, jump_lasts_s, burst_s, fps, piece_s
):
    def stamp(t):
        return origin_s + speed * t + jump_s * (3 <= t < 3 + max(jump_lasts_s, 1 / fps))

    seen = call(11, stamp, fps, piece_s, lost=(6, 6 + burst_s))
    # Without a known origin, a time is only as exact as a frame and a piece of audio are short.
    out_of_step = np.flatnonzero(seen.errors_s > 0.1 + 1 / fps + piece_s) / 25
    assert all(t < 1 or 3 <= t < 4.3 or 5.7 <= t < 7 + burst_s for t in out_of_step)
    assert seen.status.in_use
    assert seen.most_waiting <= 30


@DRAWN
@given(
    delay_s=FRACTIONS.map(lambda x: 0.15 * x),
    jitter_s=FRACTIONS.map(lambda x: 0.15 * x),
    stamped=st.booleans(),
    piece_s=st.sampled_from([0.01, 0.064, 0.08]),
)
def test_delay_and_jitter_hardly_move_the_frames_of_a_sound_clock(
    delay_s, jitter_s, stamped, piece_s
):
    random, stamp = np.random.default_rng(0), (lambda t: t) if stamped else None
    seen = call(8, stamp, piece_s=piece_s, delay=lambda t: delay_s + random.uniform(0, jitter_s))
    # Two seconds of long delays in a row look like drift, which only strong jitter gives.
    assert seen.lost_s(tolerance_s=1e-6) == 0 if jitter_s <= 0.04 else seen.lost_s() <= 0.2


@pytest.mark.parametrize("delay_s", [0.135, 0.25])
def test_stamps_are_believed_when_only_their_delay_changes(delay_s, warnings):
    seen = call(9, lambda t: t, piece_s=0.02, delay=lambda t: delay_s * (3 < t < 7))
    assert seen.errors_s.max() < 1e-6
    assert not warnings


def test_a_small_delay_that_passes_for_drift_is_undone_when_it_ends():
    seen = call(9, lambda t: t, piece_s=0.02, delay=lambda t: 0.08 * (3 < t < 7))
    assert seen.errors_s.max() < 0.085
    assert seen.errors_s[-25:].max() < 1e-6


@pytest.mark.parametrize("speed", [0.98, 1.02])
def test_drift_is_followed_through_jitter(speed):
    random = np.random.default_rng(0)
    seen = call(30, lambda t: speed * t, delay=lambda t: random.uniform(0, 0.15))
    assert seen.lost_s(tolerance_s=0.125) == 0


@pytest.mark.parametrize("burst_s", [0.2, 0.48, 3])
def test_numbered_frames_recover_from_a_burst_of_lost_ones(burst_s, warnings):
    seen = call(9, lost=(1.99, 1.99 + burst_s))
    assert seen.lost_s(tolerance_s=0.01) <= burst_s + 1
    assert seen.errors_s[-50:].max() < 1e-6
    assert seen.status.shift_s == pytest.approx(burst_s)
    assert len(warnings) == 1


def test_frames_that_were_only_held_up_return_to_their_own_slots():
    seen = call(9, delay=lambda t: 0.3 * (2 < t < 4))
    assert seen.errors_s[-75:].max() < 1e-6
    assert seen.status.shift_s == 0


def test_an_endless_wait_moves_no_frame():
    seen = call(5, lambda t: 0.98 * t, wait_ms=math.inf)
    assert seen.status.shift_s == 0
    assert seen.status.lead_s == pytest.approx(-0.1, abs=0.03)


@pytest.mark.parametrize("stamp", [None, lambda t: t])
def test_a_camera_that_stops_is_reported_once(stamp, warnings):
    assert not call(6, stamp, lost=(2, 9)).status.in_use
    assert warnings == ["video is not in use, since no mouth has come in time for a second."]


def test_audio_alone_gets_no_warning(warnings):
    stream = Stream(StreamBatch(Recorder()), RATE, 400)
    for _ in range(30):
        stream.push(np.zeros(1600))
    assert (stream.video_status.in_use, warnings) == (False, [])


def test_video_without_audio_does_not_pile_up(monkeypatch):
    monkeypatch.setattr("avste.live.video_queue.MAX_WAITING_S", 2)
    stream, second = Stream(StreamBatch(Recorder()), RATE, 400), np.zeros((25, 96, 96), np.uint8)
    with pytest.raises(InputError, match="ahead; push its audio"):
        for _ in range(4):
            stream.push(np.zeros(0), second)


@pytest.mark.parametrize("piece", [(np.full(9, np.nan), None), (np.zeros(9), np.zeros(3)), None])
def test_a_bad_piece_in_a_batch_names_its_stream_and_changes_nothing(piece):
    batch = StreamBatch(Recorder())
    for name in ("ann", "bob"):
        batch.join(name, RATE)
    with pytest.raises(InputError, match=r"^stream 'bob': "):
        batch.push({"ann": (np.zeros(640), picture(0)[None]), "bob": piece})
    assert not batch.video_status("ann").in_use
