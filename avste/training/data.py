"""The batches that one process of a run sees."""

import logging
from collections.abc import Generator, Iterator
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
        self.pin = accelerator.device.type == "cuda"
        self.workers = (
            default_workers(accelerator.device) if options.workers is None else options.workers
        )

    def training(self, first_step: int) -> Generator[LoadResult]:
        requests = (
            LoadRequest(indices[self.share], epoch)
            for epoch, indices in self.plan.steps(first_step)
        )
        return self.train.load(requests, self.workers, self.pin)

    def validation(self) -> Iterator[Any]:
        frames = [clip.frames for clip in self.valid.clips]
        requests = [
            LoadRequest(indices, mixture)
            for mixture in range(self.options.valid_mixtures)
            for indices in batches_by_length(frames, self.valid.batch_frames)
        ]
        for loaded in self.valid.load(requests[self.share], self.workers, self.pin):
            for id, error in loaded.skipped.items():
                log.warning("Validating without %s; %s", id, error)
            yield from loaded.batches
