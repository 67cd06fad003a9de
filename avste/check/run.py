"""The whole check. It writes nothing outside a temporary folder."""

import logging
import math
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import torch
from accelerate import Accelerator

from avste.check import corpus, machine
from avste.check.machine import GIB
from avste.check.parity import compare_with_cpu
from avste.check.steps import time_steps
from avste.codec.cache import Cache
from avste.data.loading import LoadRequest, free_shared_memory_bytes
from avste.errors import InputError
from avste.io.entries import cache_folder, limit_bytes, used_bytes
from avste.runtime import distributed
from avste.runtime.hardware import peak_bytes
from avste.training.batch import Batch
from avste.training.config import TrainConfig
from avste.training.data import TrainingData
from avste.training.enhancer import build, enhancer_run, start_from_init
from avste.training.memory import fit_micro_batch, micro_batches
from avste.training.objective import EnhancerTrainer
from avste.training.trackers import check_trackers

log = logging.getLogger(__name__)

VERSION = 1
SAMPLE_FRAMES = 50  # about the length of the clip that the CPU computes too
SAMPLE_TRIES = 20
MAX_LOADING_SHARE = 0.1  # of the steps' time, for loading to count as keeping up


@dataclass
class Report:
    figures: dict[str, Any] = field(default_factory=dict)
    problems: list[str] = field(default_factory=list)  # each would end the run, or spoil it
    notes: list[str] = field(default_factory=list)

    @contextmanager
    def collecting(self) -> Iterator[None]:
        """An error in the block becomes a problem, so that one check finds them all."""
        try:
            yield
        except InputError as error:
            self.problems.append(" ".join(str(error).splitlines()))

    def as_json(self) -> dict[str, Any]:
        verdict = {"fit": not self.problems, "problems": self.problems, "notes": self.notes}
        return {"version": VERSION} | verdict | self.figures


def check(config: TrainConfig, names_corpus: bool = False) -> Report:
    """With `names_corpus`, a training manifest that does not exist is a problem."""
    run, report = enhancer_run(config), Report()
    config = run.config
    accelerator = distributed.start(config.device, distributed.STEP_TIMEOUT)
    report.figures["machine"] = machine.describe(accelerator.device)
    report.figures["processes"] = accelerator.num_processes
    with report.collecting():
        run.finished()  # it refuses a folder that holds anything else
    with report.collecting():
        check_trackers(config)
    has_corpus = _check_corpora(config, names_corpus, report)
    with tempfile.TemporaryDirectory() as folder, report.collecting():
        if not has_corpus:
            corpus.use_random(config, Path(folder))
        torch.manual_seed(config.seed)
        data, trainer = build(config, accelerator, resumes=True, cache=Cache(Path(folder, "cache")))
        if config.init:
            with report.collecting():
                new = start_from_init(trainer.network, config)
                report.figures["init"] = {"checkpoint": config.init, "new_tensors": len(new)}
        scale = 1.0 if has_corpus else _scale_to_assumed(config)
        _check_room(config, trainer, data, scale, report)
        _check_steps(config, trainer, data, scale, accelerator, report)
    return report


def _check_corpora(config: TrainConfig, names_corpus: bool, report: Report) -> bool:
    """Whether the steps can use them."""
    described: dict[str, Any] = {}
    report.figures["corpora"] = described
    given = names_corpus or Path(config.data.manifest("train")).exists()
    manifests = corpus.manifests(config)
    for manifest in (path for path in manifests if given or Path(path).exists()):
        with report.collecting():
            described[manifest] = corpus.describe(manifest)
    if not (usable := len(described) == len(manifests)):
        report.notes.append(
            f"The steps use random clips, and the figures assume {corpus.ASSUMED_HOURS} hours."
        )
    report.figures["random_corpus"] = not usable
    return usable


def _scale_to_assumed(config: TrainConfig) -> float:
    """From the random corpus to one of the assumed size."""
    hours = corpus.describe(config.data.manifest("train"))["hours"]
    others = len(config.variety.other_corpora) if config.variety.scenes else 0
    return corpus.ASSUMED_HOURS / hours / (1 + others)  # it stands for each of those too


