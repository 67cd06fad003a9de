"""Which clips a run uses, and in which steps."""

import logging
import math
import statistics
from collections.abc import Iterator
from dataclasses import replace

from avste.data.config import ScenesConfig, VarietyConfig
from avste.data.manifest import Clip
from avste.data.reader import WHOLE_READ_S, Reader
from avste.data.sampling import Sampler
from avste.data.scenes import Corpus, Scenes, by_speaker, scene_clips
from avste.errors import InputError
from avste.runtime.seeds import generator
from avste.training.config import RunConfig

log = logging.getLogger(__name__)


class Plan:
    """Scenes, or else the corpus's clips with a share of the recordings of `variety.speech`.

    An epoch of scenes is as long as the corpora together. Without scenes, the recordings are cut to
    the corpus's median length, so that they share its batches. Each epoch takes its share of those
    pieces in turn, and some are kept for validation.
    """

    def __init__(
        self,
        config: RunConfig,
        reader: Reader,
        variety: VarietyConfig | None = None,
        seed: int = 0,
    ) -> None:
        self.config, self.reader, options = config, reader, config.trainer
        self.train, self.valid = self._corpus("train"), self._corpus("valid")
        self.scenes: dict[str, Scenes] = {}  # by split
        if variety and variety.scenes:
            if any(clip.condition for clip in (*self.train, *self.valid)):
                log.info("Training on the mixtures as they are, and not on scenes.")
            else:
                self._use_scenes(variety, variety.scenes, seed)
        self.corpus_clips, frames = len(self.train), [clip.frames for clip in self.train]
        self.speech_slots = 0
        if variety and not self.scenes and (share := variety.speech_share):
            typical = statistics.median_low(clip.seconds for clip in self.train)
            pieces, held_out = self._speech(variety, typical, seed)
            self.speech_slots = max(1, round(len(self.train) * share / (1 - share)))
            frames += [max(piece.frames for piece in pieces)] * self.speech_slots
            self.valid += held_out[: max(1, round(len(self.valid) * share / (1 - share)))]
            self.train += pieces
        self.sampler = Sampler(frames, options.batch_frames, config.seed)
        self.total_steps = options.steps or options.epochs * self.sampler.steps_per_epoch

    def steps(self, first: int) -> Iterator[tuple[int, list[int]]]:
        """The epoch of each step, and its indices into `train`."""
        corpus, pieces = self.corpus_clips, len(self.train) - self.corpus_clips
        fixed = self.config.data.fixed_mixtures
        for epoch, slots in self.sampler.steps(first, self.total_steps):
            turn = (epoch % fixed if fixed else epoch) * self.speech_slots - corpus
            yield (
                epoch,
                [slot if slot < corpus else corpus + (turn + slot) % pieces for slot in slots],
            )

    def _corpus(self, split: str) -> list[Clip]:
        options, manifest = self.config.trainer, self.config.data.manifest(split)
        limit, listed = (
            min(options.max_clip_frames, options.batch_frames),
            self.reader.manifest(manifest),
        )
        clips = [clip for clip in listed if clip.frames <= limit]
        why = f"longer than {limit} frames (trainer.max_clip_frames and .batch_frames)"
        if not clips:
            raise InputError(f"every clip of {manifest} is {why}")
        if len(clips) < len(listed):
            log.warning("Leaving out %d clips of %s: %s", len(listed) - len(clips), manifest, why)
        return clips

    def _use_scenes(self, variety: VarietyConfig, config: ScenesConfig, seed: int) -> None:
        share = 1 - sum(corpus.share for corpus in variety.other_corpora)
        train, valid = [Corpus(self.train, share)], [Corpus(self.valid, share)]
        for corpus in variety.other_corpora:
            clips = self._pieces(corpus.train)
            if corpus.valid:
                held_out = self._pieces(corpus.valid)
            else:
                clips, held_out = _hold_out(clips, variety.speech_valid_share, seed)
            train.append(Corpus(clips, corpus.share))
            valid += [Corpus(held_out, corpus.share)] if held_out else []
        self.scenes = {
            split: Scenes(config, corpora, self.reader, seed)
            for split, corpora in (("train", train), ("valid", valid))
        }
        limit = min(self.config.trainer.max_clip_frames, self.config.trainer.batch_frames)
        seconds = {split: sum(c.seconds for c in s.clips) for split, s in self.scenes.items()}
        counts = {k: math.ceil(v / statistics.mean(config.seconds)) for k, v in seconds.items()}
        self.train = scene_clips(config, counts["train"], limit, "train")
        self.valid = scene_clips(config, min(config.count, counts["valid"]), limit, "valid")

    def _pieces(self, manifest: str) -> list[Clip]:
        """Its clips. Long recordings are cut up, since a scene reads each utterance whole."""
        return [
            piece
            for clip in self.reader.manifest(manifest)
            for piece in (_cut(clip, WHOLE_READ_S) if clip.seconds > WHOLE_READ_S else [clip])
        ]

    def _speech(
        self, variety: VarietyConfig, seconds: float, seed: int
    ) -> tuple[list[Clip], list[Clip]]:
        """Shuffled pieces for training, and pieces of other recordings for validation."""
        random, recordings = generator("speech", seed), self.reader.manifest(str(variety.speech))
        order = [recordings[index] for index in random.permutation(len(recordings))]
        held = int(len(order) * variety.speech_valid_share)

        def shuffled_pieces(clips: list[Clip]) -> list[Clip]:
            pieces = [piece for clip in clips for piece in _cut(clip, seconds)]
            return [pieces[index] for index in random.permutation(len(pieces))]

        return shuffled_pieces(order[held:]), shuffled_pieces(order[:held])


def _hold_out(clips: list[Clip], share: float, seed: int) -> tuple[list[Clip], list[Clip]]:
    """The clips of most speakers, and those of a `share` of them."""
    speakers = by_speaker(clips)
    order = generator("speakers", seed).permutation(len(speakers))
    held = int(len(speakers) * share)
    kept, held_out = (
        [c for n in part for c in speakers[n]] for part in (order[held:], order[:held])
    )
    return kept, held_out


def _cut(clip: Clip, seconds: float) -> list[Clip]:
    seconds, start_s = min(seconds, clip.seconds), clip.start_s or 0
    return [
        replace(
            clip, id=f"{clip.id}#{n}", start_s=start_s + n * seconds, seconds=seconds, words=None
        )
        for n in range(int(clip.seconds / seconds))
    ]
