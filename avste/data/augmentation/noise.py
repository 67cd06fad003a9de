"""Augmentations of the noise alone, which leave the target as it is."""

from dataclasses import dataclass

import numpy as np

from avste.data.augmentation.base import Augmentation, Example, register_augmentation
from avste.data.augmentation.recording import WithManifest
from avste.data.augmentation.signals import stretch
from avste.data.mixing import cover, rms
from avste.options.registry import NonNegative, Positive, Share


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
        inside = stretch(len(example.noise), start, stop, self.options.ramp_ms)
        example.noise = example.noise * (inside if random.random() < 0.5 else 1 - inside)


@register_augmentation("second_noise")
class SecondNoise(WithManifest):
    """Adds a clip of `manifest` to the noise, so that talkers and noise come together."""

    @dataclass
    class Options(WithManifest.Options):
        below_db: tuple[float, float] = (0, 15)  # the first noise

    def apply(self, example: Example, random: np.random.Generator) -> None:
        if example.noise is not None:
            second = cover(self.reader, self.draw(random), len(example.noise), random)
            level = rms(example.noise) * 10 ** (-random.uniform(*self.options.below_db) / 20)
            example.noise = example.noise + second * np.float32(level / max(rms(second), 1e-4))


@register_augmentation("clipping")
class Clipping(Augmentation):
    """Clips a noisy mixture. The distortion counts as noise."""

    @dataclass
    class Options(Augmentation.Options):
        fraction: tuple[Share, Share] = (0.25, 0.9)  # of its peak, at which it clips

    def apply(self, example: Example, random: np.random.Generator) -> None:
        if example.noise is not None:
            mixture = example.speech + example.noise
            limit = np.abs(mixture).max() * np.float32(random.uniform(*self.options.fraction))
            example.noise = mixture.clip(-limit, limit) - example.speech
