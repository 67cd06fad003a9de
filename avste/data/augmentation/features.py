"""Modality dropout: hiding the easier inputs from the encoder, so that it learns to read lips."""

import numpy as np

from avste.data.augmentation.base import Augmentation, Example, register_augmentation


@register_augmentation("audio_dropout")
class AudioDropout(Augmentation):
    """Leaves the encoder with the video alone, in a clip that has some."""

    in_validation = False

    def apply(self, example: Example, random: np.random.Generator) -> None:
        if example.mouths.present.any():
            example.keep_audio = example.keep_mimi = False


@register_augmentation("mimi_dropout")
class MimiDropout(Augmentation):
    """Hides Mimi's latents from the encoder. The head still gets them."""

    in_validation = False

    def apply(self, example: Example, random: np.random.Generator) -> None:
        example.keep_mimi = False
