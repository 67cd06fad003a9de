"""Generated sounds to mix in, so that the page needs no recordings."""

import functools
import io
from collections.abc import Callable

import numpy as np
import soundfile

from avste.demo.phonemes import PHONEMES, SLOTS
from avste.demo.synthesis import band_noise, speak
from avste.media.audio import Audio
from avste.rates import SAMPLE_RATE
from avste.runtime.seeds import generator

SECONDS = 8  # after which a sound repeats
SAMPLES = SECONDS * SAMPLE_RATE
TIME_S = np.arange(SAMPLES) / SAMPLE_RATE


def _fan(random: np.random.Generator) -> Audio:
    hum = sum(np.sin(2 * np.pi * 100 * n * TIME_S) / n for n in range(1, 6))
    return (band_noise(random, SAMPLES, 300, octaves=1.6) + 0.3 * hum).astype(np.float32)


def _rain(random: np.random.Generator) -> Audio:
    impacts = random.exponential(size=SAMPLES) * (random.random(SAMPLES) < 60 / SAMPLE_RATE)
    decay = np.exp(-np.arange(400) / 60)
    drops = np.convolve(impacts, decay, "same") * band_noise(random, SAMPLES, 2500, octaves=0.8)
    return (band_noise(random, SAMPLES, 1500, octaves=1.5) + 2 * drops).astype(np.float32)


def _voice(random: np.random.Generator) -> Audio:
    sentences: list[Audio] = []
    while sum(map(len, sentences)) < SAMPLES:
        words = " _ ".join(random.choice(list(slot.values())) for slot in SLOTS)
        phonemes = [PHONEMES[name] for name in f"_ {words} _ _".split()]
        sentences.append(speak(phonemes, random.uniform(170, 210), formant_scale=1.1))
    return np.concatenate(sentences)


SOUNDS: dict[str, Callable[[np.random.Generator], Audio]] = {
    "fan": _fan,
    "rain": _rain,
    "voice": _voice,
}


def generate(name: str) -> Audio:
    """At 16 kHz, and the same every time."""
    audio = SOUNDS[name](generator("sound", name))
    return 0.9 * audio / np.abs(audio).max()


@functools.cache
def wav(name: str) -> bytes:
    file = io.BytesIO()
    soundfile.write(file, generate(name), SAMPLE_RATE, format="WAV")
    return file.getvalue()
