"""Which clips to use, and what to mix into them."""

import math
from dataclasses import dataclass, field
from typing import Any

from avste.errors import InputError
from avste.options.checks import at_least

CLEAN = "clean"
SPLITS = ("train", "valid", "test")
SECTIONS = ("audio", "noise", "video", "features")  # of augmentations, in the order of their use
MAX_SNR_DB = 100
MIN_MOUTH_SHARE = 0.5  # of its frames; `prepare` skips a clip with fewer
MAX_CLIP_S = 120  # clips run whole and in batches, with an attention mask of their length squared
SILENT_RMS = 1e-4  # -80 dB, a few 16-bit steps: scaling that up would mix in rounding noise


@dataclass(kw_only=True)
class DataConfig:
    root: str = "data"  # other options refer to it
    dialogues: str | None = None  # and, in a corpus of dialogues, to its folder
    train: str | None = None
    valid: str | None = None
    test: str | None = None
    # With n, epoch e repeats the mixtures of epoch e % n, and Mimi's work on them is cached.
    fixed_mixtures: int | None = None
    memory_mb: int = 0  # decoded clips that each process may keep; worth it for a small corpus

    def __post_init__(self) -> None:
        at_least(1, "data.", fixed_mixtures=self.fixed_mixtures)
        at_least(0, "data.", memory_mb=self.memory_mb)

    def manifest(self, split: str) -> str:
        path = getattr(self, split) if split in SPLITS else None
        if not isinstance(path, str):
            raise InputError(
                f"no manifest for the split {split!r}: set data.train, .valid or .test"
            )
        return path


@dataclass(kw_only=True)
class SourceConfig:
    """One kind of interference, with a manifest for each split."""

    share: float = 0.0  # of training clips; a source with none is only evaluated
    train: str | None = None
    valid: str | None = None  # by default the same as `train`
    test: str | None = None
    min_clips: int = 1  # how many are mixed in at once
    max_clips: int = 1

    def __post_init__(self) -> None:
        at_least(0, "a source's ", share=self.share)
        at_least(1, "a source's ", min_clips=self.min_clips)
        at_least(self.min_clips, "a source's ", max_clips=self.max_clips)

    def manifest(self, split: str) -> str | None:
        return {"train": self.train, "valid": self.valid or self.train, "test": self.test}[split]


@dataclass(kw_only=True)
class NoiseConfig:
    seed: int = 0  # of the mixtures
    clean_share: float = 0.2
    min_snr_db: float = -10.0
    max_snr_db: float = 10.0
    silent_rms: float = SILENT_RMS
    sources: dict[str, SourceConfig] = field(default_factory=dict)

    def __post_init__(self) -> None:
        at_least(0, "noise.", clean_share=self.clean_share)
        at_least(1e-12, "noise.", silent_rms=self.silent_rms)
        if not -MAX_SNR_DB <= self.min_snr_db <= self.max_snr_db <= MAX_SNR_DB:
            raise InputError(
                f"noise.min_snr_db to .max_snr_db must rise, within {MAX_SNR_DB} dB of 0"
            )
        if CLEAN in self.sources:
            raise InputError(f"a noise source cannot be called {CLEAN!r}")
        if not math.isclose(total := sum(self.shares.values()), 1, abs_tol=1e-3):
            raise InputError(
                f"noise.clean_share and the sources' shares add up to {total:g}, not 1"
            )

    def training_manifests(self) -> list[str | None]:
        drawn = [source for source in self.sources.values() if source.share]
        return [source.manifest(split) for source in drawn for split in ("train", "valid")]

    @property
    def shares(self) -> dict[str, float]:
        return {CLEAN: self.clean_share} | {name: s.share for name, s in self.sources.items()}


@dataclass(kw_only=True)
class CorpusConfig:
    """A corpus that scenes are made from, beside `data`."""

    share: float
    train: str
    valid: str | None = None  # by default, some speakers of `train` are kept for it


