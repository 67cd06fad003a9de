"""Augmentations that stand for other cameras and other faces: light, pose, and a simulated cue."""

from dataclasses import dataclass

import cv2
import numpy as np

from avste.data.augmentation.base import Augmentation, Example, register_augmentation
from avste.data.augmentation.signals import smooth, smooth_noise
from avste.data.lip_cue import widen
from avste.media.video import Mouths
from avste.options.registry import NonNegative, Positive, Share
from avste.rates import FPS

Range = tuple[float, float]


@register_augmentation("pose")
class Pose(Augmentation):
    """Another angle, size and place of the mouth, and a crop that sways as a tracked one does."""

    @dataclass
    class Options(Augmentation.Options):
        # Standard deviations. `stretch` is of each entry of the map's matrix, so it also turns.
        zoom: NonNegative = 0.12
        stretch: NonNegative = 0.08
        shift_pixels: NonNegative = 3.0
        max_sway_pixels: NonNegative = 1.5
        sway_frames: tuple[Positive, Positive] = (1, 12)  # over which it is smooth

    def apply(self, example: Example, random: np.random.Generator) -> None:
        options, (frames, present) = self.options, example.mouths
        if not present.any():
            return
        side, count = frames.shape[-1], len(frames)
        matrix = np.exp(random.normal(0, options.zoom)) * random.normal(np.eye(2), options.stretch)
        middle = np.full(2, side / 2)
        sway = [smooth_noise(count, random.uniform(*options.sway_frames), random) for _ in "xy"]
        shifts = np.stack(sway, axis=1) * random.uniform(0, options.max_sway_pixels)
        shifts += middle - matrix @ middle + random.normal(0, options.shift_pixels, 2)
        moved = np.empty(frames.shape, np.uint8)
        for frame, shift, result in zip(frames, shifts, moved, strict=True):
            affine = np.column_stack([matrix, shift])
            cv2.warpAffine(frame, affine, (side, side), result, borderMode=cv2.BORDER_REFLECT)
        example.mouths = Mouths(moved, present)


@register_augmentation("slight_motion")
class SlightMotion(Augmentation):
    """A mouth that moves less: each frame is blended with the mean of the recent ones."""

    @dataclass
    class Options(Augmentation.Options):
        motion: tuple[Share, Share] = (0.3, 0.9)  # the part of it that remains
        mean_rate: Share = 0.1  # the weight of each new frame in that mean

    def apply(self, example: Example, random: np.random.Generator) -> None:
        options, (frames, present) = self.options, example.mouths
        if not present.any():
            return
        motion, blended = random.uniform(*options.motion), frames.copy()
        mean = frames[present.argmax()].astype(np.float32)
        for index in present.nonzero()[0]:
            frame = blended[index]
            cv2.accumulateWeighted(frame, mean, options.mean_rate)
            cv2.addWeighted(frame, motion, cv2.convertScaleAbs(mean), 1 - motion, 0, frame)
        example.mouths = Mouths(blended, present)


@register_augmentation("slow_camera")
class SlowCamera(Augmentation):
    """Fewer pictures a second, as a webcam gives in dim light. Each stays until the next."""

    @dataclass
    class Options(Augmentation.Options):
        fps: tuple[Positive, Positive] = (10, 24)

    def apply(self, example: Example, random: np.random.Generator) -> None:
        if example.mouths.present.any():
            period = FPS / random.uniform(*self.options.fps)  # in frames
            taken = np.arange(len(example.cue)) // period * period
            example.mouths = example.mouths.take(taken.astype(np.int64))


