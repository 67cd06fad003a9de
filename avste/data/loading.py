"""From clips to batches in the data loader's processes, whatever a batch is made of."""

import functools
import logging
import math
import os
import pickle
import shutil
import signal
from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Generator, Hashable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import torch
from torch.utils.data import DataLoader, Dataset

from avste.data.manifest import Clip
from avste.data.mixing import Condition
from avste.data.sampling import batches_by_length
from avste.errors import InputError, UnusableClip
from avste.runtime.signals import WARNINGS

log = logging.getLogger(__name__)

WORKER_GRACE_S = 30
SHARED_MEMORY = "/dev/shm"
FRAME_BYTES = 20_000  # in a padded batch: a mouth, and three kinds of audio
BATCHES_PER_WORKER = 3  # two that wait, and one on its way


class LoadRequest(NamedTuple):
    """Clips to load together."""

    indices: list[int]
    epoch: int = 0
    condition: Condition | None = None  # None draws one for each clip


@dataclass
class LoadResult:
    request: LoadRequest
    batches: list[Any] = field(default_factory=list)
    skipped: dict[str, UnusableClip] = field(default_factory=dict)  # by clip id
    failure: InputError | None = None  # carried over, since a worker would bury it in a traceback

    def pin_memory(self) -> "LoadResult":
        self.batches = [b.pin_memory() if hasattr(b, "pin_memory") else b for b in self.batches]
        return self


@dataclass(kw_only=True)
class BatchLoader(Dataset[LoadResult], ABC):
    clips: Sequence[Clip]
    batch_frames: int  # a request that is larger comes back as several batches
    request_frames: int | None = None  # the most that a request holds, if not `batch_frames`

    @abstractmethod
    def example(self, clip: Clip, request: LoadRequest) -> Any:
        """Read one clip, or raise `UnusableClip`."""

    @abstractmethod
    def collate(self, examples: list[Any]) -> Any:
        """One batch, with the `ids` of its clips and its count of `tokens`."""

    def kind(self, example: Any) -> Hashable:
        """Only examples of one kind share a batch."""
        return None

    def __getitem__(self, request: LoadRequest) -> LoadResult:
        loaded, kinds = LoadResult(request), defaultdict(list)
        for clip in (self.clips[index] for index in request.indices):
            try:
                example = self.example(clip, request)
                kinds[self.kind(example)].append((example, clip.frames))
            except UnusableClip as error:
                loaded.skipped[error.clip_id or clip.id] = error
            except InputError as error:
                return LoadResult(request, failure=error)
        for examples, frames in (zip(*pairs, strict=True) for pairs in kinds.values()):
            for group in batches_by_length(frames, self.batch_frames):
                loaded.batches.append(self.collate([examples[index] for index in group]))
        return loaded

    def load(
        self, requests: Iterable[LoadRequest], workers: int, pin: bool = False
    ) -> Generator[LoadResult]:
        """Close the result after an error, or else the workers delay the exit by their grace."""
        fits = self.shared_memory_bytes(workers) <= free_shared_memory_bytes()
        if not fits:
            _warn_of_pipes()
        loader = DataLoader(
            self,
            batch_size=None,
            sampler=requests,
            num_workers=workers,
            collate_fn=_unchanged if fits else _Piped,
            pin_memory=pin,
            worker_init_fn=_outlast_signals,
            generator=torch.Generator(),  # so that the loader leaves the global one alone
        )
        for loaded in loader:
            if loaded.failure:
                raise loaded.failure
            yield loaded

    def shared_memory_bytes(self, workers: int) -> int:
        """What the batches of all processes on this machine take on their way from the workers."""
        frames = self.request_frames or self.batch_frames
        return _local_processes() * workers * BATCHES_PER_WORKER * frames * FRAME_BYTES


class _Piped:
    """Arrives as the result that it was given, without the shared memory that torch would use."""

    def __init__(self, loaded: Any) -> None:
        self.pickled = pickle.dumps(loaded)

    def __reduce__(self) -> tuple[Any, ...]:
        return pickle.loads, (self.pickled,)


def free_shared_memory_bytes() -> float:
    return shutil.disk_usage(SHARED_MEMORY).free if os.path.isdir(SHARED_MEMORY) else math.inf


@functools.cache
def _warn_of_pipes() -> None:
    log.warning(
        "%s is too small for the workers' batches, so they go through pipes, which is slower. "
        "In Docker, --shm-size=8g enlarges it.",
        SHARED_MEMORY,
    )


def _outlast_signals(worker: int) -> None:
    """A scheduler signals every process of a job. Workers stay for the step that is under way."""
    signal.signal(signal.SIGTERM, lambda *_: signal.alarm(WORKER_GRACE_S))
    for number in (signal.SIGINT, *WARNINGS):
        signal.signal(number, signal.SIG_IGN)


def _unchanged(loaded: Any) -> Any:
    return loaded


def default_workers(device: torch.device) -> int:
    """On a CPU the model already uses every core."""
    cores = (
        len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    )
    return 0 if device.type == "cpu" else max(1, min(12, cores // _local_processes() - 1))


def _local_processes() -> int:
    return int(os.environ.get("LOCAL_WORLD_SIZE", 1))
