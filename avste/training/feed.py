"""The batches that one process of a run sees."""

import logging
from collections.abc import Generator, Iterator
from dataclasses import replace

from accelerate import Accelerator

from avste.codec.cache import Cache
from avste.data.loading import Examples, Loaded, Order, default_workers
from avste.data.manifest import Clip
from avste.data.mixing import Mixer
from avste.data.reader import Reader
from avste.data.sampling import Sampler, batches_by_length
from avste.errors import InputError
from avste.model.batch import Batch
from avste.training.config import TrainConfig

log = logging.getLogger(__name__)


class Feed:
    def __init__(self, config: TrainConfig, cache: Cache, accelerator: Accelerator) -> None:
        self.config, trainer = config, config.trainer
        self.rank, self.processes = accelerator.process_index, accelerator.num_processes
        self.pin = accelerator.device.type == "cuda"
        self.workers = trainer.workers
        if trainer.workers is None:
            self.workers = default_workers(accelerator.device)
        self.reader = Reader(config.data.memory_mb)
        self.train = replace(
            self._examples("train", cache), fixed_mixtures=config.data.fixed_mixtures, augment=True
        )
        self.valid = self._examples("valid", cache)
        frames = [clip.frames for clip in self.train.clips]
        self.sampler = Sampler(frames, trainer.batch_frames, config.seed)
        self.total_steps = trainer.steps or trainer.epochs * self.sampler.steps_per_epoch

    def training(self, first_step: int) -> Generator[Loaded]:
        orders = (
            Order(indices[self.rank :: self.processes], epoch)
            for epoch, indices in self.sampler.steps(first_step, self.total_steps)
        )
        return self.train.load(orders, self.workers or 0, self.pin)

    def validation(self) -> Iterator[Batch]:
        frames = [clip.frames for clip in self.valid.clips]
        orders = [
            Order(indices, mixture)
            for mixture in range(self.config.trainer.valid_mixtures)
            for indices in batches_by_length(frames, self.valid.batch_frames)
        ]
        for loaded in self.valid.load(orders[self.rank :: self.processes], self.workers or 0, self.pin):
            for id, error in loaded.skipped.items():
                log.warning("Validating without %s; %s", id, error)
            yield from loaded.batches

    def _examples(self, split: str, cache: Cache) -> Examples:
        config, trainer = self.config, self.config.trainer
        clips = self._short_enough(config.data.manifest(split))
        if config.model.modalities != "audio" and not any(clip.video for clip in clips):
            raise InputError(f"no clip of data.{split} has a video; set model.modalities=audio")
        mixer = Mixer(config.noise, split, config.seed, self.reader)
        if any(clip.condition is None for clip in clips):
            mixer.open()
        return Examples(
            clips=clips,
            mixer=mixer,
            cache=cache,
            model=config.model,
            batch_frames=trainer.micro_batch_frames or trainer.batch_frames,
            fixed_mixtures=trainer.valid_mixtures,
        )

    def _short_enough(self, manifest: str) -> list[Clip]:
        limit = min(self.config.trainer.max_clip_frames, self.config.trainer.batch_frames)
        listed = self.reader.manifest(manifest)
        clips = [clip for clip in listed if clip.frames <= limit]
        why = f"longer than {limit} frames (trainer.max_clip_frames and .batch_frames)"
        if not clips:
            raise InputError(f"every clip of {manifest} is {why}")
        if len(clips) < len(listed):
            log.warning("Leaving out %d clips of %s: %s", len(listed) - len(clips), manifest, why)
        return clips
