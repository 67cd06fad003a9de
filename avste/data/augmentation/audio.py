"""Augmentations of the speech and of the noise."""

from dataclasses import dataclass
from typing import Annotated

import numpy as np
from pydantic import Field

from avste.data.augmentation.base import Augmentation, Example, register_augmentation
from avste.media.resample import resample
from avste.options.registry import Count, NonNegative, Positive
from avste.rates import SAMPLE_RATE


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
        example.mouths = example.mouths.take(np.pad(shown, (0, frames - len(shown)), "symmetric"))
        example.other_voice = True


@register_augmentation("quiet")
class Quiet(Augmentation):
    """Lowers the whole recording in steps of 6 dB, so that a clip has few targets to cache."""

    @dataclass
    class Options(Augmentation.Options):
        max_halvings: Count = 3

    def apply(self, example: Example, random: np.random.Generator) -> None:
        gain = np.float32(2.0 ** -random.integers(1, self.options.max_halvings, endpoint=True))
        example.speech = example.speech * gain
        example.noise = None if example.noise is None else example.noise * gain


@register_augmentation("mild_noise")
class MildNoise(Augmentation):
    """Raises the SNR above the drawn one."""

    @dataclass
    class Options(Augmentation.Options):
        max_db: NonNegative = 20.0

    def apply(self, example: Example, random: np.random.Generator) -> None:
        if example.noise is not None:
            gain_db = -random.uniform(0, self.options.max_db)
            example.noise = example.noise * np.float32(10 ** (gain_db / 20))


@register_augmentation("noise_burst")
class NoiseBurst(Augmentation):
    """Turns the noise on between two random moments, or off between them."""

    @dataclass
    class Options(Augmentation.Options):
        ramp_ms: Positive = 10.0

    def apply(self, example: Example, random: np.random.Generator) -> None:
        if example.noise is None:
            return
        start, stop = np.sort(random.integers(len(example.noise), size=2))
        time, ramp = np.arange(len(example.noise)), self.options.ramp_ms * SAMPLE_RATE / 1000
        inside = np.clip(np.minimum(time - start, stop - time) / ramp, 0, 1).astype(np.float32)
        example.noise = example.noise * (inside if random.random() < 0.5 else 1 - inside)
