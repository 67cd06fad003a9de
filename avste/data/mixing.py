"""Mixing noise and other talkers into a clip (paper, section 4.2).

A mixture is a function of the seed, the clip's id and the epoch, and of nothing else.
"""

import logging
import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from avste.data.config import CLEAN, ConditionsConfig, NoiseConfig
from avste.data.manifest import Clip
from avste.data.reader import Reader
from avste.errors import InputError, UnusableClip
from avste.media.audio import Audio
from avste.runtime.seeds import generator

log = logging.getLogger(__name__)

MAX_DRAWS = 100


class Condition(NamedTuple):
    source: str = CLEAN
    snr_db: float | None = None

    def __str__(self) -> str:
        return self.source if self.snr_db is None else f"{self.source}_{self.snr_db:g}dB"


class Mixture(NamedTuple):
    audio: Audio
    target: Audio  # the clean clip, at the level that it has in `audio`
    condition: Condition
    gain: float = 1.0
    interferers: tuple[str, ...] = ()


def rms(audio: Audio) -> float:
    return math.sqrt(np.square(audio).mean(dtype=np.float64))


def add_up(speech: Audio, noise: Audio | None) -> tuple[Audio, float]:
    """The mixture, and the gain that kept it from clipping.

    The gain is a power of two. It scales exactly, and each clip has only a few clean targets.
    """
    if noise is None:
        return speech, 1.0
    mixed = speech + noise
    gain = 2.0 ** -math.ceil(math.log2(max(1.0, float(np.abs(mixed).max()))))
    return mixed * np.float32(gain), gain


class Mixer:
    def __init__(self, config: NoiseConfig, split: str, reader: Reader) -> None:
        self.config, self.split, self.seed, self.reader = config, split, config.seed, reader
        self.pools: dict[str, list[Clip]] = {}
        self.several_speakers: dict[str, bool] = {}
        self.unreadable: set[str] = set()

    def open(self, sources: Sequence[str] | None = None) -> None:
        """Read the manifests of `sources`, by default those that training draws from."""
        if sources is None:
            sources = [name for name, source in self.config.sources.items() if source.share]
        for name in sources:
            if name not in self.config.sources:
                raise InputError(
                    f"no noise source {name!r}; known: {', '.join(self.config.sources)}"
                )
            manifest = self.config.sources[name].manifest(self.split)
            if manifest is None:
                raise InputError(f"noise.sources.{name}.{self.split} names no manifest")
            pool = self.pools[name] = self.reader.manifest(manifest)
            self.several_speakers[name] = any(clip.speaker != pool[0].speaker for clip in pool)

    def open_grid(self, grid: ConditionsConfig) -> list[Condition]:
        """Read what an evaluation grid needs, and list its conditions."""
        sources = grid.sources
        if sources is None:
            sources = [name for name, s in self.config.sources.items() if s.manifest(self.split)]
        self.open(sources)
        noisy = [Condition(name, snr_db) for name in sources for snr_db in grid.snr_db]
        if not (noisy or grid.clean):
            raise InputError("the options under `conditions` leave none")
        return list(dict.fromkeys([Condition(), *noisy] if grid.clean else noisy))

    def draw_condition(self, clip: Clip, epoch: int) -> Condition:
        random = generator("condition", self.seed, clip.id, epoch)
        shares = np.array(list(self.config.shares.values()))
        source = list(self.config.shares)[random.choice(len(shares), p=shares / shares.sum())]
        if source == CLEAN:
            return Condition()
        return Condition(source, random.uniform(self.config.min_snr_db, self.config.max_snr_db))

    def mix(self, clip: Clip, epoch: int = 0, condition: Condition | None = None) -> Mixture:
        """Mix under `condition`, or under one drawn for this epoch."""
        speech = self.reader.audio(clip)
        if clip.condition is not None:
            return self._already_mixed(clip, speech)
        condition = condition or self.draw_condition(clip, epoch)
        noise, interferers = self.noise(clip, len(speech), rms(speech), condition, epoch)
        mixed, gain = add_up(speech, noise)
        return Mixture(mixed, speech * np.float32(gain), condition, gain, interferers)

    def noise(
        self, clip: Clip, samples: int, speech_rms: float, condition: Condition, epoch: int
    ) -> tuple[Audio | None, tuple[str, ...]]:
        """The noise for a clip, scaled by whole-clip RMS, and the ids of its clips.

        Which noise is drawn does not depend on the SNR, so a column of SNRs differs in level alone.
        """
        if condition.snr_db is None:
            return None, ()
        if speech_rms < self.config.silent_rms:
            raise UnusableClip("silent, so it has no SNR", clip.audio)
        noise, interferers = self._draw_noise(clip, samples, condition.source, epoch)
        gain = speech_rms / rms(noise) / 10 ** (condition.snr_db / 20)
        return noise * np.float32(gain), interferers

    def _already_mixed(self, clip: Clip, audio: Audio) -> Mixture:
        gain = clip.gain or 1.0
        target = self.reader.clean_audio(clip) * np.float32(gain)
        if len(target) != len(audio):
            raise UnusableClip("mixture and clean audio differ in length", clip.audio)
        return Mixture(audio, target, Condition(clip.condition or CLEAN, clip.snr_db), gain)

    def _draw_noise(
        self, target: Clip, samples: int, source: str, epoch: int
    ) -> tuple[Audio, tuple[str, ...]]:
        """The sum of some other clips, each at its own level."""
        random = generator("noise", self.seed, target.id, epoch, source)
        config, pool = self.config.sources[source], self.pools[source]
        wanted = random.integers(config.min_clips, config.max_clips, endpoint=True)
        chosen: dict[str, Audio] = {}
        cause = "it holds only the target, the target's speaker, or silence"
        for draw in range(MAX_DRAWS):
            if draw == MAX_DRAWS // 2:  # the target's speaker may fill nearly all of the pool
                pool = [clip for clip in pool if self._may_interfere(clip, target, source)]
            if not pool or len(chosen) == wanted:
                break
            other = pool[random.integers(len(pool))]
            if other.id in chosen or not self._may_interfere(other, target, source):
                continue
            try:
                stretch = cover(self.reader, other, samples, random)
            except UnusableClip as error:
                cause = str(error)
                if other.audio not in self.unreadable:
                    self.unreadable.add(other.audio)
                    log.warning("Drawing another noise clip; %s", error)
                continue
            if rms(stretch) >= self.config.silent_rms:
                chosen[other.id] = stretch
        if not chosen:
            raise InputError(f"the source {source!r} has no noise for {target.id}: {cause}")
        return np.sum(list(chosen.values()), axis=0), tuple(chosen)

    def _may_interfere(self, other: Clip, target: Clip, source: str) -> bool:
        if other.audio == target.audio or other.id == target.id:
            return False
        same_speaker = target.speaker is not None and other.speaker == target.speaker
        return not (same_speaker and self.several_speakers[source])


def cover(reader: Reader, clip: Clip, samples: int, random: np.random.Generator) -> Audio:
    """`samples` of `clip` from a random start. A short clip is looped."""
    if clip.samples > samples:
        start = int(random.integers(clip.samples - samples, endpoint=True))
        return np.resize(reader.stretch(clip, start, samples), samples)
    audio = reader.audio(clip)
    return np.resize(np.roll(audio, -random.integers(len(audio))), samples)
