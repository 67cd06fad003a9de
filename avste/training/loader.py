"""The enhancer's data loader: it pads examples, and looks Mimi's work on them up in the cache."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from avste.codec.cache import Cache, Request
from avste.data.examples import Examples, MixedExample
from avste.data.loading import BatchLoader, LoadRequest
from avste.data.manifest import Clip
from avste.media.resample import resample
from avste.rates import MIMI_SAMPLE_RATE, SAMPLE_RATE, VIEW_PIXELS, count_frames
from avste.runtime.seeds import generator
from avste.training.batch import Batch


class Row(NamedTuple):
    mixed: MixedExample
    with_mimi: bool  # False trains only what comes before Mimi


@dataclass(kw_only=True)
class EnhancerLoader(BatchLoader):
    examples: Examples
    cache: Cache
    # The fields of Mimi's `Encoded` that are wanted of each mixture, and of each target.
    noisy_fields: tuple[str, ...]
    clean_fields: tuple[str, ...] = ("codes",)
    # For a model with a mask: the share of clips whose masked audio goes through Mimi, and the
    # fields that are wanted of the other clips' targets.
    mimi_share: float | None = None
    clean_fields_without_mimi: tuple[str, ...] = ()

    def example(self, clip: Clip, request: LoadRequest) -> Row:
        draw = generator("mimi", self.examples.mixer.seed, clip.id, request.epoch).random()
        mixed = self.examples.make(clip, request.epoch, request.condition)
        return Row(mixed, self.mimi_share is None or draw < self.mimi_share)

    def kind(self, example: Row) -> bool:
        return example.with_mimi

    def collate(self, examples: list[Row]) -> Batch:
        rows, with_mimi = [row.mixed for row in examples], examples[0].with_mimi
        parts, samples = [row.example for row in rows], [len(row.mixture) for row in rows]
        mouth = np.zeros((len(rows), count_frames(max(samples)), *[VIEW_PIXELS] * 2), np.uint8)
        for padded, (frames, present) in zip(mouth, (part.mouths for part in parts), strict=True):
            if present.any():
                margin = (frames.shape[-1] - VIEW_PIXELS) // 2
                middle = slice(margin, margin + VIEW_PIXELS)
                padded[: len(frames)] = frames[:, middle, middle]

        mimi_audio = None
        if with_mimi and self.mimi_share is not None:
            mimi_audio = _pad([resample(r.mixture, SAMPLE_RATE, MIMI_SAMPLE_RATE) for r in rows])
        clean_fields = self.clean_fields if with_mimi else self.clean_fields_without_mimi
        recur = self.examples.targets_recur
        return Batch(
            ids=[part.clip.id for part in parts],
            samples=samples,
            audio=_pad([row.encoder_audio for row in rows]),
            mouth=torch.from_numpy(mouth),
            present=_pad([part.mouths.present for part in parts]),
            flags=torch.tensor([[p.other_voice, p.keep_audio, p.keep_mimi] for p in parts]).T,
            noisy=[self._noisy(row) for row in rows if self.noisy_fields],
            clean=[
                self.cache.request(row.target, SAMPLE_RATE, clean_fields, recur)
                for row in rows
                if clean_fields
            ],
            target=_pad([row.target for row in rows]),
            mimi_audio=mimi_audio,
            cue=_pad([part.cue for part in parts]),
            simulated_cue=_pad([part.simulated_cue for part in parts]),
            paused=_pad([part.paused for part in parts]),
        )

    def _noisy(self, row: MixedExample) -> Request:
        recurs = bool(self.examples.fixed_mixtures or row.example.clip.condition)
        request = self.cache.request(row.mixture, SAMPLE_RATE, self.noisy_fields, recurs)
        # Clean input must equal its target, and what is stored must be exact.
        request.exact = recurs or row.example.noise is None
        return request


def _pad(arrays: Sequence[NDArray[Any]]) -> Tensor:
    padded = np.zeros((len(arrays), max(map(len, arrays)), *arrays[0].shape[1:]), arrays[0].dtype)
    for row, array in zip(padded, arrays, strict=True):
        row[: len(array)] = array
    return torch.from_numpy(padded)
