"""Training steps, tuned and plain. Weights and clips are random, with the real shapes."""

from argparse import Namespace
from functools import partial
from typing import Any

import numpy as np
import torch
from torch.utils.flop_counter import FlopCounterMode

from avste.cli.settings import settings
from avste.codec.cache import Request
from avste.codec.mimi import load_mimi
from avste.data.sampling import Sampler
from avste.model.network import Network
from avste.rates import (
    CODEBOOKS,
    FPS,
    MIMI_SAMPLE_RATE,
    SAMPLES_PER_FRAME,
    VIEW_PIXELS,
    VOCABULARY,
    count_tokens,
)
from avste.runtime import distributed
from avste.runtime.hardware import fastest_precision, pick_device, tune_process
from avste.training.batch import Batch
from avste.training.config import TrainConfig
from avste.training.losses import Loss
from avste.training.objective import EnhancerTrainer
from benchmarks import measure
from benchmarks.baseline import BaselineTrainer, baseline_network

WARMUP_STEPS = 2


def run(arguments: Namespace) -> dict[str, Any]:
    device = pick_device(arguments.device)
    on_cpu, reduced = device.type == "cpu", fastest_precision(device)
    frames, steps = (
        arguments.frames or (400 if on_cpu else 4000),
        arguments.steps or (4 if on_cpu else 20),
    )
    # Without layer-drop, every variant does the same arithmetic.
    shared = ["model=paper", "model.layerdrop=0", f"trainer.batch_frames={frames}"]
    shared += [f"device={device.type}", "output=none", *arguments.overrides]
    variants = {
        "tuned": [],
        "baseline": [f"trainer.precision={'fp32' if on_cpu else 'fp16'}"],
        "baseline_same_precision": [f"trainer.precision={reduced}"],
    }
    timed = {
        name: measure.alone(_time, [*shared, *own], steps, name == "tuned")
        for name, own in variants.items()
    }
    tuned, baseline, same = (figures["audio_s_per_s"] for figures in timed.values())
    about = {"machine": measure.machine(device), "batch_frames": frames, "steps": steps}
    return about | timed | {"speedup_same_precision": tuned / same, "speedup": tuned / baseline}


def _time(overrides: list[str], steps: int, tuned: bool) -> dict[str, Any]:
    config = settings(TrainConfig, "train", overrides)
    if tuned:
        tune_process()
    accelerator = distributed.start(config.device)
    device, mimi = accelerator.device, load_mimi(accelerator.device)
    batches = _batches(config, WARMUP_STEPS + steps)
    network = (Network if tuned else baseline_network)(config.model).to(device)
    with torch.no_grad(), FlopCounterMode(display=False) as counter:
        inputs, _ = batches[0].prepare(mimi, config.model.logits)
        before = counter.get_total_flops()
        network(inputs)
    # The backward pass costs twice the forward one. Mimi's arithmetic is left out of the share.
    gflop_per_frame = 3 * (counter.get_total_flops() - before) / 1e9 / int(batches[0].present.sum())

    loss = Loss(config.loss, config.model)
    trainer = (EnhancerTrainer if tuned else BaselineTrainer)(
        network, loss, mimi, config.trainer, accelerator
    )
    trainer.compile(lambda: [batches[:1]])
    times = [measure.seconds(partial(trainer.step, [batch], 1e-5), device) for batch in batches]
    frames_per_s = sum(int(b.present.sum()) for b in batches[WARMUP_STEPS:]) / sum(
        times[WARMUP_STEPS:]
    )
    peak_gib, matrix_gflops = measure.peak_gib(device), measure.matrix_gflops(device, trainer.dtype)
    return {
        "precision": str(trainer.dtype).removeprefix("torch."),
        "audio_s_per_s": frames_per_s / FPS,
        "peak_gib": peak_gib,
        "gflop_per_audio_s": gflop_per_frame * FPS,
        "matrix_gflops": matrix_gflops,
        "share_of_matrix_rate": gflop_per_frame * frames_per_s / matrix_gflops,
    }


def _batches(config: TrainConfig, count: int) -> list[Batch]:
    """Length-sorted, from a corpus of clips of 1 to 20 s with a median of 5 s."""
    random, budget = np.random.default_rng(0), config.trainer.batch_frames
    lengths = np.clip(random.lognormal(np.log(125), 0.7, 5000), 25, min(500, budget)).astype(int)
    batches = []
    for _, indices in Sampler(lengths.tolist(), budget, seed=0).steps(0, count):
        frames = torch.from_numpy(lengths[indices])
        samples, longest = (frames * SAMPLES_PER_FRAME).tolist(), int(frames.max())
        noisy, clean = [], []
        for length, size in zip(frames.tolist(), samples, strict=True):
            audio = random.normal(0, 0.1, length * MIMI_SAMPLE_RATE // FPS).astype(np.float32)
            noisy.append(Request(config.model.mimi_fields, audio=audio))
            codes = random.integers(VOCABULARY, size=(CODEBOOKS, count_tokens(size)))
            clean.append(Request(("codes",), found={"codes": codes}))  # as from the cache
        shape = (len(indices), longest, VIEW_PIXELS, VIEW_PIXELS)
        batches.append(
            Batch(
                ids=list(map(str, indices)),
                samples=samples,
                flags=torch.tensor([[False], [True], [True]]).expand(-1, len(indices)),
                audio=0.1 * torch.randn(len(indices), max(samples)),
                mouth=torch.randint(256, shape, dtype=torch.uint8),
                present=torch.arange(longest) < frames[:, None],
                noisy=noisy,
                clean=clean,
            )
        )
    return batches
