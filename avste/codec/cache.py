"""Mimi's outputs on disk, under a key made of the samples themselves and Mimi's weights.

Another gain, an edited file or another codec gives another key, so nothing can go stale, and no
pass over the corpus is needed at start-up. Only fp32 results are stored.
"""

import hashlib
import io
import os
from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from avste.codec.mimi import Mimi
from avste.io.entries import read_entry, write_entry
from avste.rates import MIMI_SAMPLE_RATE


def cache_folder() -> Path:
    default = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "avste")
    return Path(os.environ.get("AVSTE_CACHE") or default)


@dataclass
class Request:
    """Some fields of `Encoded` for one clip. A data worker looks them up; `fill` does the rest."""

    fields: tuple[str, ...]
    stem: Path | None = None  # where the result belongs; None for audio that occurs only once
    found: dict[str, NDArray[Any]] = field(default_factory=dict)
    audio: NDArray[np.float32] | None = None  # at 24 kHz, where Mimi has yet to run
    exact: bool = True  # False lets a GPU use the trainer's precision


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


def fill(
    mimi: Mimi, requests: Sequence[Request], passing_dtype: torch.dtype = torch.float32
) -> list[dict[str, Tensor]]:
    """Answer each request on Mimi's device, in fp32 unless it allows `passing_dtype`."""
    answers = [
        {
            name: torch.from_numpy(x).to(mimi.device, non_blocking=True)
            for name, x in r.found.items()
        }
        for r in requests
    ]
    for exact in (True, False):
        jobs = [
            (request, answer, torch.from_numpy(request.audio))
            for request, answer in zip(requests, answers, strict=True)
            if request.audio is not None and request.exact == exact
        ]
        reduced = not exact and passing_dtype != torch.float32 and mimi.device.type == "cuda"
        with torch.autocast("cuda", passing_dtype) if reduced else nullcontext():
            results = mimi.encode_clips([audio for _, _, audio in jobs])
        for (request, answer, _), encoded in zip(jobs, results, strict=True):
            for name in request.fields:
                answer[name] = getattr(encoded, name)
                if request.stem is not None:
                    np.save(file := io.BytesIO(), answer[name].cpu().numpy())
                    write_entry(Path(f"{request.stem}.{name}.npy"), file.getvalue())
    return answers
