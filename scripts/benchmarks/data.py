"""The data path on one core, over the GRID benchmark's files, with nothing kept in memory."""

import subprocess
import sys
import tempfile
import time
from argparse import Namespace
from dataclasses import replace
from itertools import cycle, islice
from pathlib import Path
from typing import Any

import torch

from avste.cli.settings import settings
from avste.codec.cache import Cache, fill
from avste.codec.mimi import load_mimi
from avste.data.manifest import read_manifest, write_manifest
from avste.rates import SAMPLE_RATE
from avste.runtime import distributed
from avste.runtime.hardware import tune_process
from avste.training.config import TrainConfig
from avste.training.data import TrainingData
from avste.training.enhancer import enhancer_data
from benchmarks import measure

LARGE_MANIFEST_CLIPS = 150_000
TIMED_STEPS = 20


def run(arguments: Namespace) -> dict[str, Any]:
    options = ["experiment=small", "model=paper", "data=grid", f"data.root='{arguments.data}'"]
    options += ["data.memory_mb=0", "data.fixed_mixtures=null", "device=cpu"]
    clips = read_manifest(arguments.data / "grid/train.jsonl")
    with tempfile.TemporaryDirectory() as folder:

        def repeated(count: int) -> str:
            copies = (
                replace(c, id=f"{n}/{c.id}") for n, c in enumerate(islice(cycle(clips), count))
            )
            write_manifest(Path(folder, f"{count}.jsonl"), copies)
            return f"data.train={folder}/{count}.jsonl"

        speed = measure.alone(_speed, options)
        memory = measure.alone(_memory, [*options, repeated(10 * len(clips))])
        start_s = _start([*options, repeated(LARGE_MANIFEST_CLIPS), f"output={folder}/run"])
    return speed | {"mib_along_10x_grid": memory, "seconds_to_first_update_150k_clips": start_s}


def _feed(options: list[str]) -> TrainingData:
    tune_process()
    torch.set_num_threads(1)
    config = settings(TrainConfig, "train", [*options, "output=none"])
    return enhancer_data(config, Cache.of(load_mimi()), distributed.start("cpu"))


def _speed(options: list[str]) -> dict[str, float]:
    feed, mimi = _feed(options), load_mimi()

    def load() -> list[Any]:
        return [
            batch for loaded in islice(feed.training(0), TIMED_STEPS) for batch in loaded.batches
        ]

    batches = load()
    targets = [request for batch in batches for request in batch.clean]
    fill(mimi, targets)
    audio_s = sum(sum(batch.samples) for batch in batches) / SAMPLE_RATE
    cached_s = measure.best_seconds(load, tries=2)
    # The baseline encodes each clean target again whenever it is needed.
    audio = torch.from_numpy(batches[0].noisy[0].audio)[None]
    encode_s = len(targets) * measure.best_seconds(lambda: mimi.encode(audio))
    return {
        "audio_s_per_s_per_core": audio_s / cached_s,
        "without_target_cache": audio_s / (cached_s + encode_s),
        "speedup": (cached_s + encode_s) / cached_s,
    }


def _memory(options: list[str]) -> list[float]:
    """Resident memory after each tenth of an epoch."""
    feed = _feed(options)
    steps = feed.plan.sampler.steps_per_epoch
    marks = [measure.resident_mib() for _ in islice(feed.training(0), steps)]
    return marks[steps // 10 - 1 :: steps // 10]


def _start(options: list[str]) -> float:
    """From the command to its progress bar showing a finished step."""
    start = time.perf_counter()
    command = [sys.executable, "-m", "avste", "train", *options]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        seen = ""
        while process.stderr and ", loss " not in seen and (character := process.stderr.read(1)):
            seen += character
        process.kill()
    if ", loss " not in seen:
        raise OSError(f"training did not start: {seen}")
    return time.perf_counter() - start
