"""From clips to padded batches: the work of the data loader's processes."""

import os
import signal
from collections.abc import Container, Generator, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
import torch
from torch.utils.data import DataLoader, Dataset

from avste.codec.cache import Cache, Request
from avste.codec.logits import LATENT_OF
from avste.data.damage import damage
from avste.data.manifest import Clip
from avste.data.mixing import MAX_DRAWS, Condition, Mixer, Mixture, generator
from avste.data.sampling import batches_by_length
from avste.errors import InputError, UnusableClip
from avste.media.audio import Audio
from avste.media.resample import resample
from avste.media.video import Mouths
from avste.model.batch import Batch
from avste.model.config import ModelConfig
from avste.rates import MIMI_SAMPLE_RATE, MOUTH_PIXELS, SAMPLE_RATE, VIEW_PIXELS, count_frames

WORKER_GRACE_S = 30


class Order(NamedTuple):
    """Clips to load together."""

    indices: list[int]
    epoch: int = 0
    condition: Condition | None = None  # None draws one for each clip


@dataclass
class Loaded:
    order: Order
    batches: list[Batch] = field(default_factory=list)
    skipped: dict[str, UnusableClip] = field(default_factory=dict)  # by clip id
    failure: InputError | None = None  # carried over, since a worker would bury it in a traceback

    def pin_memory(self) -> "Loaded":
        self.batches = [batch.pin_memory() for batch in self.batches]
        return self


@dataclass(kw_only=True)
class Examples(Dataset[Loaded]):
    clips: Sequence[Clip]
    mixer: Mixer
    cache: Cache
    model: ModelConfig
    batch_frames: int  # an order that is larger comes back as several batches
    fixed_mixtures: int | None = 1  # None: each epoch has its own, which are not worth caching
    augment: bool = False
    strangers: Container[str] = ()  # ids of clips whose voices are not the corpus's
    damages: dict[str, float] = field(default_factory=dict)  # the share of clips for each kind

    def __getitem__(self, order: Order) -> Loaded:
        loaded, examples = Loaded(order), []
        epoch = order.epoch % self.fixed_mixtures if self.fixed_mixtures else order.epoch
        for clip in (self.clips[index] for index in order.indices):
            try:
                mixture = self.mixer.mix(clip, epoch, order.condition)
                examples.append((clip, mixture, self._view(clip, mixture, order.epoch)))
            except UnusableClip as error:
                loaded.skipped[clip.id] = error
            except InputError as error:
                return Loaded(order, failure=error)
        frames = [clip.frames for clip, _, _ in examples]
        for group in batches_by_length(frames, self.batch_frames):
            loaded.batches.append(self._collate([examples[index] for index in group]))
        return loaded

    def load(self, orders: Iterable[Order], workers: int, pin: bool = False) -> Generator[Loaded]:
        loader = DataLoader(
            self,
            batch_size=None,
            sampler=orders,
            num_workers=workers,
            collate_fn=_unchanged,
            pin_memory=pin,
            worker_init_fn=_outlast_signals,
            generator=torch.Generator(),  # so that the loader leaves the global one alone
        )
        for loaded in loader:
            if loaded.failure:
                raise loaded.failure
            yield loaded

    def mouths(self, clip: Clip, samples: int, epoch: int) -> Mouths:
        """The clip's video, damaged as drawn for this epoch."""
        reader, random = self.mixer.reader, generator("damage", self.mixer.seed, clip.id, epoch)

        def other() -> Mouths:
            drawn = (
                self.clips[index] for index in random.integers(len(self.clips), size=MAX_DRAWS)
            )
            lender = next((c for c in drawn if c.video not in (None, clip.video)), None)
            return reader.mouths(lender, samples) if lender else Mouths.collect([]).fit(frames)

        frames, draw = count_frames(samples), random.random()
        for kind, share in self.damages.items():
            if (draw := draw - share) < 0:
                return damage(kind, reader.mouths(clip, samples), random, other)
        return reader.mouths(clip, samples)

    def _view(self, clip: Clip, mixture: Mixture, epoch: int) -> Mouths | None:
        """The centre of each frame or, in training, one random shift and mirroring per clip."""
        if self.model.modalities == "audio":
            return None
        frames, present = self.mouths(clip, len(mixture.audio), epoch)
        if mixture.speed != 1:  # as the audio was: played at that speed, then mirrored at its end
            played = np.arange(0, len(frames), mixture.speed).astype(int)[: len(frames)]
            played = np.pad(played, (0, len(frames) - len(played)), mode="symmetric")
            frames, present = frames[played], present[played]
        slack = MOUTH_PIXELS - VIEW_PIXELS
        top = left = slack // 2
        if self.augment:
            random = generator("view", self.mixer.seed, clip.id, epoch)
            top, left = map(int, random.integers(slack, size=2, endpoint=True))
            frames = frames[:, :, ::-1] if random.random() < 0.5 else frames
        return Mouths(frames[:, top : top + VIEW_PIXELS, left : left + VIEW_PIXELS], present)

    def _collate(self, examples: list[tuple[Clip, Mixture, Mouths | None]]) -> Batch:
        samples = [len(mixture.audio) for _, mixture, _ in examples]
        shape = (len(examples), count_frames(max(samples)))
        audio = np.zeros((len(examples), max(samples)), np.float32)
        mouth = np.zeros((*shape, VIEW_PIXELS, VIEW_PIXELS), np.uint8)
        present = np.zeros(shape, bool)
        heard, clean = [], []
        for row, (clip, mixture, mouths) in enumerate(examples):
            audio[row, : samples[row]] = mixture.audio
            if mouths is not None:
                mouth[row, : len(mouths.frames)] = mouths.frames
                present[row, : len(mouths.frames)] = mouths.present
            recurs = bool(self.fixed_mixtures or clip.condition)
            heard.append(self._ask(mixture.audio, ("codes", LATENT_OF[self.model.logits]), recurs))
            # Clean input must equal its target, and what is stored must be exact.
            heard[-1].exact = recurs or mixture.condition.snr_db is None
            clean.append(self._ask(mixture.target, ("codes",), recurs=True))
        ids = [clip.id for clip, _, _ in examples]
        strangers = [m.speed != 1 or clip.id in self.strangers for clip, m, _ in examples]
        audio_t, mouth_t, present_t = map(torch.from_numpy, (audio, mouth, present))
        return Batch(ids, samples, strangers, audio_t, mouth_t, present_t, heard, clean)

    def _ask(self, audio: Audio, fields: tuple[str, ...], recurs: bool) -> Request:
        request = self.cache.look_up(audio, fields) if recurs else Request(fields)
        if not request.found:
            request.audio = resample(audio, SAMPLE_RATE, MIMI_SAMPLE_RATE)
        return request


def _outlast_signals(worker: int) -> None:
    """A scheduler signals every process of a job. Workers stay for the step that is under way."""
    signal.signal(signal.SIGTERM, lambda *_: signal.alarm(WORKER_GRACE_S))
    signal.signal(signal.SIGINT, signal.SIG_IGN)


def _unchanged(loaded: Any) -> Any:
    return loaded


def default_workers(device: torch.device) -> int:
    """On a CPU the model already uses every core."""
    cores = (
        len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    )
    processes = int(os.environ.get("LOCAL_WORLD_SIZE", 1))
    return 0 if device.type == "cpu" else max(1, min(12, cores // processes - 1))
