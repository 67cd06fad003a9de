"""The ways in which video goes bad, for training against them and for measuring their cost."""

from collections.abc import Callable

import cv2
import numpy as np

from avste.media.video import Mouths

MAX_SHIFT_FRAMES = 5


def damage(
    kind: str, mouths: Mouths, random: np.random.Generator, other: Callable[[], Mouths]
) -> Mouths:
    """A damaged copy. `other` gives as many frames of somebody else's clip."""
    count = len(mouths.frames)
    if kind == "other":
        return other()
    frames, present = mouths.frames.copy(), mouths.present.copy()
    length = max(1, round(count * random.uniform(0.3, 1)))
    start = int(random.integers(count - length + 1))
    span = slice(start, start + length)
    match kind:
        case "missing":
            present[:] = False
        case "lost":
            present[span] = False
        case "frozen":
            frames[span] = frames[start]
        case "covered":  # by something with a texture of its own, over the middle of the crop
            top, left = random.integers(10, 35, size=2)
            height, width = random.integers(35, 60, size=2)
            blotches = np.clip(random.normal(random.uniform(30, 220), 30, (4, 4)), 0, 255)
            cover = cv2.resize(blotches, (int(width), int(height)))
            frames[span, top : top + height, left : left + width] = cover
        case "blurred":
            sigma = random.uniform(2, 8)
            for frame in frames:
                cv2.GaussianBlur(frame, (0, 0), sigma, dst=frame)
        case "shifted":
            shift = random.choice([-1, 1]) * random.integers(1, MAX_SHIFT_FRAMES + 1)
            source = np.arange(count) - shift
            inside = np.clip(source, 0, count - 1)
            frames, present = frames[inside], present[inside] & (source == inside)
    return Mouths(frames, present)
