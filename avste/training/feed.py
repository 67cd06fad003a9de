"""The batches that one process of a run sees."""

import logging
from collections.abc import Generator, Iterator

from accelerate import Accelerator

from avste.codec.cache import Cache
from avste.data.loading import Examples, Loaded, Order, default_workers
from avste.data.manifest import Clip
from avste.data.mixing import Mixer
from avste.data.reader import Reader
from avste.data.sampling import batches_by_length
from avste.model.batch import Batch
from avste.training.config import TrainConfig
from avste.training.plan import Plan

log = logging.getLogger(__name__)


class Feed:
    def __init__(self, config: TrainConfig, cache: Cache, accelerator: Accelerator) -> None:
        self.config, self.cache, options = config, cache, config.trainer
        self.share = slice(accelerator.process_index, None, accelerator.num_processes)
        self.pin = accelerator.device.type == "cuda"
        self.workers = (
            default_workers(accelerator.device) if options.workers is None else options.workers
        )
        self.reader = Reader(config.data.memory_mb)
        self.plan = Plan(config, self.reader)
        self.train = self._examples("train", self.plan.train, config.data.fixed_mixtures)
        self.valid = self._examples("valid", self.plan.valid, options.valid_mixtures)

    def training(self, first_step: int) -> Generator[Loaded]:
        orders = (
            Order(indices[self.share], epoch) for epoch, indices in self.plan.steps(first_step)
        )
        return self.train.load(orders, self.workers, self.pin)

    def validation(self) -> Iterator[Batch]:
        frames = [clip.frames for clip in self.valid.clips]
        orders = [
            Order(indices, mixture)
            for mixture in range(self.config.trainer.valid_mixtures)
            for indices in batches_by_length(frames, self.valid.batch_frames)
        ]
        for loaded in self.valid.load(orders[self.share], self.workers, self.pin):
            for id, error in loaded.skipped.items():
                log.warning("Validating without %s; %s", id, error)
            yield from loaded.batches

    def _examples(self, split: str, clips: list[Clip], fixed_mixtures: int | None) -> Examples:
        config, options = self.config, self.config.trainer
        mixer = Mixer(config.noise, split, self.reader, config.variety)
        if any(clip.condition is None for clip in clips):
            mixer.open()
        return Examples(
            clips=clips,
            mixer=mixer,
            cache=self.cache,
            model=config.model,
            batch_frames=options.micro_batch_frames or options.batch_frames,
            fixed_mixtures=fixed_mixtures,
            strangers={clip.id for clip in self.plan.train[self.plan.corpus_clips :]},
            augment=split == "train",
            damages=config.variety.video,
        )
