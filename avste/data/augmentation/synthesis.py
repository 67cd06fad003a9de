"""Noise and rooms that are drawn at random, and so are far more varied than any recorded set."""

from dataclasses import dataclass

import numpy as np

from avste.data.augmentation.base import Augmentation, Example, register_augmentation
from avste.data.augmentation.recording import OfRecording
from avste.data.augmentation.signals import at_rms, coloured_noise, reverberate, smooth_noise
from avste.data.mixing import rms
from avste.media.audio import Audio
from avste.options.registry import Count, NonNegative, Positive, Share
from avste.rates import SAMPLE_RATE

CONTROL_RATE = 100  # at which the level and the pitch of a noise are drawn


@register_augmentation("synthetic_noise")
class SyntheticNoise(Augmentation):
    """Replaces the noise by one of a random colour, which may swell and fade, or have a pitch."""

    @dataclass
    class Options(Augmentation.Options):
        slope_db_per_octave: tuple[float, float] = (-7, 3)
        max_deviation_db: NonNegative = 8.0  # of each octave from that slope
        steady_share: Share = 0.5
        max_swell_db: NonNegative = 12.0  # the deviation of the others' level
        smooth_s: tuple[Positive, Positive] = (0.01, 0.5)  # the time in which it changes
        tone_share: Share = 0.25
        tone_hz: tuple[Positive, Positive] = (50, 2000)
        max_glide_octaves: NonNegative = 0.1
        harmonics: Count = 6

    def apply(self, example: Example, random: np.random.Generator) -> None:
        if example.noise is None:
            return
        options, samples = self.options, len(example.noise)
        slope = random.uniform(*options.slope_db_per_octave)
        deviation_db = random.uniform(0, options.max_deviation_db)
        noise = at_rms(coloured_noise(samples, slope, deviation_db, random), 1.0)
        if random.random() < options.tone_share:
            noise = noise * np.float32(random.random()) + at_rms(self._tone(samples, random), 1.0)
        if random.random() >= options.steady_share:
            swell_db = random.uniform(0, options.max_swell_db) * self._wander(samples, random)
            noise = noise * np.exp(swell_db * np.float32(np.log(10) / 20))
        example.noise = at_rms(noise, rms(example.noise))

    def _tone(self, samples: int, random: np.random.Generator) -> Audio:
        options = self.options
        hertz = np.exp(random.uniform(*np.log(options.tone_hz)))
        glide = options.max_glide_octaves * random.random() ** 2 * self._wander(samples, random)
        turns = np.cumsum(hertz / SAMPLE_RATE * np.exp2(glide), dtype=np.float64)
        phase = (2 * np.pi * (turns - np.floor(turns))).astype(np.float32)
        orders = range(1, min(options.harmonics, int(SAMPLE_RATE / 2 / hertz)) + 1)
        return np.sum([random.normal() * np.sin(order * phase) for order in orders], axis=0)

    def _wander(self, samples: int, random: np.random.Generator) -> Audio:
        """`[samples]` of a smooth curve with a deviation of 1."""
        step = SAMPLE_RATE // CONTROL_RATE
        points = CONTROL_RATE * np.exp(random.uniform(*np.log(self.options.smooth_s)))
        curve = smooth_noise(samples // step + 2, points, random).astype(np.float32)
        ramps = np.diff(curve)[:, None] * np.linspace(0, 1, step, False, dtype=np.float32)
        return (curve[:-1, None] + ramps).ravel()[:samples]


@register_augmentation("synthetic_room")
class SyntheticRoom(OfRecording):
    """Convolves the speech, and the noise, with a few echoes and a tail of decaying noise."""

    @dataclass
    class Options(Augmentation.Options):
        decay_s: tuple[Positive, Positive] = (0.15, 1.6)  # to -60 dB
        tail_db: tuple[float, float] = (-22, 2)  # its energy against the direct sound's
        slope_db_per_octave: tuple[float, float] = (-4, 0)
        deviation_db: NonNegative = 3.0
        max_echoes: Count = 4
        echo_ms: tuple[Positive, Positive] = (2, 80)
        echo_db: tuple[float, float] = (-26, -8)

    def apply(self, example: Example, random: np.random.Generator) -> None:
        decay_s = np.exp(random.uniform(*np.log(self.options.decay_s)))
        example.speech = reverberate(example.speech, self._response(decay_s, random))
        if example.noise is not None:
            example.noise = reverberate(example.noise, self._response(decay_s, random))

    def _response(self, decay_s: float, random: np.random.Generator) -> Audio:
        options, samples = self.options, round(decay_s * SAMPLE_RATE)
        slope = random.uniform(*options.slope_db_per_octave)
        tail = coloured_noise(samples, slope, options.deviation_db, random)
        tail *= np.geomspace(1, 1e-3, samples, dtype=np.float32)
        echoes = int(random.integers(options.max_echoes, endpoint=True))
        (first_ms, last_ms), (least_db, most_db) = options.echo_ms, options.echo_db
        delays_ms = random.uniform(first_ms, last_ms, echoes + 1)
        delays = (delays_ms * SAMPLE_RATE / 1000).astype(int).clip(1, samples - 1)
        tail[: delays.min() // 2] = 0
        response = at_rms(tail, 10 ** (random.uniform(*options.tail_db) / 20) / samples**0.5)
        response[delays[:echoes]] += 10 ** (random.uniform(least_db, most_db, echoes) / 20)
        response[0] = 1
        return response
