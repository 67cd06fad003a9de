"""Options of `avste eval`."""

from dataclasses import dataclass, field
from typing import Any

from avste.data.config import ConditionsConfig, DataConfig, NoiseConfig, ScenesConfig, VarietyConfig
from avste.errors import InputError
from avste.options.checks import at_least, one_of

DEFAULT_METRICS = {
    "tokens": [
        "accuracy",
        "accuracy_in_words",
        "acoustic_untouched",
        "acoustic_untouched_in_words",
    ],
    "wer": ["wer"],
}


@dataclass(kw_only=True)
class EvalConfig:
    output: str
    data: DataConfig
    noise: NoiseConfig
    checkpoint: str | None = None
    enhanced: str | None = None  # in place of a checkpoint, a folder of any enhancer's output
    scenes: ScenesConfig | None = None  # None takes the clips as they are
    draws: int = 1  # mixtures of each clip in each condition
    conditions: ConditionsConfig = field(default_factory=ConditionsConfig)
    name: str | None = None  # of the model in tables; by default, of its checkpoint
    lookahead_ms: float | None = None  # as in `avste.load`
    restore_acoustic: bool = True
    precision: str = "fp32"
    # Registered augmentations for every clip: a name, a list, or names with their options.
    audio: Any = "intact"
    video: Any = "intact"
    metrics: Any = None  # registered names, or names with their options; None is the command's own
    split: str = "test"
    clips: int | None = None  # only this many, spread evenly over the manifest
    protocol: str = "ours"  # or `authors`; docs/paper.md lists the differences
    examples: int = 1  # clips to keep for the report, to watch and hear
    whisper: str | None = None  # for `eval wer`; by default the protocol's
    language: str = "en"  # of the speech, for `eval wer`
    seed: int = 0
    device: str = "auto"
    batch_frames: int = 2000
    workers: int | None = None
    accept_other_code: bool = False  # keep finished results although the code has changed since

    def __post_init__(self) -> None:
        if (self.checkpoint is None) == (self.enhanced is None):
            raise InputError("checkpoint must be given, as checkpoint=..., or else enhanced=FOLDER")
        if self.enhanced and (self.scenes or self.damage.audio or self.draws > 1):
            raise InputError("`enhanced` holds what `avste mix` wrote: no scenes, audio or draws")
        one_of("protocol", self.protocol, ["ours", "authors"])
        if not isinstance(self.metrics, list | dict | None):
            raise InputError(f"metrics takes a list, such as metrics=[{self.metrics}]")
        at_least(1, "", clips=self.clips, draws=self.draws, batch_frames=self.batch_frames)
        at_least(0, "", examples=self.examples, workers=self.workers)

    @property
    def damage(self) -> VarietyConfig:
        """The augmentations that `audio` and `video` ask for."""
        return VarietyConfig(audio=_by_name(self.audio), video=_by_name(self.video))


def _by_name(chosen: Any) -> dict[str, Any]:
    if isinstance(chosen, dict):
        return chosen
    names = chosen if isinstance(chosen, list) else [chosen]
    return {str(name): 1.0 for name in names if name != "intact"}


OPERATIONAL = ("output", "device", "batch_frames", "workers", "data.memory_mb", "accept_other_code")