def _check_room(
    config: TrainConfig, trainer: EnhancerTrainer, data: TrainingData, scale: float, report: Report
) -> None:
    needed, free = data.train.shared_memory_bytes(data.workers), free_shared_memory_bytes()
    shown = None if math.isinf(free) else free / GIB
    report.figures["shared_memory"] = {"needed_gib": needed / GIB, "free_gib": shown}
    if needed > free:
        report.notes.append(
            "Shared memory is too small, so batches go through pipes. In Docker, "
            f"--shm-size={math.ceil(2 * needed / GIB)}g is enough."
        )

    weight_bytes = sum(p.nbytes for p in trainer.module.parameters())
    run_bytes = machine.weight_copies_on_disk(config.trainer) * weight_bytes
    output, cache = Path(config.output), cache_folder()
    room = max(0, limit_bytes() - used_bytes(cache))
    cache_bytes = min(room, scale * data.cache_bytes[1]) if data.cache_bytes else 0
    run_free, cache_free = map(machine.free_disk_bytes, (output, cache))
    report.figures["disk"] = {
        "run": {"folder": str(output), "needed_gb": run_bytes / 1e9, "free_gb": run_free / 1e9},
        "cache": {
            "folder": str(cache),
            "needed_gb": cache_bytes / 1e9,
            "free_gb": cache_free / 1e9,
        },
    }
    shares_disk = len({machine.nearest_folder(p).stat().st_dev for p in (output, cache)}) == 1
    spare = cache_free - shares_disk * run_bytes
    if run_bytes > run_free:
        report.problems.append(
            f"the run needs {run_bytes / 1e9:.1f} GB that it can write; set output= to another disk"
        )
    elif cache_bytes > spare:
        # A full cache only costs time, unless it takes the room of the run's own files.
        (report.problems if shares_disk else report.notes).append(
            f"the cache would fill its disk; set AVSTE_CACHE_GB={max(0, spare) // 10**9}, or "
            "AVSTE_CACHE to another folder"
        )


def _check_steps(
    config: TrainConfig,
    trainer: EnhancerTrainer,
    data: TrainingData,
    scale: float,
    accelerator: Accelerator,
    report: Report,
) -> None:
    sample = _sample(data)
    _fit_memory(trainer, data, sample, report)
    log.info("Comparing with the CPU.")
    report.figures["against_cpu"] = parity = compare_with_cpu(trainer, sample)
    if not parity["agrees"]:
        report.problems.append(
            "the results differ from the CPU's in fp32; if only those in the training precision "
            "do, set trainer.precision=fp32"
        )
    compiled = trainer.compile(data.largest_steps)
    if trainer.device.type == "cuda":
        torch.cuda.reset_peak_memory_stats(trainer.device)
    log.info("Taking steps for about a minute.")
    timing = time_steps(trainer, data)

    steps = config.trainer.steps or round(scale * data.plan.total_steps)
    loading_share = timing.loading_s / timing.seconds
    report.figures["steps"] = {
        "timed": timing.steps,
        "batch_frames": config.trainer.batch_frames,
        "micro_batch_frames": data.micro_batch_frames,
        "precision": str(trainer.dtype).removeprefix("torch."),
        "compiled": compiled,
        "peak_gib": peak_bytes(trainer.device) / GIB,
        "audio_s_per_s": accelerator.num_processes * timing.audio_s / timing.seconds,
        "run_steps": steps,
        "run_hours": steps * timing.seconds / timing.steps / 3600,
        "workers": data.workers,
        "loading_share": loading_share,
        "loading_keeps_up": loading_share <= MAX_LOADING_SHARE,
    }
    if loading_share > MAX_LOADING_SHARE:
        workers = math.ceil(max(1, data.workers) / max(0.05, 1 - loading_share))
        report.notes.append(f"Loading is behind; given the cores, set trainer.workers={workers}.")
    if timing.skipped:
        first = next(iter(timing.skipped.values()))
        report.notes.append(f"{len(timing.skipped)} clips were unusable; first: {first}")


def _sample(data: TrainingData) -> Batch:
    """A short clip that can be read, alone and unpadded."""
    loader = replace(data.train, pad_shapes=False)  # type: ignore[call-arg]
    clips, cause = loader.clips, None
    order = sorted(range(len(clips)), key=lambda n: abs(clips[n].frames - SAMPLE_FRAMES))
    for index in order[:SAMPLE_TRIES]:
        (loaded,) = loader.load([LoadRequest([index])], workers=0)
        if loaded.batches:
            return loaded.batches[0]
        cause = next(iter(loaded.skipped.values()))
    raise InputError(f"none of the clips that were tried can be used; last: {cause}")


def _fit_memory(
    trainer: EnhancerTrainer, data: TrainingData, sample: Batch, report: Report
) -> None:
    """Go on with a micro-batch that fits. Training finds its own only on a GPU, if none is set."""
    wanted, on_gpu = data.micro_batch_frames, trainer.device.type == "cuda"
    if on_gpu:
        fit_micro_batch(trainer, data)
    else:
        most = machine.frames_that_fit_ram(trainer, sample)
        sizes = [n for n in micro_batches(data) if min(n, data.share_frames) <= most]
        if not sizes:
            raise InputError("there is too little memory for even one clip; take size=small")
        data.micro_batch_frames = sizes[0]
    if data.micro_batch_frames < wanted and (trainer.config.micro_batch_frames or not on_gpu):
        report.problems.append(
            f"{wanted} frames do not fit the memory at once; set "
            f"trainer.micro_batch_frames={data.micro_batch_frames}"
        )