@register_augmentation("light")
class Light(Augmentation):
    """Another brightness, contrast and gamma, light from one side, and sensor noise."""

    @dataclass
    class Options(Augmentation.Options):
        brightness: tuple[Positive, Positive] = (0.35, 1.3)
        contrast: tuple[Positive, Positive] = (0.5, 1.5)
        gamma: tuple[Positive, Positive] = (0.6, 1.6)
        shading: NonNegative = 0.25  # the standard deviation of a smooth field of log gains
        max_noise: NonNegative = 4.0  # a standard deviation in grey levels

    def apply(self, example: Example, random: np.random.Generator) -> None:
        options, (frames, present) = self.options, example.mouths
        if not present.any():
            return
        brightness, contrast, gamma = (
            np.exp(random.uniform(*np.log(limits)))
            for limits in (options.brightness, options.contrast, options.gamma)
        )
        greys = (0.5 + contrast * ((np.arange(256) / 255) ** gamma - 0.5)).clip(0, 1)
        count, side = frames.shape[:2]
        rows = cv2.LUT(frames.reshape(-1, side), (255 * greys).astype(np.float32))
        lit = rows.reshape(frames.shape)  # a view
        shading = cv2.resize(random.normal(0, options.shading, (3, 3)), (side, side))
        lit *= brightness * np.exp(shading).astype(np.float32)
        if options.max_noise:  # each frame takes its own part of one field, which is quicker
            field = random.standard_normal((2 * side, 2 * side), np.float32)
            field *= random.uniform(0, options.max_noise)
            for frame, (top, left) in zip(lit, random.integers(side, size=(count, 2)), strict=True):
                frame += field[top : top + side, left : left + side]
        clipped = np.asarray(cv2.convertScaleAbs(rows), np.uint8)
        example.mouths = Mouths(clipped.reshape(frames.shape), present)


@register_augmentation("simulated_cue")
class SimulatedCue(Augmentation):
    """For a clip without video, the cue that the `lips` front end might read from a new face."""

    @dataclass
    class Options(Augmentation.Options):
        # Lips move before the sound and after it.
        max_early_frames: int = 6
        max_late_frames: int = 6
        # The logit of speaking is a margin either side of a bias, plus slow noise.
        margin: Range = (1.5, 4.5)
        bias: Range = (-1.0, 1.5)
        deviation: Range = (0.3, 1.8)
        restless_share: Share = 0.1  # of faces, which seem to speak all the time
        loudness_correlation: Range = (0.0, 0.85)
        loudness_deviation: Range = (0.08, 0.25)
        loudness_mean: Range = (0.35, 0.65)

    def apply(self, example: Example, random: np.random.Generator) -> None:
        if example.mouths.present.any():
            return
        options, (speaking, loudness), count = self.options, example.cue.T, len(example.cue)
        early, late = random.integers([options.max_early_frames + 1, options.max_late_frames + 1])
        moving = widen(speaking > 0.5, early, late) | (random.random() < options.restless_share)
        logit = random.uniform(*options.margin) * smooth(2.0 * moving - 1, random.uniform(0.5, 2))
        logit += random.uniform(*options.deviation) * smooth_noise(
            count, random.uniform(1, 8), random
        )
        probability = 1 / (1 + np.exp(-logit - random.uniform(*options.bias)))

        correlation, true = random.uniform(*options.loudness_correlation), smooth(loudness, 0.8)
        spoken = true[speaking > 0.5] if speaking.any() else true
        guess = correlation * (true - spoken.mean()) / (spoken.std() + 0.05)
        guess += np.sqrt(1 - correlation**2) * smooth_noise(count, 1.5, random)
        guess = guess * random.uniform(*options.loudness_deviation)
        level = probability * (random.uniform(*options.loudness_mean) + guess).clip(0, 1)
        example.simulated_cue = np.stack([probability, level], axis=-1).astype(np.float32)


@register_augmentation("missed_speech")
class MissedSpeech(Augmentation):
    """A simulated cue that for some stretches takes a speaking face for a still one."""

    @dataclass
    class Options(Augmentation.Options):
        smooth_frames: Range = (3, 20)  # sets how long the stretches are
        threshold: Range = (-0.5, 1.2)  # in deviations of that smooth noise; higher is rarer
        depth: Range = (1.5, 6.0)  # the logit falls by this for each deviation above it

    def apply(self, example: Example, random: np.random.Generator) -> None:
        options, cue = self.options, example.simulated_cue
        doubt = smooth_noise(len(cue), random.uniform(*options.smooth_frames), random)
        excess = (doubt - random.uniform(*options.threshold)).clip(min=0)
        odds = np.exp(-random.uniform(*options.depth) * excess).astype(np.float32)
        # Dividing both numbers by this multiplies the odds of speaking by `odds`.
        example.simulated_cue = cue / (cue[:, 0] + (1 - cue[:, 0]) / odds)[:, None]
