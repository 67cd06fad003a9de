"""Runs of a fraction of a second, for the tests of a run's life."""

import json
from contextlib import contextmanager
from pathlib import Path

import pytest
from helpers import ALWAYS_MASK, TINY_TRAINING
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from avste.training.step import Trainer

SHORT = [
    *(option for option in TINY_TRAINING if not option.startswith("trainer.steps=")),
    ALWAYS_MASK,
    "variety.scenes.seconds=[0.32]",
    "variety.scenes.count=2",
    "variety.speech_share=0",
    "trainer.batch_frames=60",
    "trainer.max_clip_frames=60",
    "trainer.mimi_share=0",
    "trainer.audio_samples=0",
]


def summary(run):
    return json.loads(Path(run, "summary.json").read_text())


def board(folder):
    return EventAccumulator(str(folder), {"audio": 0}).Reload()


def curve(events, tag):
    return {event.step: event.value for event in events.Scalars(tag)}


@contextmanager
def killed_after(steps):
    """The command in the block ends after so many steps, without a chance to save."""
    step, left = Trainer.step, iter(range(steps))

    def counted(*given):
        if next(left, None) is None:
            raise KeyboardInterrupt
        return step(*given)

    with pytest.MonkeyPatch.context() as patch, pytest.raises(SystemExit, match="130"):
        patch.setattr(Trainer, "step", counted)
        yield
