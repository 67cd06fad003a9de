"""What an augmentation is, and the example that it changes."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from avste.data.lip_cue import Cue
from avste.data.manifest import Clip
from avste.data.reader import Reader
from avste.media.audio import Audio
from avste.media.video import Mouths
from avste.options.registry import Registry, Share


@dataclass
class Example:
    """One clip before its speech and its noise are added up."""

    clip: Clip
    speech: Audio  # [samples] at 16 kHz; the target
    noise: Audio | None  # [samples], already scaled to the SNR; None for a clean clip
    mouths: Mouths  # a frame for each started 40 ms
    paused: NDArray[np.bool_]  # [frames]; True between a scene's utterances
    utterance_rms: float  # the level of the speech, without a scene's pauses
    cue: Cue  # what the frames of `mouths` should tell
    simulated_cue: Cue  # what the model gets in place of video; NaN where it gets none
    other_voice: bool = False  # not a voice of the corpus, so the model should leave it alone
    keep_audio: bool = True  # False hides the filterbanks from the encoder
    keep_mimi: bool = True  # False hides Mimi's latents from the encoder

    def take_frames(self, index: NDArray[np.int64]) -> None:
        """Reorder the frames, with their cues. An index past either end gives a missing frame."""
        inside = (index >= 0) & (index < len(self.cue))
        index = index.clip(0, len(self.cue) - 1)
        if self.mouths.present.any():
            frames, present = self.mouths.take(index)
            self.mouths = Mouths(frames, present & inside)
        self.cue, self.simulated_cue = self.cue[index], self.simulated_cue[index]
        self.simulated_cue[~inside] = np.nan


class Augmentation:
    """The base class. A subclass finds its own `Options` in `self.options`."""

    @dataclass
    class Options:
        share: Share = 1.0  # of the clips

    in_validation = True  # so that the best checkpoint is one that copes with it
    new_targets = False  # whether it gives a clip endless different targets, too many to cache

    def __init__(self, options: Any, clips: Sequence[Clip], reader: Reader) -> None:
        self.options, self.clips, self.reader = options, clips, reader

    def apply(self, example: Example, random: np.random.Generator) -> None:
        """Give `example` new arrays of the same lengths. Its present ones may be shared.

        Drawing from `random` alone keeps a run repeatable.
        """
        raise NotImplementedError


AUGMENTATIONS = Registry[Augmentation]("augmentation", strength="share")
register_augmentation = AUGMENTATIONS.register
