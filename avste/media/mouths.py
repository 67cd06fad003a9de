"""96x96 mouth crops from full-face video, aligned as AV-HuBERT's are."""

from collections import deque
from collections.abc import Iterable, Iterator
from itertools import chain
from pathlib import Path

import cv2
import numpy as np

from avste.errors import UnusableClip
from avste.media.faces import Landmarks, shows_a_face
from avste.media.tracker import FaceTracker
from avste.media.video import Image, read_frames, ready_crops
from avste.rates import MOUTH_PIXELS

WINDOW_FRAMES = 12
MAX_GAP_FRAMES = 25  # without a detection, for landmarks to be interpolated
CANVAS_PIXELS = 256
LIPS = slice(48, 68)
# The base of the nose and the corners of the eyes, and where the mean face has them on its canvas.
STABLE_POINTS = [33, 36, 39, 42, 45]
MEAN_FACE = np.array(
    [128.87 + 137.30j, 92.52 + 94.37j, 112.77 + 94.94j, 145.53 + 94.53j, 166.68 + 93.57j]
)
MEAN_LIPS = 129.3 + 157.8j
# Around the lips' centre on that canvas, the corners of what must be in the picture.
MOUTH_CORNERS = np.array([-26 - 12j, 26 - 12j, -26 + 14j, 26 + 14j])
NO_MORE = np.zeros(0, np.uint8)

Found = tuple[Image, Landmarks] | None


def find_mouths(
    path: Path,
    smoothing: str = "past",
    landmark_model: Path | None = None,
    own_audio: bool = True,
    start_s: float = 0,
) -> Iterator[Image | None]:
    """The mouths of any video: a 96x96 mouth as it is, and any other cropped from its face."""
    images = read_frames(path, start_s, own_audio)
    while (first := next(images, NO_MORE)) is None:
        yield None
    if first is NO_MORE:
        raise UnusableClip("empty video", path)
    images = chain([first], images)
    if first.shape == (MOUTH_PIXELS, MOUTH_PIXELS) and not shows_a_face(first):
        yield from ready_crops(images, path)
        return
    cropper = MouthCropper(FaceTracker(landmark_model), smoothing)
    for image in images:
        yield from cropper.push(image)
    yield from cropper.flush()


class MouthCropper:
    """A crop for each 25 fps frame, or None where it shows no mouth.

    The head's pose is averaged over 12 frames: with `past` those up to this one, so that each crop
    comes out at once; with `future` those from it on, as in AV-HuBERT, which is 440 ms late.
    That also interpolates the landmarks of frames in which the detector missed the face.
    """

    def __init__(self, tracker: FaceTracker, smoothing: str = "past") -> None:
        self.tracker, self.waits = tracker, smoothing == "future"
        self.window: deque[Found] = deque(maxlen=WINDOW_FRAMES)
        self.gaps = GapFiller()

    def push(self, image: Image | None) -> list[Image | None]:
        landmarks = None if image is None else self.tracker.find(image)
        if self.waits:
            return self._advance(self.gaps.push(image, landmarks))
        self.window.append(None if image is None or landmarks is None else (image, landmarks))
        return [_crop(self.window[-1], self.window)]

    def flush(self) -> list[Image | None]:
        if not self.waits:
            return []
        crops = self._advance(self.gaps.close(None))
        return crops + [_crop(found, self.window) for found in [*self.window][1 - WINDOW_FRAMES :]]

    def _advance(self, frames: list[Found]) -> list[Image | None]:
        crops = []
        for found in frames:
            self.window.append(found)
            if len(self.window) == WINDOW_FRAMES:
                crops.append(_crop(self.window[0], self.window))
        return crops


class GapFiller:
    """Holds back pictures without landmarks until the next detection, and gives them some.

    They are interpolated, or at a clip's ends copied. A long gap stays empty, and so does one after
    which the face is somewhere else, as after a cut.
    """

    def __init__(self) -> None:
        self.last: Landmarks | None = None
        self.waiting: list[Image | None] = []
        self.too_long = False

    def push(self, image: Image | None, landmarks: Landmarks | None) -> list[Found]:
        if image is not None and landmarks is not None:
            return [*self.close(landmarks), (image, landmarks)]
        self.waiting.append(image)
        self.too_long |= len(self.waiting) > MAX_GAP_FRAMES
        if not self.too_long:
            return []
        missing, self.waiting = len(self.waiting), []
        return [None] * missing

    def close(self, following: Landmarks | None) -> list[Found]:
        """The frames of the gap, which ends with these landmarks or with the clip."""
        ends, waiting = [x for x in (self.last, following) if x is not None], self.waiting
        self.last, self.waiting, self.too_long = following, [], False
        if not (ends and _same_place(ends[0][STABLE_POINTS], ends[-1][STABLE_POINTS])):
            return [None] * len(waiting)
        filled = np.linspace(ends[0], ends[-1], len(waiting) + 2)[1:-1]
        pairs = zip(waiting, filled, strict=True)
        return [None if image is None else (image, landmarks) for image, landmarks in pairs]


def _same_place(own: Landmarks, other: Landmarks) -> bool:
    """Whether two faces' stable points lie less than the width of the eyes apart."""
    return bool(abs(other - own).mean() <= abs(own[4] - own[1]))


def _crop(found: Found, window: Iterable[Found]) -> Image | None:
    if found is None:
        return None
    image, landmarks = found
    own = landmarks[STABLE_POINTS]
    # Frames from across a cut, in which the face is somewhere else, are left out of the mean.
    poses = [other[1][STABLE_POINTS] for other in window if other]
    points = np.mean([p for p in poses if _same_place(own, p)], axis=0)

    # The least-squares similarity z -> a z + b onto the mean face.
    centred = points - points.mean()
    a = np.vdot(centred, MEAN_FACE - MEAN_FACE.mean()) / np.vdot(centred, centred)
    b = MEAN_FACE.mean() - a * points.mean()
    lips, half = a * landmarks[LIPS].mean() + b, MOUTH_PIXELS // 2
    # dlib draws lips even where the picture ends above them, so their usual place is checked too.
    corners = (np.add.outer([lips, MEAN_LIPS], MOUTH_CORNERS) - b) / a
    height, width = image.shape
    if not all(0 <= z.real < width and 0 <= z.imag < height for z in corners.flat):
        return None
    left, top = np.clip(np.round([lips.real, lips.imag]), half, CANVAS_PIXELS - half) - half
    matrix = np.array([[a.real, -a.imag, b.real - left], [a.imag, a.real, b.imag - top]])
    return np.asarray(cv2.warpAffine(image, matrix, (MOUTH_PIXELS, MOUTH_PIXELS)), np.uint8)
