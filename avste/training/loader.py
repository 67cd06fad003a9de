"""The enhancer's data loader: it pads examples, and looks Mimi's work on them up in the cache."""

from dataclasses import dataclass

import numpy as np
import torch

from avste.codec.cache import Cache
from avste.data.examples import Examples, MixedExample
from avste.data.loading import BatchLoader, LoadRequest
from avste.data.manifest import Clip
from avste.rates import SAMPLE_RATE, VIEW_PIXELS, count_frames
from avste.training.batch import Batch


@dataclass(kw_only=True)
class EnhancerLoader(BatchLoader):
    examples: Examples
    cache: Cache
    # The fields of Mimi's `Encoded` that are wanted of each mixture, and of each target.
    noisy_fields: tuple[str, ...]
    clean_fields: tuple[str, ...] = ("codes",)

    def example(self, clip: Clip, request: LoadRequest) -> MixedExample:
        return self.examples.make(clip, request.epoch, request.condition)

    def collate(self, examples: list[MixedExample]) -> Batch:
        samples = [len(mixed.mixture) for mixed in examples]
        shape = (len(examples), count_frames(max(samples)))
        audio = np.zeros((len(examples), max(samples)), np.float32)
        mouth = np.zeros((*shape, VIEW_PIXELS, VIEW_PIXELS), np.uint8)
        present, flags = np.zeros(shape, bool), np.zeros((3, len(examples)), bool)
        noisy, clean = [], []
        for row, (example, mixture, target, encoder_audio) in enumerate(examples):
            frames, margin = (
                len(example.mouths.frames),
                example.mouths.frames.shape[-1] - VIEW_PIXELS,
            )
            middle = slice(margin // 2, margin // 2 + VIEW_PIXELS)
            audio[row, : samples[row]] = encoder_audio
            mouth[row, :frames] = example.mouths.frames[:, middle, middle]
            present[row, :frames] = example.mouths.present
            flags[:, row] = example.other_voice, example.keep_audio, example.keep_mimi

            recurs = bool(self.examples.fixed_mixtures or example.clip.condition)
            noisy.append(self.cache.request(mixture, SAMPLE_RATE, self.noisy_fields, recurs))
            # Clean input must equal its target, and what is stored must be exact.
            noisy[-1].exact = recurs or example.noise is None
            clean.append(self.cache.request(target, SAMPLE_RATE, self.clean_fields, True))
        return Batch(
            ids=[mixed.example.clip.id for mixed in examples],
            samples=samples,
            audio=torch.from_numpy(audio),
            mouth=torch.from_numpy(mouth),
            present=torch.from_numpy(present),
            flags=torch.from_numpy(flags),
            noisy=noisy,
            clean=clean,
        )
