"""Mixing noise and other talkers into a clip (paper, section 4.2).

A mixture is a function of the seed, the clip's id and the epoch, and of nothing else.
"""

import logging
import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from avste.data.config import CLEAN, ConditionsConfig, NoiseConfig, VarietyConfig
from avste.data.manifest import Clip
from avste.data.reader import Reader
from avste.errors import InputError, UnusableClip
from avste.media.audio import Audio
from avste.media.resample import resample
from avste.rates import SAMPLE_RATE
from avste.runtime.seeds import generator

log = logging.getLogger(__name__)

SILENT_RMS = 1e-4  # -80 dB, a few 16-bit steps: scaling that up would mix in rounding noise
MAX_DRAWS = 100
STRANGER_SPEEDS = (0.8, 0.9, 1.12, 1.25, 1.4)
QUIET_HALVINGS, MILD_DB, RAMP_SAMPLES = 3, 20, 160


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
    speed: float = 1.0  # at any other, the target has become a stranger's voice


def rms(audio: Audio) -> float:
    return math.sqrt(np.square(audio).mean(dtype=np.float64))


def add_noise(
    clean: Audio, noise: Audio, snr_db: float, envelope: Audio | None = None
) -> tuple[Audio, float]:
    """The mixture, by whole-clip RMS, and the gain that kept it from clipping.

    The gain is a power of two. It scales exactly, and each clip has only a few clean targets.
    """
    noise = noise * np.float32(rms(clean) / rms(noise) / 10 ** (snr_db / 20))
    mixed = clean + (noise if envelope is None else noise * envelope)
    gain = 2.0 ** -math.ceil(math.log2(max(1.0, float(np.abs(mixed).max()))))
    return mixed * np.float32(gain), gain


def _burst(samples: int, random: np.random.Generator) -> Audio:
    """On between two random moments, or off between them, with short ramps."""
    start, stop = np.sort(random.integers(samples, size=2))
    time = np.arange(samples, dtype=np.float32)
    inside = np.clip(np.minimum(time - start, stop - time) / RAMP_SAMPLES, 0, 1).astype(np.float32)
    return inside if random.random() < 0.5 else 1 - inside


class Mixer:
    def __init__(
        self, config: NoiseConfig, split: str, reader: Reader, variety: VarietyConfig | None = None
    ) -> None:
        self.config, self.split, self.seed, self.reader = config, split, config.seed, reader
        self.variety = variety or VarietyConfig()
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

    def mix(
        self,
        clip: Clip,
        epoch: int = 0,
        condition: Condition | None = None,
        noise_epoch: int | None = None,
    ) -> Mixture:
        """Mix under `condition`, or under one drawn for this epoch.

        The SNR has no say in which noise is drawn, so a column of SNRs differs in level alone.
        `noise_epoch` draws other noise, and leaves all else as it is in `epoch`.
        """
        audio = self.reader.audio(clip)
        if clip.condition is not None:
            return self._already_mixed(clip, audio)
        condition = condition or self.draw_condition(clip, epoch)
        speed, random = 1.0, generator("voice", self.seed, clip.id, epoch)
        if clip.video and random.random() < self.variety.stranger_share:
            speed = float(random.choice(STRANGER_SPEEDS))
            played = resample(audio, round(SAMPLE_RATE * speed), SAMPLE_RATE)[: len(audio)]
            audio = np.pad(played, (0, len(audio) - len(played)), mode="symmetric")
        random = generator("variety", self.seed, clip.id, epoch)
        shares = (self.variety.quiet_share, self.variety.mild_share, self.variety.burst_share)
        quiet, mild, burst = random.random(3) < shares
        if quiet:
            audio = audio * np.float32(2.0 ** -random.integers(1, QUIET_HALVINGS + 1))
        if condition.snr_db is None:
            return Mixture(audio, audio, condition, speed=speed)
        if rms(audio) < SILENT_RMS:
            raise UnusableClip("silent, so it has no SNR", clip.audio)
        noise_epoch = epoch if noise_epoch is None else noise_epoch
        noise, interferers = self._draw_noise(clip, len(audio), condition.source, noise_epoch)
        snr_db = condition.snr_db + (random.uniform(0, MILD_DB) if mild else 0)
        mixed, gain = add_noise(audio, noise, snr_db, _burst(len(audio), random) if burst else None)
        condition = condition._replace(snr_db=snr_db)
        return Mixture(mixed, audio * np.float32(gain), condition, gain, interferers, speed)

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
                stretch = self._cover(other, samples, random)
            except UnusableClip as error:
                cause = str(error)
                if other.audio not in self.unreadable:
                    self.unreadable.add(other.audio)
                    log.warning("Drawing another noise clip; %s", error)
                continue
            if rms(stretch) >= SILENT_RMS:
                chosen[other.id] = stretch
        if not chosen:
            raise InputError(f"the source {source!r} has no noise for {target.id}: {cause}")
        return np.sum(list(chosen.values()), axis=0), tuple(chosen)

    def _may_interfere(self, other: Clip, target: Clip, source: str) -> bool:
        if other.audio == target.audio or other.id == target.id:
            return False
        same_speaker = target.speaker is not None and other.speaker == target.speaker
        return not (same_speaker and self.several_speakers[source])

    def _cover(self, clip: Clip, samples: int, random: np.random.Generator) -> Audio:
        """`samples` of `clip` from a random start. A short clip is looped."""
        if clip.samples > samples:
            start = int(random.integers(clip.samples - samples, endpoint=True))
            return np.resize(self.reader.stretch(clip, start, samples), samples)
        audio = self.reader.audio(clip)
        return np.resize(np.roll(audio, -random.integers(len(audio))), samples)
