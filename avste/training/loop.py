"""The training loop."""

import logging
import math
import time
from collections.abc import Callable
from contextlib import ExitStack, closing
from pathlib import Path
from typing import Any

import torch
from accelerate import Accelerator
from accelerate.utils import gather_object
from torch.utils.tensorboard import SummaryWriter
from tqdm import tqdm

from avste.codec import cache
from avste.data.loading import LoadResult
from avste.errors import InputError, Stopped
from avste.runtime import distributed, signals
from avste.runtime.seeds import generator
from avste.training.config import RunConfig
from avste.training.data import TrainingData
from avste.training.memory import fit_micro_batch
from avste.training.run import Config, Run
from avste.training.schedule import learning_rate
from avste.training.step import Averages, Trainer

log = logging.getLogger(__name__)

SKIPS_ALWAYS_ALLOWED = 3
SKIPPED_SHARE_ALLOWED = 0.01


def run_training(
    run: Run[Config], build: Callable[[Config, Accelerator, bool], tuple[TrainingData, Trainer]]
) -> Path:
    """Train, or go on where the same config left off, and return the best checkpoint.

    `build` is told whether the run resumes, in which case its first weights do not matter.
    """
    if not run.finished():
        accelerator = distributed.start(run.config.device, distributed.STEP_TIMEOUT)
        torch.manual_seed(run.config.seed)
        Loop(run, *build(run.config, accelerator, run.resumes())).run_to_end()
    return run.best


class Loop:
    def __init__(self, run: Run[Any], data: TrainingData, trainer: Trainer) -> None:
        self.config: RunConfig = run.config
        self.run, self.data, self.trainer = run, data, trainer
        self.accelerator = trainer.accelerator
        self.writes = self.accelerator.is_main_process
        self.board: SummaryWriter | None = None
        self.progress = run.restore(trainer)

    def run_to_end(self) -> None:
        progress = self.progress
        with ExitStack() as stack:
            if self.writes:
                stack.enter_context(self.run.claim(progress.step))
                writer = SummaryWriter(
                    self.run.folder / "tensorboard", purge_step=progress.step + 1
                )
                self.board = stack.enter_context(writer)
            self.get_ready()
            caught = stack.enter_context(signals.catching())
            self.run_steps(caught)
            if stopped := progress.step < self.data.plan.total_steps:
                self.save()
            elif self.writes:
                self.trainer.save(self.run.last, {"step": progress.step})
                self.run.finish(progress)
            self.accelerator.wait_for_everyone()  # a launcher kills all once one has ended
        if stopped:
            signals.pass_on_warnings(caught)
            raise Stopped(f"saved at step {progress.step}; the same command resumes")
        self.accelerator.free_memory()
        log.info(
            "Trained for %.1f minutes. Best at step %s: %s",
            *(progress.seconds / 60, progress.best_step, self.run.best),
        )

    def get_ready(self) -> None:
        if self.data.cache_bytes:
            cache.announce(*self.data.cache_bytes)
        if self.trainer.device.type == "cuda" and not self.config.trainer.micro_batch_frames:
            fit_micro_batch(self.trainer, self.data)
        self.trainer.compile(self.data.largest_steps)

    def run_steps(self, caught: set[int]) -> None:
        options, progress, total = self.config.trainer, self.progress, self.data.plan.total_steps
        valid_every = options.valid_every_steps or self.data.plan.sampler.steps_per_epoch
        bar = tqdm(
            total=total, initial=progress.step, unit="step", disable=not self.writes, mininterval=1
        )
        saved_at = time.monotonic()
        started_at = saved_at - progress.seconds
        with bar, closing(self.data.training(progress.step)) as steps:
            for loaded in steps:
                # Dropout depends on the step alone, so a resumed run needs no generator's state.
                keys = ("step", self.config.seed, progress.step, self.accelerator.process_index)
                torch.manual_seed(int(generator(*keys).integers(2**63)))
                rate = learning_rate(options, progress.step, total)
                flags = [bool(caught), bool(loaded.skipped)]
                averages, norm, (stop, skipped) = self.trainer.step(loaded.batches, rate, flags)
                progress.step += 1
                progress.seconds = time.monotonic() - started_at

                self.record("train", averages, gradient_norm=norm, learning_rate=rate)
                bar.set_postfix_str(f"loss {averages.loss:.2f}", refresh=False)
                bar.update()
                if skipped:
                    self.count_skipped(loaded)
                if progress.step % valid_every == 0 or progress.step == total:
                    self.validate()
                if stop:
                    return
                if time.monotonic() - saved_at >= 60 * options.save_every_minutes:
                    self.save()
                    saved_at = time.monotonic()

    def validate(self) -> None:
        with closing(self.data.validation()) as batches:
            progress, averages = self.progress, self.trainer.validate(batches)
        self.record("valid", averages)
        graded = not math.isnan(averages.accuracy)
        accuracy = f", accuracy {averages.accuracy:.1%}" if graded else ""
        log.info("Step %d: validation loss %.3f%s", progress.step, averages.loss, accuracy)
        if progress.best_loss is None or averages.loss < progress.best_loss:
            progress.best_step = progress.step
            progress.best_loss = averages.loss
            progress.best_accuracy = averages.accuracy if graded else None
            if self.writes:
                valid = {"loss": progress.best_loss, "accuracy": progress.best_accuracy}
                self.trainer.save(self.run.best, {"step": progress.step, "valid": valid})

    def count_skipped(self, loaded: LoadResult) -> None:
        skipped = self.progress.skipped
        for id, reason in gather_object([(id, str(e)) for id, e in loaded.skipped.items()]):
            if id not in skipped:
                skipped[id] = reason
                log.warning("Skipping %s (%d so far); %s", id, len(skipped), reason)
        clips = len(self.data.train.clips)
        seen = clips * min(1, self.progress.step / self.data.plan.sampler.steps_per_epoch)
        if len(skipped) > min(clips / 2, max(SKIPS_ALWAYS_ALLOWED, SKIPPED_SHARE_ALLOWED * seen)):
            first = next(iter(skipped.values()))
            raise InputError(
                f"{len(skipped)} clips cannot be used, which is too many; first: {first}"
            )

    def save(self) -> None:
        if self.writes:
            self.run.save(self.progress, self.trainer)

    def record(self, section: str, averages: Averages, **values: float) -> None:
        values |= {"loss": averages.loss, "accuracy": averages.accuracy}
        values |= {f"loss_{name}": value for name, value in averages.terms.items()}
        if self.board is not None:
            for name, value in values.items():
                if not math.isnan(value):
                    self.board.add_scalar(f"{section}/{name}", value, self.progress.step)
