"""Data augmentation. configs/variety/ chooses among the registered kinds."""

from avste.data.augmentation import audio, features, video  # noqa: F401  (they register theirs)
from avste.data.augmentation.base import (
    AUGMENTATIONS,
    Augmentation,
    Example,
    register_augmentation,
)

__all__ = ["AUGMENTATIONS", "Augmentation", "Example", "register_augmentation"]
