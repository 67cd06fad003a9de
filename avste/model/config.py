"""What a model is made of. A checkpoint stores this, and nothing else is needed to rebuild it."""

from dataclasses import dataclass, field
from typing import Any

from avste.errors import InputError
from avste.options.checks import at_least, counts, one_of
from avste.options.registry import PartConfig

MAX_SIZE, MAX_WINDOW_FRAMES = 2**16, 15_000


@dataclass(kw_only=True)
class Size:
    """The encoder's shape. The defaults are AV-HuBERT Large."""

    layers: int = 24
    width: int = 1024
    heads: int = 16
    ffn_width: int = 4096
    position_kernel: int = 128
    position_groups: int = 16
    video_channels: int = 64  # of the ResNet's first stage; each of three more doubles it
    video_blocks: int = 2  # per stage
    video_downscale: int = 1  # frames are averaged over squares of this side first

    def __post_init__(self) -> None:
        counts(1, MAX_SIZE, "size.", **vars(self))
        if self.width % self.heads or self.width % self.position_groups:
            raise InputError("size.width must divide by size.heads and size.position_groups")

    def __str__(self) -> str:
        return f"{self.layers} layers of width {self.width}"


@dataclass(kw_only=True)
class ModelConfig:
    """The defaults are the paper's model. configs/model/ explains each option."""

    size: Size = field(default_factory=Size)
    video: PartConfig = field(default_factory=lambda: PartConfig(name="resnet"))
    mask: PartConfig | None = None  # None gives Mimi the noisy audio
    fusion: PartConfig = field(default_factory=lambda: PartConfig(name="gated"))
    head: PartConfig = field(default_factory=lambda: PartConfig(name="token"))
    without: list[str] = field(default_factory=list)  # components of the head, for ablations
    logits: str = "cosine"  # see `token_logits`
    mimi_input: bool = False
    modalities: str = "both"
    lookahead_frames: int | None = 4  # None is unbounded
    lookahead_scope: str = "layer"
    any_lookahead: bool = False
    readout_delay_frames: int = 1
    past_frames: int | None = None  # None is unbounded
    centred: bool = False
    dropout: float = 0.1
    layerdrop: float = 0.1

    def __post_init__(self) -> None:
        one_of("model.logits", self.logits, ["cosine", "distance", "release"])
        one_of("model.modalities", self.modalities, ["both", "audio", "video"])
        one_of("model.lookahead_scope", self.lookahead_scope, ["layer", "total", "readout"])
        if not isinstance(self.without, list):
            raise InputError(f"model.without takes a list, not {self.without!r}")
        counts(0, 1, "model.", readout_delay_frames=self.readout_delay_frames)
        for name in ("lookahead_frames", "past_frames"):
            if getattr(self, name) is not None:
                counts(0, MAX_WINDOW_FRAMES, "model.", **{name: getattr(self, name)})
        if self.lookahead_frames is None and (
            self.any_lookahead or self.lookahead_scope == "readout"
        ):
            raise InputError(
                "an unbounded look-ahead needs lookahead_scope=layer any_lookahead=false"
            )
        if self.mask and self.mimi_input:
            raise InputError("with a mask, Mimi runs after the encoder: set model.mimi_input=false")
        at_least(0, "model.", dropout=self.dropout, layerdrop=self.layerdrop)
        if max(self.dropout, self.layerdrop) >= 1:
            raise InputError("model.dropout and model.layerdrop must be below 1")

    @property
    def readout_future(self) -> int:
        """The most frames of look-ahead that are spent after the encoder."""
        return (self.lookahead_frames or 0) if self.lookahead_scope == "readout" else 0

    @property
    def mimi_fields(self) -> tuple[str, ...]:
        """The fields of Mimi's `Encoded` that the model reads."""
        return (
            ("codes", "latent", "conv_latent") if self.logits == "release" else ("codes", "latent")
        )

    @classmethod
    def from_dict(cls, values: dict[str, Any]) -> "ModelConfig":
        nested: dict[str, Any] = {k: PartConfig(**values[k]) for k in ("video", "fusion", "head")}
        nested["mask"] = None if values["mask"] is None else PartConfig(**values["mask"])
        nested["size"] = Size(**values["size"])
        return cls(**values | nested)
