"""One long stream: the same minutes of noisy GRID validation clips, over and over."""

from argparse import Namespace
from typing import Any

import numpy as np
import torch

import avste
from avste.cli.settings import settings
from avste.data.mixing import Condition, Mixer
from avste.data.reader import Reader
from avste.evaluation.config import EvalConfig
from avste.media.resample import resample
from avste.rates import FRAMES_PER_TOKEN, MIMI_SAMPLE_RATE, SAMPLE_RATE, SAMPLES_PER_TOKEN, TOKEN_MS
from benchmarks import measure

TIMED_STEPS = 100  # of each lap go in 80 ms at a time; the rest in longer pieces, to save time
PIECE_STEPS = 50


def run(arguments: Namespace) -> dict[str, Any]:
    options = ["data=grid", f"data.root='{arguments.data}'", "checkpoint=none", "output=none"]
    config, reader = settings(EvalConfig, "eval", options), Reader()
    mixer, parts = Mixer(config.noise, "valid", reader), []
    mixer.open()
    for clip in reader.manifest(config.data.manifest("valid")):
        mixture = mixer.mix(clip, condition=Condition("talkers", 0.0))
        samples = len(mixture.audio) // SAMPLES_PER_TOKEN * SAMPLES_PER_TOKEN
        parts.append(
            (mixture.audio[:samples], mixture.target[:samples], reader.mouths(clip, samples).frames)
        )
    audio, clean, mouth = map(np.concatenate, zip(*parts, strict=True))

    enhancer = avste.load(arguments.checkpoint)
    # Mimi's tokens depend on their past, so the target is the clean stream's, on its second lap.
    twice = resample(np.tile(clean, 2), SAMPLE_RATE, MIMI_SAMPLE_RATE)
    target = enhancer.mimi.encode(torch.from_numpy(twice)[None]).codes[0, 0].chunk(2)[1]
    stream, steps = enhancer.stream(SAMPLE_RATE), len(target)
    tokens: list[int] = []

    def push(start: int, stop: int) -> float:
        sound = audio[start * SAMPLES_PER_TOKEN : stop * SAMPLES_PER_TOKEN]
        picture = mouth[start * FRAMES_PER_TOKEN : stop * FRAMES_PER_TOKEN]
        return measure.seconds(lambda: tokens.extend(stream.push(sound, picture)[0].tolist()))

    laps = []
    for _ in range(max(2, round(arguments.minutes * 60_000 / TOKEN_MS / steps))):
        times = [push(step, step + 1) for step in range(TIMED_STEPS)]
        for step in range(TIMED_STEPS, steps, PIECE_STEPS):
            push(step, step + PIECE_STEPS)
        laps.append(
            {"median_step_ms": 1000 * float(np.median(times)), "mib": measure.resident_mib()}
        )
    right = torch.tensor(tokens + stream.flush()[0].tolist()).view(len(laps), steps) == target
    for lap, accuracy in zip(laps, right.float().mean(1).tolist(), strict=True):
        lap["accuracy"] = 100 * accuracy
    figures = {
        "first": laps[0],
        "second": laps[1],
        "middle": laps[len(laps) // 2],
        "last": laps[-1],
    }
    speedup = TOKEN_MS / laps[-1]["median_step_ms"]  # over real time
    return {"minutes": len(laps) * steps * TOKEN_MS / 60_000, "laps": figures, "speedup": speedup}
