"""What a model is made of. A checkpoint stores this, and nothing else is needed to rebuild it."""

from dataclasses import dataclass, field
from typing import Any

from avste.errors import InputError
from avste.options.checks import at_least, counts, one_of

# The field of Mimi's `Encoded` that each kind of logits reads.
LATENT_OF = {"cosine": "latent", "distance": "latent", "release": "conv_latent"}
MAX_SIZE, MAX_REACH_FRAMES = 2**16, 15_000
AVSTE_PARTS = ("mimi_input", "keep_gate", "first_guess", "soft_targets", "face_check")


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
class FusionConfig:
    name: str = "gated"  # a name given to `register_fusion`
    heads: int = 4
    embed_width: int = 256
    temperature: float = 1.0
    options: dict[str, Any] = field(default_factory=dict)  # for fusions from outside the package

    def __post_init__(self) -> None:
        counts(1, MAX_SIZE, "fusion.", heads=self.heads, embed_width=self.embed_width)
        at_least(1e-6, "fusion.", temperature=self.temperature)


@dataclass(kw_only=True)
class ModelConfig:
    name: str = "paper"  # or `avste`, which listens to Mimi and restores all eight codebooks
    size: Size = field(default_factory=Size)
    fusion: FusionConfig = field(default_factory=FusionConfig)
    logits: str = "cosine"  # see `token_logits`
    modalities: str = "both"
    lookahead_frames: int | None = 4  # None is unbounded
    # Where it is spent: in each `layer`, as in the paper; once in `total`, in the first layer;
    # or in the `readout`, after a causal encoder.
    lookahead_scope: str = "layer"
    any_lookahead: bool = False  # train for each shorter one too, to be chosen at load time
    past_frames: int | None = None  # that a layer attends to; None is all of them
    centred: bool = False  # AV-HuBERT's own convolutions, which see the future
    dropout: float = 0.1
    layerdrop: float = 0.1
    deaf_share: float = 0.0  # of training clips with video, which the encoder gets without sound
    mimi_dropout: float = 0.0  # share of training clips whose encoder goes without Mimi's latents
    without: list[str] = field(default_factory=list)  # parts of `avste` to leave out, for ablations

    def __post_init__(self) -> None:
        one_of("model.name", self.name, ["avste", "paper"])
        one_of("model.logits", self.logits, LATENT_OF if self.name == "paper" else ["distance"])
        one_of("model.modalities", self.modalities, ["both", "audio", "video"])
        one_of("model.lookahead_scope", self.lookahead_scope, ["layer", "total", "readout"])
        reach = {"lookahead_frames": self.lookahead_frames, "past_frames": self.past_frames}
        counts(0, MAX_REACH_FRAMES, "model.", **{k: v for k, v in reach.items() if v is not None})
        if self.lookahead_frames is None and (
            self.any_lookahead or self.lookahead_scope == "readout"
        ):
            raise InputError(
                "an unbounded look-ahead needs lookahead_scope=layer any_lookahead=false"
            )
        for part in self.without:
            one_of("model.without", part, AVSTE_PARTS if self.name == "avste" else [])
        for name in ("dropout", "layerdrop", "deaf_share", "mimi_dropout"):
            if not 0 <= getattr(self, name) < 1:
                raise InputError(f"model.{name} must be at least 0 and below 1")

    def has(self, part: str) -> bool:
        blind = part == "face_check" and self.modalities == "audio"
        return self.name == "avste" and part not in self.without and not blind

    @classmethod
    def from_dict(cls, values: dict[str, Any]) -> "ModelConfig":
        parts: dict[str, Any] = {
            "size": Size(**values["size"]),
            "fusion": FusionConfig(**values["fusion"]),
        }
        return cls(**values | parts)
