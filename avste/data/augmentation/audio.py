"""Augmentations of the speech that change its timing, its speed or its level."""

from dataclasses import dataclass
from typing import Annotated

import numpy as np
from pydantic import Field

from avste.data.augmentation.base import Augmentation, Example, register_augmentation
from avste.media.resample import resample
from avste.options.registry import Count, Positive
from avste.rates import SAMPLE_RATE, SAMPLES_PER_FRAME


@register_augmentation("speed")
class Speed(Augmentation):
    """Plays a clip with video faster or slower, which makes it another voice."""

    @dataclass
    class Options(Augmentation.Options):
        factors: Annotated[tuple[Positive, ...], Field(min_length=1)] = (0.8, 0.9, 1.12, 1.25, 1.4)

    def apply(self, example: Example, random: np.random.Generator) -> None:
        if example.clip.video is None:
            return
        factor = float(random.choice(self.options.factors))
        samples, frames = len(example.speech), len(example.mouths.frames)
        # Both are cut to the clip's length, or mirrored at their end to fill it.
        speech = resample(example.speech, round(SAMPLE_RATE * factor), SAMPLE_RATE)[:samples]
        example.speech = np.pad(speech, (0, samples - len(speech)), mode="symmetric")
        shown = np.arange(0, frames, factor).astype(int)[:frames].clip(max=frames - 1)
        example.take_frames(np.pad(shown, (0, frames - len(shown)), "symmetric"))
        example.other_voice = True


@register_augmentation("time_shift")
class TimeShift(Augmentation):
    """Moves the speech against the tokens' boundaries, which changes many of its tokens.

    A small corpus then has too many targets to learn by heart. Video follows to the nearest frame.
    """

    @dataclass
    class Options(Augmentation.Options):
        max_ms: Positive = 40.0  # either way; half a token covers every alignment

    in_validation = False
    new_targets = True

    def apply(self, example: Example, random: np.random.Generator) -> None:
        most = round(self.options.max_ms * SAMPLE_RATE / 1000)
        delay = int(random.integers(-most, most, endpoint=True))
        padded = np.pad(example.speech, most, "symmetric")
        example.speech = padded[most - delay :][: len(example.speech)]
        frames = len(example.cue)
        index = (np.arange(frames) - round(delay / SAMPLES_PER_FRAME)).clip(0, frames - 1)
        example.take_frames(index)
        example.paused = example.paused[index]


@register_augmentation("quiet")
class Quiet(Augmentation):
    """Lowers the whole recording in steps of 6 dB, so that a clip has few targets to cache."""

    @dataclass
    class Options(Augmentation.Options):
        max_halvings: Count = 3

    def apply(self, example: Example, random: np.random.Generator) -> None:
        gain = np.float32(2.0 ** -random.integers(1, self.options.max_halvings, endpoint=True))
        example.speech = example.speech * gain
        example.utterance_rms *= float(gain)
        example.noise = None if example.noise is None else example.noise * gain
