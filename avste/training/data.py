"""The batches that one process of a run sees."""

import logging
from collections.abc import Generator, Iterator
from contextlib import closing
from typing import Any

from accelerate import Accelerator

from avste.data.loading import BatchLoader, LoadRequest, LoadResult, default_workers
from avste.data.sampling import batches_by_length
from avste.training.plan import Plan

log = logging.getLogger(__name__)


class TrainingData:
    def __init__(
        self, plan: Plan, train: BatchLoader, valid: BatchLoader, accelerator: Accelerator
    ) -> None:
        self.plan, self.train, self.valid = plan, train, valid
        self.options = options = plan.config.trainer
        self.share = slice(accelerator.process_index, None, accelerator.num_processes)
        self.share_frames = -(-options.batch_frames // accelerator.num_processes)
        train.request_frames = self.share_frames
        self.pin = accelerator.device.type == "cuda"
        self.workers = (
            default_workers(accelerator.device) if options.workers is None else options.workers
        )
        # The least and the most that the run keeps in the cache, where that is known.
        self.cache_bytes: tuple[int, int] | None = None
        # The validation clips to listen to, each as a name and its index.
        self.samples: dict[str, int] = {}

    @property
    def micro_batch_frames(self) -> int:
        return self.train.batch_frames

    @micro_batch_frames.setter
    def micro_batch_frames(self, frames: int) -> None:
        self.train.batch_frames = self.valid.batch_frames = frames

    def training(self, first_step: int) -> Generator[LoadResult]:
        requests = (
            LoadRequest(indices[self.share], epoch)
            for epoch, indices in self.plan.steps(first_step)
        )
        return self.train.load(requests, self.workers, self.pin)

    def largest_steps(self) -> Iterator[list[Any]]:
        """The micro-batches of the fullest step, and of the one with the longest clips."""
        frames = [clip.frames for clip in self.train.clips]
        steps = batches_by_length(frames, self.options.batch_frames)
        fullest = max(steps, key=lambda step: len(step) * frames[step[-1]])
        longest = max(steps, key=lambda step: (frames[step[-1]], len(step)))
        chosen = [fullest] if longest is fullest else [fullest, longest]
        requests = [LoadRequest(step[:: -self.share.step]) for step in chosen]
        return (loaded.batches for loaded in self.train.load(requests, workers=0))

    def sample_batches(self) -> Iterator[tuple[str, Any]]:
        """A batch of each of `samples` alone, in its first mixture."""
        requests = [LoadRequest([index]) for index in self.samples.values()]
        for name, loaded in zip(self.samples, self.valid.load(requests, workers=0), strict=True):
            yield from ((name, batch) for batch in loaded.batches)

    def validation(self) -> Generator[Any]:
        frames = [clip.frames for clip in self.valid.clips]
        requests = [
            LoadRequest(indices, mixture)
            for mixture in range(self.options.valid_mixtures)
            for indices in batches_by_length(frames, self.valid.batch_frames)
        ]
        with closing(self.valid.load(requests[self.share], self.workers, self.pin)) as results:
            for loaded in results:
                for id, error in loaded.skipped.items():
                    log.warning("Validating without %s; %s", id, error)
                yield from loaded.batches
