"""The enhancer's data loader: it pads examples, and looks Mimi's work on them up in the cache."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from avste.codec.cache import Cache, Request, stored_bytes
from avste.data.examples import Examples, MixedExample
from avste.data.loading import BatchLoader, LoadRequest
from avste.data.manifest import Clip
from avste.media.resample import resample
from avste.rates import (
    MIMI_SAMPLE_RATE,
    SAMPLE_RATE,
    SAMPLES_PER_FRAME,
    VIEW_PIXELS,
    count_frames,
    count_mimi_samples,
    count_tokens,
)
from avste.runtime.seeds import generator
from avste.training.batch import Batch
from avste.training.shapes import Shapes


class Row(NamedTuple):
    mixed: MixedExample
    with_mimi: bool  # False trains only what comes before Mimi
    source: str | None = None  # of its noise, in validation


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
    pad_shapes: bool = False
    validates: bool = False

    @cached_property
    def shapes(self) -> Shapes:
        return Shapes(clip.frames for clip in self.clips)

    def cache_bytes(self, targets: int, mixtures: int) -> int:
        """What so many versions of each clip's clean and noisy audio take, if they are stored."""
        tokens = [count_tokens(clip.samples) for clip in self.clips]
        fields = self.clean_fields_without_mimi if self.mimi_share == 0 else self.clean_fields
        clean = stored_bytes(tokens, fields) if self.examples.targets_recur else 0
        recurring = [n for n, c in zip(tokens, self.clips, strict=True) if self._noise_recurs(c)]
        return targets * clean + mixtures * stored_bytes(recurring, self.noisy_fields)

    def example(self, clip: Clip, request: LoadRequest) -> Row:
        draw = generator("mimi", self.examples.mixer.seed, clip.id, request.epoch).random()
        mixed = self.examples.make(clip, request.epoch, request.condition)
        source = self.source(clip, request.epoch) if self.validates else None
        return Row(mixed, self.mimi_share is None or draw < self.mimi_share, source)

    def source(self, clip: Clip, mixture: int) -> str:
        """Of the noise in one of a validation clip's mixtures."""
        return clip.condition or self.examples.mixer.draw_condition(clip, mixture).source

    def kind(self, example: Row) -> bool:
        return example.with_mimi

    def collate(self, examples: list[Row]) -> Batch:
        rows, with_mimi = [row.mixed for row in examples], examples[0].with_mimi
        parts, samples = [row.example for row in rows], [len(row.mixture) for row in rows]
        height, width = self._shape(len(rows), max(samples))
        by_sample, by_frame = (height, width), (height, count_frames(width))
        mouth = np.zeros((*by_frame, VIEW_PIXELS, VIEW_PIXELS), np.uint8)
        for padded, (frames, present) in zip(mouth, (part.mouths for part in parts), strict=False):
            if present.any():
                margin = (frames.shape[-1] - VIEW_PIXELS) // 2
                middle = slice(margin, margin + VIEW_PIXELS)
                padded[: len(frames)] = frames[:, middle, middle]

        mimi_audio = None
        if with_mimi and self.mimi_share is not None:
            resampled = [resample(row.mixture, SAMPLE_RATE, MIMI_SAMPLE_RATE) for row in rows]
            mimi_audio = _pad(resampled, (height, count_mimi_samples(width)))
        flags = [np.array([p.other_voice, p.keep_audio, p.keep_mimi]) for p in parts]
        clean_fields = self.clean_fields if with_mimi else self.clean_fields_without_mimi
        recur = self.examples.targets_recur
        return Batch(
            ids=[part.clip.id for part in parts],
            samples=samples,
            audio=_pad([row.encoder_audio for row in rows], by_sample),
            mouth=torch.from_numpy(mouth),
            present=_pad([part.mouths.present for part in parts], by_frame),
            flags=_pad(flags, (height, 3)).T,
            noisy=[self._noisy(row) for row in rows if self.noisy_fields],
            clean=[
                self.cache.request(row.target, SAMPLE_RATE, clean_fields, recur)
                for row in rows
                if clean_fields
            ],
            target=_pad([row.target for row in rows], by_sample),
            mimi_audio=mimi_audio,
            cue=_pad([part.cue for part in parts], by_frame),
            simulated_cue=_pad([part.simulated_cue for part in parts], by_frame),
            paused=_pad([part.paused for part in parts], by_frame),
            sources=tuple(row.source for row in examples if row.source),
        )

    def _shape(self, rows: int, samples: int) -> tuple[int, int]:
        """A batch's rows and samples, with its padding."""
        if not self.pad_shapes:
            return rows, samples
        budget = min(self.batch_frames, self.request_frames or self.batch_frames)
        rows, frames = self.shapes.padded(rows, count_frames(samples), budget)
        return rows, frames * SAMPLES_PER_FRAME

    def _noise_recurs(self, clip: Clip) -> bool:
        return bool(self.examples.fixed_mixtures or clip.condition)

    def _noisy(self, row: MixedExample) -> Request:
        recurs = self._noise_recurs(row.example.clip)
        return self.cache.request(row.mixture, SAMPLE_RATE, self.noisy_fields, recurs)


def _pad(arrays: Sequence[NDArray[Any]], shape: tuple[int, int]) -> Tensor:
    padded = np.zeros((*shape, *arrays[0].shape[1:]), arrays[0].dtype)
    for row, array in zip(padded, arrays, strict=False):
        row[: len(array)] = array
    return torch.from_numpy(padded)
