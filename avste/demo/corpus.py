"""Writing the demo's synthetic corpus, in the folders that a user's own would have."""

import itertools
from pathlib import Path

import numpy as np

from avste.demo.phonemes import PHONEMES, SLOTS, Phoneme
from avste.demo.synthesis import band_noise, draw_mouth, speak
from avste.io.atomic import write_text
from avste.media.audio import Audio, write_audio
from avste.media.video import write_mouths
from avste.rates import SAMPLE_RATE
from avste.runtime.seeds import generator

SENTENCES = {"train": 200, "valid": 16, "test": 24}  # no sentence is in two splits
INTERFERERS = {"train": 40, "test": 12}
CLIP_FRAMES = 60
PITCH_HZ = 120


def write_corpus(folder: Path, sentences: dict[str, int] = SENTENCES) -> None:
    """`clips/`, `noise/` and `speech/` under `folder`. The same files every time."""
    random = generator("demo")
    everything = list(itertools.product(*SLOTS))
    unused = (everything[index] for index in random.permutation(len(everything)))
    for split, count in sentences.items():
        for words in itertools.islice(unused, count):
            phonemes, stem = _pronounce(words, random), folder / "clips" / split / "_".join(words)
            write_audio(stem.with_suffix(".wav"), speak(phonemes, PITCH_HZ), SAMPLE_RATE)
            write_mouths(stem.with_suffix(".mp4"), draw_mouth(phonemes, random))
            write_text(stem.with_suffix(".txt"), " ".join(words))
    for split, count in INTERFERERS.items():
        for index in range(min(count, sentences[split])):
            phonemes = _pronounce(next(unused), random)
            voice = speak(phonemes, random.uniform(90, 240), random.uniform(0.9, 1.2))
            write_audio(folder / "speech" / split / f"{index}.wav", voice, SAMPLE_RATE)
            write_audio(folder / "noise" / split / f"{index}.wav", _machine(random), SAMPLE_RATE)


def _pronounce(words: tuple[str, ...], random: np.random.Generator) -> list[Phoneme]:
    silence, phonemes = PHONEMES["_"], []
    for word, slot in zip(words, SLOTS, strict=True):
        phonemes += [silence] * int(random.integers(1, 4))
        phonemes += [PHONEMES[name] for name in slot[word].split()]
    return phonemes + [silence] * max(1, CLIP_FRAMES - sum(p.frames for p in phonemes))


def _machine(random: np.random.Generator) -> Audio:
    """Coloured noise that swells and fades, over a hum."""
    seconds = np.arange(4 * SAMPLE_RATE) / SAMPLE_RATE
    noise = band_noise(random, len(seconds), 2 ** random.uniform(7.5, 12), random.uniform(0.5, 2))
    swell = 1 + random.uniform(0, 0.9) * np.sin(2 * np.pi * random.uniform(0.5, 6) * seconds)
    hum = random.uniform(0, 1) * np.sin(2 * np.pi * random.uniform(60, 900) * seconds)
    return (0.05 * (noise * swell + hum)).astype(np.float32)
