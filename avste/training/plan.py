"""Which clips a run uses, and in which steps."""

import logging
import statistics
from collections.abc import Iterator
from dataclasses import replace

from avste.data.config import VarietyConfig
from avste.data.manifest import Clip
from avste.data.reader import Reader
from avste.data.sampling import Sampler
from avste.errors import InputError
from avste.runtime.seeds import generator
from avste.training.config import RunConfig

log = logging.getLogger(__name__)


class Plan:
    """The corpus, and beside it a share of the recordings that `variety.speech` lists.

    Those are cut to the corpus's median length, so that they share its batches.
    Each epoch takes its share of the pieces in turn, and some are kept for validation.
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
        self.corpus_clips, frames = len(self.train), [clip.frames for clip in self.train]
        self.speech_slots = 0
        if variety and (share := variety.speech_share):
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


def _cut(clip: Clip, seconds: float) -> list[Clip]:
    seconds, start_s = min(seconds, clip.seconds), clip.start_s or 0
    return [
        replace(
            clip, id=f"{clip.id}#{n}", start_s=start_s + n * seconds, seconds=seconds, words=None
        )
        for n in range(int(clip.seconds / seconds))
    ]
