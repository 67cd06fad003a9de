"""Options of `avste eval`."""

from dataclasses import dataclass, field
from typing import Any

from avste.data.config import ConditionsConfig, DataConfig, NoiseConfig, VarietyConfig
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
    checkpoint: str
    data: DataConfig
    noise: NoiseConfig
    conditions: ConditionsConfig = field(default_factory=ConditionsConfig)
    name: str | None = None  # of the model in tables; by default, of its checkpoint
    lookahead_ms: float | None = None  # as in `avste.load`
    restore_acoustic: bool = True
    precision: str = "fp32"
    video: str = "intact"  # or a registered augmentation, for every clip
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
        one_of("protocol", self.protocol, ["ours", "authors"])
        if not isinstance(self.metrics, list | dict | None):
            raise InputError(f"metrics takes a list, such as metrics=[{self.metrics}]")
        at_least(1, "", clips=self.clips, batch_frames=self.batch_frames)
        at_least(0, "", examples=self.examples, workers=self.workers)

    @property
    def damage(self) -> VarietyConfig:
        """The augmentation that `video` asks for."""
        return VarietyConfig(video={} if self.video == "intact" else {self.video: 1.0})


OPERATIONAL = ("output", "device", "batch_frames", "workers", "data.memory_mb", "accept_other_code")
