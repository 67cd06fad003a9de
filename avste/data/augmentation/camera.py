"""Augmentations that stand for other cameras and other faces: light, pose, and a simulated cue."""

from dataclasses import dataclass

import cv2
import numpy as np
from numpy.typing import NDArray

from avste.data.augmentation.base import Augmentation, Example, register_augmentation
from avste.data.lip_cue import widen
from avste.media.video import Mouths
from avste.options.registry import NonNegative, Positive, Share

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
        logit = random.uniform(*options.margin) * _smooth(2.0 * moving - 1, random.uniform(0.5, 2))
        logit += random.uniform(*options.deviation) * smooth_noise(
            count, random.uniform(1, 8), random
        )
        probability = 1 / (1 + np.exp(-logit - random.uniform(*options.bias)))

        correlation, true = random.uniform(*options.loudness_correlation), _smooth(loudness, 0.8)
        spoken = true[speaking > 0.5] if speaking.any() else true
        guess = correlation * (true - spoken.mean()) / (spoken.std() + 0.05)
        guess += np.sqrt(1 - correlation**2) * smooth_noise(count, 1.5, random)
        guess = guess * random.uniform(*options.loudness_deviation)
        level = probability * (random.uniform(*options.loudness_mean) + guess).clip(0, 1)
        example.simulated_cue = np.stack([probability, level], axis=-1).astype(np.float32)


def smooth_noise(count: int, frames: float, random: np.random.Generator) -> NDArray[np.float64]:
    """`[count]` with a deviation of 1, smoothed by a Gaussian whose own is `frames`."""
    kernel = _gaussian(frames)
    noise = random.standard_normal(count + len(kernel) - 1)
    return np.convolve(noise, kernel / np.linalg.norm(kernel), "valid")


def _smooth(x: NDArray[np.floating], frames: float) -> NDArray[np.float64]:
    kernel = _gaussian(frames)
    return np.convolve(np.pad(x, len(kernel) // 2, "edge"), kernel, "valid")


def _gaussian(deviation: float) -> NDArray[np.float64]:
    return np.asarray(cv2.getGaussianKernel(2 * round(3 * deviation) + 1, deviation)[:, 0], float)
