"""What a run shows of itself. Nothing here waits for the device between two validations."""

import time
from collections import Counter

import psutil
import torch

from avste.rates import TOKEN_S
from avste.runtime.hardware import peak_bytes
from avste.training.step import Sound, Update
from avste.training.text_log import TextLog
from avste.training.trackers import Trackers
from avste.training.validation import Validation

GIB = 2**30
PACE_STEPS = 10  # over which speed is averaged, since workers deliver their batches in bursts
LINE_EVERY_S = 60  # of the text log, which has no progress bar


class Monitor:
    def __init__(self, trackers: Trackers, text: TextLog, device: torch.device) -> None:
        self.trackers, self.text, self.device = trackers, text, device
        self.pace: Counter[str] = Counter()
        self.next_line_at = 0.0
        self.has_references = False

    def step(self, step: int, update: Update, rate: float, waited_s: float, step_s: float) -> None:
        """`step_s` includes `waited_s`, the wait for the batch."""
        averages = update.averages
        values = {"loss": averages.loss, "accuracy": averages.accuracy}
        values |= {f"loss_{name}": value for name, value in averages.terms.items()}
        values |= {"gradient_norm": update.gradient_norm, "learning_rate": rate}
        self.trackers.scalars(step, {f"train/{name}": value for name, value in values.items()})
        sums = {"tokens": update.tokens, "loss": averages.loss, "waited_s": waited_s, "s": step_s}
        self.pace.update(sums | {"steps": 1})
        if step % PACE_STEPS == 0:
            self._show_pace(step)

    def validation(self, step: int, validation: Validation, metrics: list[str]) -> None:
        self._show_pace(step)
        for plain_mimi in (False, True):
            values = {
                f"valid/{metric}" if source is None else f"valid_{metric}/{source}": mean
                for (metric, source, side), mean in validation.means.items()
                if side == plain_mimi
            }
            self.trackers.scalars(step, values, plain_mimi)
        for source in validation.sources:
            self.text.write(f"  {source}: {validation.describe(metrics, source)}")

    def sounds(self, step: int, clips: dict[str, list[Sound]]) -> None:
        """Each clip's sounds get one gain, so that a quiet recording can be heard too."""
        for name, sounds in clips.items():
            gain = 0.7 / sounds[0].audio.abs().max().clamp(min=1e-5).item()
            for place, sound in enumerate(sounds, start=1):
                if sound.changes or not self.has_references:
                    tag = f"audio_{name}/{place}_{sound.name}"
                    self.trackers.audio(step, tag, gain * sound.audio, sound.rate)
        self.has_references = True

    def _show_pace(self, step: int) -> None:
        pace, self.pace = self.pace, Counter()
        if not pace:
            return
        speed, waiting = TOKEN_S * pace["tokens"] / pace["s"], pace["waited_s"] / pace["s"]
        # TensorBoard opens the first groups by name, which should be `train` and `valid`.
        values = {
            "workload/audio_s_per_s": speed,
            "workload/step_s": pace["s"] / pace["steps"],
            "workload/data_wait_share": waiting,
            "workload/host_memory_gib": psutil.Process().memory_info().rss / GIB,
        }
        if self.device.type == "cuda":
            values["workload/gpu_peak_gib"] = peak_bytes(self.device) / GIB
        self.trackers.scalars(step, values)
        if time.monotonic() >= self.next_line_at:
            self.next_line_at = time.monotonic() + LINE_EVERY_S
            self.text.write(
                f"Step {step}: loss {pace['loss'] / pace['steps']:.3f}, {speed:.1f} audio-seconds "
                f"a second, {waiting:.0%} of the time waiting for data"
            )
