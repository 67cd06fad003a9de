"""Augmentations of the video. Evaluation uses the same ones to measure the cost of bad video."""

from dataclasses import dataclass

import cv2
import numpy as np

from avste.data.augmentation.base import Augmentation, Example, register_augmentation
from avste.media.video import Mouths
from avste.options.registry import Count, NonNegative, Positive, Share
from avste.rates import VIEW_PIXELS


@register_augmentation("missing")
class Missing(Augmentation):
    """No video at all."""

    def apply(self, example: Example, random: np.random.Generator) -> None:
        frames, present = example.mouths
        example.mouths = Mouths(frames, np.zeros_like(present))
        example.simulated_cue = np.full_like(example.simulated_cue, np.nan)


class OverSpan(Augmentation):
    """The base of those that damage one random stretch of a clip."""

    @dataclass
    class Options(Augmentation.Options):
        min_fraction: Share = 0.3  # of the clip's length

    def apply(self, example: Example, random: np.random.Generator) -> None:
        if not example.mouths.present.any():
            return
        count = len(example.mouths.frames)
        length = max(1, round(count * random.uniform(self.options.min_fraction, 1)))
        start = int(random.integers(count - length + 1))
        example.mouths = Mouths(example.mouths.frames.copy(), example.mouths.present.copy())
        self.damage(example.mouths.take(slice(start, start + length)), random)

    def damage(self, span: Mouths, random: np.random.Generator) -> None:
        """Change the arrays of `span` in place."""
        raise NotImplementedError


@register_augmentation("lost")
class Lost(OverSpan):
    """The frames of a stretch are missing."""

    def damage(self, span: Mouths, random: np.random.Generator) -> None:
        span.present[:] = False


@register_augmentation("frozen")
class Frozen(OverSpan):
    """One frame stays for a stretch."""

    def damage(self, span: Mouths, random: np.random.Generator) -> None:
        span.frames[:] = span.frames[0]


@register_augmentation("covered")
class Covered(OverSpan):
    """A textured rectangle hides the middle of the crop for a stretch."""

    @dataclass
    class Options(OverSpan.Options):
        corner_pixels: tuple[Count, Count] = (10, 34)  # the range of its top and of its left
        side_pixels: tuple[Count, Count] = (35, 59)
        grey: tuple[NonNegative, NonNegative] = (30, 220)
        texture_deviation: NonNegative = 30  # in grey levels

    def damage(self, span: Mouths, random: np.random.Generator) -> None:
        options = self.options
        (top, left), (height, width) = (
            random.integers(min(pixels), max(pixels), size=2, endpoint=True)
            for pixels in (options.corner_pixels, options.side_pixels)
        )
        blotches = random.normal(random.uniform(*options.grey), options.texture_deviation, (4, 4))
        cover = cv2.resize(np.clip(blotches, 0, 255), (int(width), int(height)))
        hidden = span.frames[:, top : top + height, left : left + width]
        hidden[:] = cover[: hidden.shape[1], : hidden.shape[2]]


@register_augmentation("blurred")
class Blurred(Augmentation):
    """A Gaussian blur."""

    @dataclass
    class Options(Augmentation.Options):
        sigma_pixels: tuple[Positive, Positive] = (2, 8)

    def apply(self, example: Example, random: np.random.Generator) -> None:
        if not example.mouths.present.any():
            return
        sigma, (frames, present) = random.uniform(*self.options.sigma_pixels), example.mouths
        blurred = np.stack([cv2.GaussianBlur(frame, (0, 0), sigma) for frame in frames])
        example.mouths = Mouths(blurred, present)


@register_augmentation("shifted")
class Shifted(Augmentation):
    """The video is early or late. Frames from beyond its ends are missing."""

    @dataclass
    class Options(Augmentation.Options):
        min_frames: Count = 1
        max_frames: Count = 5
        late_share: Share = 0.5

    def apply(self, example: Example, random: np.random.Generator) -> None:
        options, sign = self.options, 1 if random.random() < self.options.late_share else -1
        limits = sorted((options.min_frames, options.max_frames))
        delay = sign * random.integers(limits[0], limits[1], endpoint=True)
        example.take_frames(np.arange(len(example.cue)) - delay)


@register_augmentation("other")
class OtherClip(Augmentation):
    """The video of another clip; none if a hundred draws find no other."""

    def apply(self, example: Example, random: np.random.Generator) -> None:
        if not example.mouths.present.any():
            return
        drawn = (self.clips[index] for index in random.integers(len(self.clips), size=100))
        other = next((c for c in drawn if c.video not in (None, example.clip.video)), None)
        mouths = self.reader.mouths(other, len(example.speech)) if other else Mouths.collect([])
        count = len(example.mouths.frames)
        shown = min(count, other.frames) if other else count  # looped, if the example is longer
        example.mouths = mouths.fit(count).take(np.arange(count) % shown)


@register_augmentation("crop_flip")
class CropFlip(Augmentation):
    """AV-HuBERT's: one random 88x88 crop for the whole clip, in place of the middle, and a flip."""

    @dataclass
    class Options(Augmentation.Options):
        flip_share: Share = 0.5

    in_validation = False

    def apply(self, example: Example, random: np.random.Generator) -> None:
        frames, present = example.mouths
        top, left = random.integers(frames.shape[-1] - VIEW_PIXELS, size=2, endpoint=True)
        frames = frames[:, :, ::-1] if random.random() < self.options.flip_share else frames
        cropped = frames[:, top : top + VIEW_PIXELS, left : left + VIEW_PIXELS]
        example.mouths = Mouths(cropped, present)
