"""Real training steps against the clock."""

import itertools
import time
from contextlib import closing
from typing import NamedTuple

import torch

from avste.errors import UnusableClip
from avste.rates import TOKEN_S
from avste.training.data import TrainingData
from avste.training.schedule import learning_rate
from avste.training.step import Trainer

# Each part ends after so many steps or seconds, whichever comes first. The warm-up is for cuDNN's
# plans, and uses up the batches that the workers have made in advance.
WARM_UP, TIMED = (40, 25.0), (200, 30.0)


class Timing(NamedTuple):
    steps: int
    seconds: float
    loading_s: float  # of those seconds, spent waiting for a batch
    audio_s: float  # in this process
    skipped: dict[str, UnusableClip]


def time_steps(trainer: Trainer, data: TrainingData) -> Timing:
    """The run's own first steps, for which it may go on beyond its end."""
    total, skipped = data.plan.total_steps, dict[str, UnusableClip]()
    data.plan.total_steps = WARM_UP[0] + TIMED[0]
    with closing(data.training(0)) as steps:
        numbered = enumerate(steps)
        for most_steps, most_s in (WARM_UP, TIMED):
            start, loading_s, tokens = _now(trainer), 0.0, 0
            for count in itertools.count(1):
                asked = time.perf_counter()
                step, loaded = next(numbered)
                loading_s += time.perf_counter() - asked
                over = count >= most_steps or time.perf_counter() - start > most_s
                rate = learning_rate(trainer.config, min(step, total - 1), total)
                (stop,) = trainer.step(loaded.batches, rate, [over]).flags
                tokens += sum(batch.tokens for batch in loaded.batches)
                skipped |= loaded.skipped
                if stop:
                    break
            seconds = _now(trainer) - start
            if trainer.device.type == "cpu" and seconds / count > TIMED[1]:
                break  # beside a step this slow, warming up makes no difference
    trainer.writer.wait()
    data.plan.total_steps = total
    return Timing(count, seconds, loading_s, tokens * TOKEN_S, skipped)


def _now(trainer: Trainer) -> float:
    if trainer.device.type == "cuda":
        torch.cuda.synchronize(trainer.device)
    return time.perf_counter()
