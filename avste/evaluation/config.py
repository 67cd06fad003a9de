"""Options of `avste eval`."""

from dataclasses import dataclass, field

from avste.data.config import DAMAGES, ConditionsConfig, DataConfig, NoiseConfig
from avste.options.checks import at_least, one_of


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
    video: str = "intact"  # or one of `DAMAGES`
    split: str = "test"
    clips: int | None = None  # only this many, spread evenly over the manifest
    protocol: str = "ours"  # or `authors`; docs/paper.md lists the differences
    examples: int = 1  # clips to keep for the report, to watch and hear
    whisper: str | None = None  # for `eval wer`; by default the protocol's
    seed: int = 0
    device: str = "auto"
    batch_frames: int = 2000
    workers: int | None = None

    def __post_init__(self) -> None:
        one_of("protocol", self.protocol, ["ours", "authors"])
        one_of("video", self.video, ["intact", *DAMAGES])
        at_least(1, "", clips=self.clips, batch_frames=self.batch_frames)
        at_least(0, "", examples=self.examples, workers=self.workers)


OPERATIONAL = ("output", "device", "batch_frames", "workers", "data.memory_mb")
