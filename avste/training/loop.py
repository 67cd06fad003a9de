"""The training loop."""

import logging
import signal
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path

import torch
from accelerate.utils import gather_object
from torch.utils.tensorboard import SummaryWriter
from tqdm import tqdm

from avste import distributed
from avste.codec.cache import Cache
from avste.codec.mimi import load_mimi
from avste.data.loading import Loaded
from avste.data.mixing import generator
from avste.errors import InputError, Stopped
from avste.model import checkpoint
from avste.model.network import Network
from avste.training.config import TrainConfig
from avste.training.feed import Feed
from avste.training.run import Run
from avste.training.schedule import learning_rate
from avste.training.step import Trainer

log = logging.getLogger(__name__)

SKIPS_ALWAYS_ALLOWED = 3
SKIPPED_SHARE_ALLOWED = 0.01


def train(config: TrainConfig) -> Path:
    """Train, or go on where the same config left off, and return the best checkpoint."""
    run = Run(config)
    run.check()
    if run.finished():
        log.info("%s is already finished.", run.folder)
    else:
        Loop(config, run).run_to_end()
    return run.best


class Loop:
    def __init__(self, config: TrainConfig, run: Run) -> None:
        self.config, self.run = config, run
        self.accelerator = distributed.start(config.device)
        self.writes = self.accelerator.is_main_process
        self.board: SummaryWriter | None = None
        mimi = load_mimi(self.accelerator.device)
        self.feed = Feed(config, Cache.of(mimi), self.accelerator)

        torch.manual_seed(config.seed)
        network = Network(config.model)
        self.progress, saved = run.load()
        if config.init and saved is None:
            checkpoint.initialise(network, config.init)
        self.trainer = Trainer(network, mimi, config.trainer, self.accelerator)
        if saved is not None:
            self.trainer.load_state_dict(saved)
            log.info("Resuming %s at step %d.", run.folder, self.progress.step)

    def run_to_end(self) -> None:
        progress = self.progress
        with ExitStack() as stack:
            if self.writes:
                stack.enter_context(self.run.claim())
                writer = SummaryWriter(
                    self.run.folder / "tensorboard", purge_step=progress.step + 1
                )
                self.board = stack.enter_context(writer)
            self.run_steps(stack.enter_context(_catching_signals()))
            if progress.step < self.feed.plan.total_steps:
                self.save()
                self.accelerator.wait_for_everyone()  # a launcher kills all once one has ended
                raise Stopped(f"saved at step {progress.step}; the same command resumes")
            if self.writes:
                checkpoint.save(self.trainer.network, self.run.last, {"step": progress.step})
                self.run.finish(progress)
        self.accelerator.wait_for_everyone()
        self.accelerator.free_memory()
        log.info(
            "Trained for %.1f minutes. Best at step %s: %s",
            *(progress.seconds / 60, progress.best_step, self.run.best),
        )

    def run_steps(self, signalled: threading.Event) -> None:
        options, progress, total = self.config.trainer, self.progress, self.feed.plan.total_steps
        valid_every = options.valid_every_steps or self.feed.plan.sampler.steps_per_epoch
        bar = tqdm(
            total=total, initial=progress.step, unit="step", disable=not self.writes, mininterval=1
        )
        saved_at = time.monotonic()
        started_at = saved_at - progress.seconds
        with bar, closing(self.feed.training(progress.step)) as feed:
            for loaded in feed:
                # Dropout depends on the step alone, so a resumed run needs no generator's state.
                keys = ("step", self.config.seed, progress.step, self.accelerator.process_index)
                torch.manual_seed(int(generator(*keys).integers(2**63)))
                rate = learning_rate(options, progress.step, total)
                flags = [signalled.is_set(), bool(loaded.skipped)]
                scores, norm, (stop, skipped) = self.trainer.step(loaded.batches, rate, flags)
                progress.step += 1
                progress.seconds = time.monotonic() - started_at

                self.record("train", **scores._asdict(), gradient_norm=norm, learning_rate=rate)
                bar.set_postfix_str(f"loss {scores.loss:.2f}", refresh=False)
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
        progress, scores = self.progress, self.trainer.validate(self.feed.validation())
        self.record("valid", **scores._asdict())
        log.info(
            "Step %d: validation loss %.3f, accuracy %.1f%%",
            *(progress.step, scores.loss, 100 * scores.accuracy),
        )
        if progress.best_loss is None or scores.loss < progress.best_loss:
            progress.best_step = progress.step
            progress.best_loss, progress.best_accuracy = scores
            if self.writes:
                notes = {"step": progress.step, "valid": scores._asdict()}
                checkpoint.save(self.trainer.network, self.run.best, notes)

    def count_skipped(self, loaded: Loaded) -> None:
        skipped = self.progress.skipped
        for id, reason in gather_object([(id, str(e)) for id, e in loaded.skipped.items()]):
            if id not in skipped:
                skipped[id] = reason
                log.warning("Skipping %s (%d so far); %s", id, len(skipped), reason)
        clips = len(self.feed.train.clips)
        seen = clips * min(1, self.progress.step / self.feed.plan.sampler.steps_per_epoch)
        if len(skipped) > min(clips / 2, max(SKIPS_ALWAYS_ALLOWED, SKIPPED_SHARE_ALLOWED * seen)):
            first = next(iter(skipped.values()))
            raise InputError(
                f"{len(skipped)} clips cannot be used, which is too many; first: {first}"
            )

    def save(self) -> None:
        if self.writes:
            self.run.save(self.progress, self.trainer.state_dict())

    def record(self, section: str, **values: float) -> None:
        if self.board is not None:
            for name, value in values.items():
                self.board.add_scalar(f"{section}/{name}", value, self.progress.step)


@contextmanager
def _catching_signals() -> Iterator[threading.Event]:
    """Note SIGTERM and Ctrl-C, so that the loop can stop between two steps."""
    signalled, previous = threading.Event(), {}
    if threading.current_thread() is threading.main_thread():
        for number in (signal.SIGTERM, signal.SIGINT):
            previous[number] = signal.signal(number, lambda *_: signalled.set())
    try:
        yield signalled
    finally:
        for number, handler in previous.items():
            signal.signal(number, handler)