@dataclass(kw_only=True)
class ScenesConfig:
    """How utterances are joined. configs/scenes/ explains the options."""

    seconds: list[float] = field(default_factory=lambda: [4.0, 4.0, 4.0, 12.0])
    count: int = 32
    pause_share: float = 0.5
    opening_pause_share: float = 0.15
    late_start_share: float = 0.5
    min_pause_s: float = 0.3
    max_pause_s: float = 10.0
    level_db: float | None = None
    speaker_exponent: float = 0.5
    onset_db: float = 20.0
    lips_lead_frames: int = 6
    min_idle_frames: int = 4
    turn_share: float = 0.1
    room_tone_db: float = 30.0
    corpora: dict[str, CorpusConfig] = field(default_factory=dict)

    def __post_init__(self) -> None:
        shares = {name: value for name, value in vars(self).items() if name.endswith("_share")}
        at_least(0, "scenes.", **shares, lips_lead_frames=self.lips_lead_frames)
        at_least(0, "scenes.corpora.", **{name: c.share for name, c in self.corpora.items()})
        at_least(1, "scenes.", count=self.count)
        at_least(2, "scenes.", min_idle_frames=self.min_idle_frames)
        if not (self.seconds and all(0 < seconds <= MAX_CLIP_S for seconds in self.seconds)):
            raise InputError(f"scenes.seconds must list lengths above 0 and up to {MAX_CLIP_S}")
        if not 0 < self.min_pause_s <= self.max_pause_s <= MAX_CLIP_S:
            raise InputError(f"scenes.min_pause_s to .max_pause_s must rise, up to {MAX_CLIP_S}")


@dataclass(kw_only=True)
class VarietyConfig:
    """Data augmentation: what training adds to the corpus and its noise. See configs/variety/."""

    speech: str | None = None  # a manifest of audio alone, for voices that the corpus lacks
    speech_share: float = 0.0
    speech_valid_share: float = 0.05  # of its recordings, which are kept for validation
    fresh_share: float = 0.0  # of the examples that repeat a target, but get new noise
    scenes: ScenesConfig | None = None  # None trains on the clips as they are
    # Registered augmentations by name, each with its share of the clips or with its options.
    audio: dict[str, Any] = field(default_factory=dict)
    noise: dict[str, Any] = field(default_factory=dict)
    video: dict[str, Any] = field(default_factory=dict)
    features: dict[str, Any] = field(default_factory=dict)

    def __post_init__(self) -> None:
        shares = {name: value for name, value in vars(self).items() if name.endswith("_share")}
        at_least(0, "variety.", **shares)
        if self.fresh_share > 1 or max(self.speech_share, self.speech_valid_share) >= 1:
            raise InputError("the shares under `variety` are fractions, and speech's are below 1")
        if self.speech_share and not self.speech:
            raise InputError("variety.speech_share needs a manifest in variety.speech")
        if sum(corpus.share for corpus in self.other_corpora) >= 1:
            raise InputError("variety.speech_share and the other corpora leave `data` no share")

    def manifests(self) -> list[str | None]:
        """Every manifest that it reads, once the augmentations' options are resolved."""
        options = [chosen for section in SECTIONS for chosen in vars(self)[section].values()]
        corpora = self.scenes.corpora.values() if self.scenes else ()
        return [
            self.speech,
            *(manifest for corpus in corpora for manifest in (corpus.train, corpus.valid)),
            *(getattr(chosen, "manifest", None) for chosen in options),
        ]

    @property
    def other_corpora(self) -> list[CorpusConfig]:
        """What scenes are made from beside `data`."""
        speech = CorpusConfig(share=self.speech_share, train=self.speech or "")
        corpora = [speech, *(self.scenes.corpora.values() if self.scenes else ())]
        return [corpus for corpus in corpora if corpus.share]


@dataclass(kw_only=True)
class ConditionsConfig:
    """The grid of the paper's Table 1: clean, then each source at each SNR."""

    clean: bool = True
    sources: list[str] | None = None  # by default, all that have a manifest for the split
    snr_db: list[float] = field(default_factory=lambda: [10.0, 5.0, 0.0, -5.0, -10.0])

    def __post_init__(self) -> None:
        if not all(abs(snr_db) <= MAX_SNR_DB for snr_db in self.snr_db):
            raise InputError(f"conditions.snr_db must lie within {MAX_SNR_DB} dB of zero")


@dataclass(kw_only=True)
class MixConfig:
    output: str
    data: DataConfig
    noise: NoiseConfig
    split: str = "test"
    # How many mixtures of each clip to draw as training would. None writes `conditions`.
    copies: int | None = None
    conditions: ConditionsConfig = field(default_factory=ConditionsConfig)
    seed: int = 0
    accept_other_code: bool = False  # keep finished mixtures although the code has changed since

    def __post_init__(self) -> None:
        at_least(1, "", copies=self.copies)
