"""Options of a training run. configs/trainer/ holds their values."""

from dataclasses import dataclass

from avste.checks import at_least, one_of
from avste.data.config import DataConfig, NoiseConfig, VarietyConfig
from avste.errors import InputError
from avste.hardware import DTYPES
from avste.model.config import ModelConfig


@dataclass(kw_only=True)
class TrainerConfig:
    epochs: int = 6
    steps: int | None = None  # in place of `epochs`
    batch_frames: int = 4000  # per update, over all processes
    max_clip_frames: int = 500  # longer clips are left out

    learning_rate: float = 1e-4
    warmup_steps: int = 4000
    decay_steps: int | None = 35_000  # None: the rest of the run
    start_fraction: float = 0.01  # of the peak rate
    final_fraction: float = 0.05
    beta1: float = 0.9
    beta2: float = 0.98
    epsilon: float = 1e-8
    weight_decay: float = 0.0
    clip_norm: float = 5.0
    label_smoothing: float = 0.0
    stranger_weight: float = 0.3
    freeze_encoder: bool = False
    precision: str = "auto"

    valid_every_steps: int | None = None  # None: after each epoch
    valid_mixtures: int = 1  # of each validation clip

    # These change speed and memory, and may differ when a run resumes.
    micro_batch_frames: int | None = None  # per forward pass; gradients accumulate over them
    recompute: bool = False  # activation checkpointing
    compile: bool | None = None  # None: on a GPU
    tuned: bool = True  # False is the benchmark's baseline
    workers: int | None = None
    save_every_minutes: float = 10.0

    def __post_init__(self) -> None:
        counts = "epochs steps batch_frames max_clip_frames valid_every_steps valid_mixtures"
        for name in (*counts.split(), "decay_steps", "micro_batch_frames"):
            at_least(1, "trainer.", **{name: getattr(self, name)})
        for name, value in vars(self).items():
            if not isinstance(value, str):
                at_least(0, "trainer.", **{name: value})
        if max(self.beta1, self.beta2, self.label_smoothing) >= 1:
            raise InputError("trainer.beta1, .beta2 and .label_smoothing must be below 1")
        one_of("trainer.precision", self.precision, ["auto", *DTYPES])


OPERATIONAL = (
    "output",
    "device",
    "data.memory_mb",
    "trainer.micro_batch_frames",
    "trainer.recompute",
    "trainer.compile",
    "trainer.tuned",
    "trainer.workers",
    "trainer.save_every_minutes",
)


@dataclass(kw_only=True)
class TrainConfig:
    output: str
    model: ModelConfig
    data: DataConfig
    noise: NoiseConfig
    variety: VarietyConfig
    trainer: TrainerConfig
    init: str | None = None  # a checkpoint to start from
    seed: int = 0
    device: str = "auto"
