"""Options of a training run. configs/trainer/ holds their values."""

from dataclasses import dataclass, field
from typing import Any

from avste.data.config import DataConfig, NoiseConfig, VarietyConfig
from avste.errors import InputError
from avste.model.config import ModelConfig
from avste.options.checks import at_least, one_of


@dataclass(kw_only=True)
class TrainerConfig:
    epochs: int = 6
    steps: int | None = None  # in place of `epochs`
    batch_frames: int = 4000  # per update, over all processes
    max_clip_frames: int = 500  # longer clips are left out

    optimizer: str = "adamw"
    learning_rate: float = 1e-4
    warmup_steps: int = 4000
    schedule: str = "warmup_decay"  # or `wsd`: warm-up, the peak rate, and a decay at the end
    decay: str = "exponential"
    decay_steps: int | None = 35_000  # None: the rest of the run, or under `wsd` its last fifth
    start_fraction: float = 0.01  # of the peak rate
    final_fraction: float = 0.05
    beta1: float = 0.9
    beta2: float = 0.98
    epsilon: float = 1e-8
    weight_decay: float = 0.0
    muon_momentum: float = 0.95
    muon_sides: list[int] = field(default_factory=lambda: [16, 2047])
    clip_norm: float = 5.0
    precision: str = "auto"

    valid_every_steps: int | None = None  # None: after each epoch
    valid_mixtures: int = 1  # of each validation clip
    valid_at_start: bool = False  # so that the first weights can be the best
    best_metric: str = "loss"
    keep_last: int = 0  # checkpoints, of those at each validation
    keep_best: int = 0

    # These leave the result as it is, and may differ when a run resumes.
    micro_batch_frames: int | None = None  # per forward pass. None: all, or what fits a GPU
    recompute: bool = False  # activation checkpointing
    workers: int | None = None
    save_every_minutes: float = 10.0
    extendable: bool = True  # keep the state that a longer run would go on from
    audio_samples: int = 3  # validation clips to hear in TensorBoard
    trackers: list[str] = field(default_factory=list)  # accelerate's, beside TensorBoard
    tracker_project: str = "avste"

    @property
    def forward_frames(self) -> int:
        return self.micro_batch_frames or self.batch_frames

    def __post_init__(self) -> None:
        counts = "epochs steps batch_frames max_clip_frames valid_every_steps valid_mixtures"
        for name in (*counts.split(), "decay_steps", "micro_batch_frames"):
            at_least(1, "trainer.", **{name: getattr(self, name)})
        for name, value in vars(self).items():
            if not isinstance(value, str | list):
                at_least(0, "trainer.", **{name: value})
        if max(self.beta1, self.beta2) >= 1:
            raise InputError("trainer.beta1 and trainer.beta2 must be below 1")
        if len(self.muon_sides) != 2:
            raise InputError("trainer.muon_sides takes the least and the most, such as [16,2047]")
        one_of("trainer.schedule", self.schedule, ["warmup_decay", "wsd"])
        one_of("trainer.decay", self.decay, ["exponential", "linear"])
        one_of("trainer.optimizer", self.optimizer, ["adamw", "muon"])
        one_of("trainer.precision", self.precision, ["auto", "fp32", "bf16", "fp16"])


@dataclass(kw_only=True)
class EnhancerTrainerConfig(TrainerConfig):
    best_metric: str = "latent_error"
    piece_s: float | None = None  # longer clips of the corpus are cut, in their pauses
    valid_share: float = 0.0  # of the training clips, kept for validation if `data.valid` is None
    # With `model.any_lookahead`, the batches that use the longest. The shorter ones share the rest.
    full_lookahead_share: float = 0.5
    # With a mask, the clips that go through Mimi and train the head. The rest are much quicker.
    mimi_share: float = 1.0
    freeze_encoder: bool = False
    freeze_mask: bool = False
    # None: on a GPU. These two may differ when a run resumes.
    compile: bool | None = None
    pad_shapes: bool | None = None  # pads batches to a few shapes

    def __post_init__(self) -> None:
        super().__post_init__()
        if max(self.mimi_share, self.full_lookahead_share) > 1:
            raise InputError("trainer.mimi_share and .full_lookahead_share are fractions")
        at_least(1, "trainer.", piece_s=self.piece_s)
        if self.valid_share >= 1:
            raise InputError("trainer.valid_share is a fraction below 1")

    def pads_shapes(self, device_type: str) -> bool:
        return device_type == "cuda" if self.pad_shapes is None else self.pad_shapes


@dataclass(kw_only=True)
class LossConfig:
    """configs/loss/ holds the values."""

    # Registered terms by name, each with its weight or with its options.
    terms: dict[str, Any]
    other_voice_weight: float = 0.3
    # The options of several terms refer to these two.
    label_smoothing: float = 0.0
    soft_share: float = 0.0

    def __post_init__(self) -> None:
        at_least(0, "loss.", other_voice_weight=self.other_voice_weight)


# Options that do not change a run's result, and so may differ when it resumes.
OPERATIONAL = (
    "output",
    "device",
    "accept_other_code",
    "start_from_shorter",
    "data.memory_mb",
    "trainer.micro_batch_frames",
    "trainer.recompute",
    "trainer.compile",
    "trainer.pad_shapes",
    "trainer.workers",
    "trainer.save_every_minutes",
    "trainer.extendable",
    "trainer.audio_samples",
    "trainer.trackers",
    "trainer.tracker_project",
)


@dataclass(kw_only=True)
class RunConfig:
    """What every kind of run has."""

    output: str
    data: DataConfig
    trainer: TrainerConfig
    seed: int = 0
    device: str = "auto"
    accept_other_code: bool = False  # keep a finished run although the code has changed since
    # Extend a copy of a shorter run beside `output`. It is set where the overrides name the output,
    # since more steps then name another.
    start_from_shorter: bool = False

    def manifests(self) -> list[str | None]:
        """The manifests that the run reads. It refuses to resume if one has changed."""
        return [self.data.train, self.data.valid]

    def checkpoints(self) -> list[str | None]:
        """The checkpoints that the run reads. The same holds for them."""
        return []


@dataclass(kw_only=True)
class TrainConfig(RunConfig):
    trainer: EnhancerTrainerConfig
    model: ModelConfig
    loss: LossConfig
    noise: NoiseConfig
    variety: VarietyConfig
    init: str | None = None  # a checkpoint to start from

    def manifests(self) -> list[str | None]:
        return [
            *super().manifests(),
            *self.variety.manifests(),
            *self.noise.training_manifests(),
        ]

    def checkpoints(self) -> list[str | None]:
        return [self.init]
