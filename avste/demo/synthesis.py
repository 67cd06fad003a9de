"""A formant synthesiser, and a drawn mouth that follows the same phonemes."""

from collections.abc import Sequence
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from avste.demo.phonemes import Phoneme
from avste.media.audio import Audio
from avste.media.video import Mouths
from avste.rates import MOUTH_PIXELS, SAMPLE_RATE, SAMPLES_PER_FRAME

STEPS_PER_FRAME = 8  # the synthesiser's settings change every 5 ms
STEP = SAMPLES_PER_FRAME // STEPS_PER_FRAME
GLIDE_STEPS = 7
HIGHEST_HARMONIC_HZ = 4000


def speak(phonemes: Sequence[Phoneme], pitch_hz: float, formant_scale: float = 1.0) -> Audio:
    voicing = _track(phonemes, "voicing")[:, 0]
    formants = _track(phonemes, "formants_hz") * formant_scale
    samples = np.arange(len(voicing) * STEP)
    pitch = pitch_hz * (0.85 + 0.25 * voicing)  # vowels carry the stress

    def per_sample(values: NDArray[Any]) -> NDArray[Any]:
        return np.interp(samples / STEP, np.arange(len(values)), values)

    phase = 2 * np.pi * np.cumsum(per_sample(pitch)) / SAMPLE_RATE
    audio = np.zeros(len(samples))
    for harmonic in range(1, int(HIGHEST_HARMONIC_HZ / pitch_hz)):
        ratios = harmonic * pitch[:, None] / formants
        response = np.prod(1 / np.hypot(1 - ratios**2, ratios * 120 / formants), axis=1)
        audio += per_sample(voicing * response / harmonic) * np.sin(harmonic * phase)
    audio *= 0.25 / np.abs(audio).max()

    start = 0
    for phoneme in phonemes:
        length = phoneme.frames * SAMPLES_PER_FRAME
        if phoneme.hiss:
            hiss = band_noise(np.random.default_rng(0), length, phoneme.hiss_hz, octaves=0.3)
            audio[start : start + length] += 0.1 * phoneme.hiss * hiss * np.hanning(length) ** 0.5
        start += length
    return audio.astype(np.float32)


def band_noise(
    random: np.random.Generator, samples: int, centre_hz: float, octaves: float
) -> Audio:
    """Noise with an RMS of 1, around one frequency."""
    hertz = np.fft.rfftfreq(samples, 1 / SAMPLE_RATE) + 1
    shape = np.exp(-0.5 * (np.log2(hertz / centre_hz) / octaves) ** 2)
    noise = np.fft.irfft(np.fft.rfft(random.standard_normal(samples)) * shape, samples)
    return (noise / noise.std()).astype(np.float32)


def draw_mouth(phonemes: Sequence[Phoneme], random: np.random.Generator) -> Mouths:
    shapes = np.hstack([_track(phonemes, name) for name in ("opening", "spread", "teeth")])
    x, y = MOUTH_PIXELS // 2 + random.integers(-3, 4, size=2)
    skin, frames = int(random.integers(130, 170)), []
    for opening, spread, teeth in shapes[STEPS_PER_FRAME // 2 :: STEPS_PER_FRAME]:
        image = np.full((MOUTH_PIXELS, MOUTH_PIXELS), skin, np.uint8)
        half_width, half_height = round(12 + 18 * spread), round(20 * opening)
        for grey, axes in (
            (90, (half_width + 6, half_height + 7)),  # lips
            (25, (half_width, half_height)),  # the opening
            (round(25 + 210 * teeth), (half_width * 3 // 4, min(4, half_height))),
        ):
            cv2.ellipse(image, (int(x), int(y)), axes, 0, 0, 360, (grey,), -1, cv2.LINE_AA)
        frames.append(image)
    return Mouths.collect(list(frames))


def _track(phonemes: Sequence[Phoneme], name: str) -> NDArray[np.float64]:
    """`[steps, values]` of one property, gliding from each phoneme into the next."""
    values = np.array([np.atleast_1d(getattr(phoneme, name)) for phoneme in phonemes], float)
    steps = np.repeat(values, [phoneme.frames * STEPS_PER_FRAME for phoneme in phonemes], axis=0)
    return np.asarray(cv2.blur(steps, (1, GLIDE_STEPS)), np.float64)
