"""Mimi's outputs on disk, under a key made of the samples themselves and Mimi's weights.

Another gain, an edited file or another codec gives another key, so nothing can go stale, and no
pass over the corpus is needed at start-up.
"""

import hashlib
import io
import logging
from collections.abc import Iterable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from tqdm import tqdm

from avste.codec.mimi import Mimi
from avste.io.entries import cache_folder, limit_bytes, on_disk, read_entry, write_entry
from avste.rates import CODEBOOKS, FRAMES_PER_TOKEN, LATENT_WIDTH, MIMI_SAMPLE_RATE
from avste.runtime.transfer import download, upload

log = logging.getLogger(__name__)

TOKEN_BYTES = {
    "codes": 8 * CODEBOOKS,
    "latent": 4 * LATENT_WIDTH,
    "conv_latent": 4 * LATENT_WIDTH * FRAMES_PER_TOKEN,
}
HEADER_BYTES = 132  # NumPy's, and the checksum
ROW_STEPS = 4  # the sizes that a padded batch of missing clips can take

Unstored = dict[Path, Tensor]  # new entries, which are still on Mimi's device


@dataclass
class Request:
    """Some fields of `Encoded` for one clip. A data worker looks them up; `fill` does the rest."""

    fields: tuple[str, ...]
    stem: Path | None = None  # where the result belongs; None for audio that occurs only once
    found: dict[str, NDArray[Any]] = field(default_factory=dict)
    audio: NDArray[np.float32] | None = None  # at 24 kHz, where Mimi has yet to run


@dataclass(frozen=True)
class Cache:
    folder: Path

    @classmethod
    def of(cls, mimi: Mimi) -> "Cache":
        return cls(cache_folder() / f"mimi-{mimi.fingerprint[:16]}")

    def look_up(self, audio: NDArray[np.float32], fields: tuple[str, ...]) -> Request:
        key = hashlib.sha1(np.ascontiguousarray(audio).data, usedforsecurity=False).hexdigest()
        stem = self.folder / key[:2] / key
        found = {}
        for name in fields:
            if (stored := read_entry(Path(f"{stem}.{name}.npy"))) is None:
                return Request(fields, stem)
            found[name] = np.load(io.BytesIO(stored))
        return Request(fields, stem, found)

    def request(
        self, audio: NDArray[np.float32], rate: int, fields: tuple[str, ...], recurs: bool
    ) -> Request:
        """All that can be done without Mimi. Only audio that `recurs` is worth storing."""
        from avste.media.resample import resample  # the training step needs no media library

        request = self.look_up(audio, fields) if recurs else Request(fields)
        if not request.found:
            request.audio = resample(audio, rate, MIMI_SAMPLE_RATE)
        return request


def stored_bytes(tokens: Iterable[int], fields: Sequence[str]) -> int:
    """What these fields of clips of so many tokens take on the disk."""
    return sum(on_disk(HEADER_BYTES + n * TOKEN_BYTES[name]) for n in tokens for name in fields)


def announce(least_bytes: int, most_bytes: int) -> None:
    """Say where the cache is, and what a job will add if it finds nothing there."""
    limit = limit_bytes()
    sizes = dict.fromkeys(tqdm.format_sizeof(min(n, limit), "B") for n in (least_bytes, most_bytes))
    log.info(
        "This job keeps %s in the cache, %s, whose limit is %g GB.",
        *(" to ".join(sizes), cache_folder(), limit / 1e9),
    )


def fill(
    mimi: Mimi,
    requests: Sequence[Request],
    unstored: Unstored | None = None,
    shape: tuple[int, int] | None = None,
) -> list[dict[str, Tensor]]:
    """Answer each request on Mimi's device.

    New entries are stored at once, or else added to `unstored`, which spares the wait for a GPU.
    `shape` holds the rows and the samples at 24 kHz of a padded batch of all the requests.
    """
    answers = [
        {name: upload(torch.from_numpy(x), mimi.device) for name, x in request.found.items()}
        for request in requests
    ]
    missing = {n: torch.from_numpy(r.audio) for n, r in enumerate(requests) if r.audio is not None}
    if shape:
        step = -(-shape[0] // ROW_STEPS)
        shape = min(shape[0], -(-len(missing) // step) * step), shape[1]
    new: Unstored = {}
    for index, encoded in zip(missing, mimi.encode_clips([*missing.values()], shape), strict=True):
        request = requests[index]
        answers[index] = {name: getattr(encoded, name) for name in request.fields}
        if request.stem is not None:
            new |= {Path(f"{request.stem}.{name}.npy"): x for name, x in answers[index].items()}
    if unstored is None:
        store(new, download([*new.values()]))
    else:
        unstored |= new
    return answers


def store(paths: Iterable[Path], values: Sequence[Tensor]) -> None:
    """`values` are on the CPU."""
    for path, value in zip(paths, values, strict=True):
        np.save(file := io.BytesIO(), value.numpy())
        write_entry(path, file.getvalue())


class Writer:
    """Stores new entries in a thread, so that a training step waits for neither GPU nor disk."""

    def __init__(self) -> None:
        self.unstored: Unstored = {}
        self.thread = ThreadPoolExecutor(1)
        self.writing: Future[None] | None = None

    def download_with(self, values: Tensor) -> Tensor:
        """`values` on the CPU. The new entries come with the same copy, and are then stored."""
        paths = list(self.unstored)
        values, *entries = download([values, *self.unstored.values()])
        self.unstored.clear()
        if entries:
            self.wait()  # a disk that is slower than the steps must not fill the memory
            self.writing = self.thread.submit(store, paths, entries)
        return values

    def wait(self) -> None:
        if self.writing is not None:
            self.writing.result()
