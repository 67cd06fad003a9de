"""Data augmentation. configs/variety/ chooses among the registered kinds."""

from avste.data.augmentation import (  # noqa: F401  (they register theirs)
    audio,
    camera,
    features,
    noise,
    recording,
    synthesis,
    video,
)
from avste.data.augmentation.base import (
    AUGMENTATIONS,
    Augmentation,
    Example,
    register_augmentation,
)

__all__ = ["AUGMENTATIONS", "Augmentation", "Example", "register_augmentation"]
