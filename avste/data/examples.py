"""The enhancer's batches: mixtures, mouths, and what to ask of Mimi."""

from collections.abc import Container
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
import torch

from avste.codec.cache import Cache
from avste.data.damage import damage
from avste.data.loading import Loader, Order
from avste.data.manifest import Clip
from avste.data.mixing import MAX_DRAWS, Mixer, Mixture
from avste.media.audio import Audio
from avste.media.video import Mouths
from avste.model.batch import Batch
from avste.model.config import LATENT_OF, ModelConfig
from avste.rates import MOUTH_PIXELS, SAMPLE_RATE, VIEW_PIXELS, count_frames
from avste.runtime.seeds import generator


class Example(NamedTuple):
    clip: Clip
    mixture: Mixture  # what Mimi hears, and the target
    audio: Audio  # what the filterbank hears
    mouths: Mouths | None


@dataclass(kw_only=True)
class Examples(Loader):
    mixer: Mixer
    cache: Cache
    model: ModelConfig
    fixed_mixtures: int | None = 1  # None: each epoch has its own, which are not worth caching
    augment: bool = False
    target_fields: tuple[str, ...] = ("codes",)  # of Mimi's work on the clean audio
    strangers: Container[str] = ()  # ids of clips whose voices are not the corpus's
    damages: dict[str, float] = field(default_factory=dict)  # the share of clips for each kind

    def example(self, clip: Clip, order: Order) -> Example:
        epoch = order.epoch % self.fixed_mixtures if self.fixed_mixtures else order.epoch
        mixture = self.mixer.mix(clip, epoch, order.condition)
        audio = self._sound(clip, mixture, order, epoch)
        return Example(clip, mixture, audio, self._view(clip, mixture, order.epoch))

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

    def _sound(self, clip: Clip, mixture: Mixture, order: Order, fixed_epoch: int) -> Audio:
        """A fixed mixture is soon learned by heart. Only Mimi is too slow for new noise."""
        draw = generator("fresh", self.mixer.seed, clip.id, order.epoch).random()
        if order.epoch == fixed_epoch or draw >= self.mixer.variety.fresh_share:
            return mixture.audio
        fresh = self.mixer.mix(clip, fixed_epoch, order.condition, order.epoch)
        return fresh.audio * np.float32(mixture.gain / fresh.gain)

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

    def collate(self, examples: list[Example]) -> Batch:
        samples = [len(example.audio) for example in examples]
        shape = (len(examples), count_frames(max(samples)))
        audio = np.zeros((len(examples), max(samples)), np.float32)
        mouth = np.zeros((*shape, VIEW_PIXELS, VIEW_PIXELS), np.uint8)
        present = np.zeros(shape, bool)
        heard, clean, fields = [], [], ("codes", LATENT_OF[self.model.logits])
        for row, (clip, mixture, sound, mouths) in enumerate(examples):
            audio[row, : samples[row]] = sound
            if mouths is not None:
                mouth[row, : len(mouths.frames)] = mouths.frames
                present[row, : len(mouths.frames)] = mouths.present
            recurs = bool(self.fixed_mixtures or clip.condition)
            heard.append(self.cache.request(mixture.audio, SAMPLE_RATE, fields, recurs))
            # Clean input must equal its target, and what is stored must be exact.
            heard[-1].exact = recurs or mixture.condition.snr_db is None
            clean.append(self.cache.request(mixture.target, SAMPLE_RATE, self.target_fields, True))
        ids = [example.clip.id for example in examples]
        strangers = [e.mixture.speed != 1 or e.clip.id in self.strangers for e in examples]
        audio_t, mouth_t, present_t = map(torch.from_numpy, (audio, mouth, present))
        return Batch(ids, samples, strangers, audio_t, mouth_t, present_t, heard, clean)
