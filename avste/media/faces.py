"""Following one face through a video, as dlib's 68 landmarks. It sees only the past."""

import functools
import importlib.util
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from avste.errors import InputError
from avste.media.video import Image
from avste.runtime.extras import require

Landmarks = NDArray[np.complex128]  # [68] positions as x + iy, so a similarity is a * z + b
Box = NDArray[np.float64]  # centre x, centre y and side, in pixels

REDETECT_FRAMES = 12
SEARCH_SIDES = (480, 1280)  # longer side of the frame in a quick and in a thorough search
NEARBY_FACE_PIXELS = 100  # a known face is scaled to this; the detector needs 80
THUMBNAIL_PIXELS = 24
MIN_LIKENESS = 0.8  # correlation with the last detected face, below which we detect again
FORGET_FRAMES = 50  # a face is waited for this long before another may take its place


def shows_a_face(image: Image) -> bool:
    """Whether a small picture holds a whole face. Without the face tools, nobody can tell."""
    if not importlib.util.find_spec("dlib"):
        return False
    return bool(_detector()(cv2.resize(image, None, fx=2, fy=2)))


@functools.cache
def _detector() -> Any:
    import dlib

    return dlib.get_frontal_face_detector()


@functools.cache
def load_dlib(landmark_model: Path | None) -> tuple[Any, Any]:
    """The detector and the landmark model."""
    require("dlib", "face", "full-face video")
    import dlib

    if landmark_model is None:
        # The package only holds model files, and importing it fails with a current setuptools.
        require("face_recognition_models", "face", "full-face video")
        models: Any = importlib.util.find_spec("face_recognition_models")
        landmark_model = Path(models.origin).parent / "models/shape_predictor_68_face_landmarks.dat"
    try:
        predictor = dlib.shape_predictor(str(landmark_model))
    except RuntimeError:
        raise InputError(f"{landmark_model} is not a dlib landmark model") from None
    if predictor(np.zeros((8, 8), np.uint8), dlib.rectangle(0, 0, 7, 7)).num_parts != 68:
        raise InputError(f"{landmark_model} does not give 68 landmarks")
    return _detector(), predictor


class FaceTracker:
    """Starts with the largest face and stays with it.

    The detector is most of the cost, so between its runs the box moves with the landmarks. A
    thumbnail of the face is compared in every frame, so that a lost face is noticed at once.
    """

    def __init__(self, landmark_model: Path | None = None, track: bool = True) -> None:
        self.detector, self.predictor = load_dlib(landmark_model)
        self.track = track  # False searches every frame at full size, for the benchmark
        self.box: Box | None = None
        self.offset = np.zeros(2)  # from the landmarks' centre to the box's
        self.thumbnail = np.zeros(0, np.uint8)
        self.since_detection = 0
        self.lost_frames = 0

    def find(self, image: Image) -> Landmarks | None:
        self.since_detection += 1
        following = self.track and not self.lost_frames and self.since_detection < REDETECT_FRAMES
        if following and self.box is not None:
            landmarks = self._landmarks(image, self.box)
            box = np.append(_centre(landmarks) + self.offset, self.box[2])
            likeness = cv2.matchTemplate(
                _thumbnail(image, box), self.thumbnail, cv2.TM_CCOEFF_NORMED
            )
            if likeness[0, 0] >= MIN_LIKENESS:
                self.box = box
                return landmarks

        detected = self._detect(image)
        if detected is None:
            self.lost_frames += 1
            self.box = None if self.lost_frames > FORGET_FRAMES else self.box
            return None
        landmarks = self._landmarks(image, detected)
        self.box, self.offset = detected, detected[:2] - _centre(landmarks)
        self.thumbnail, self.since_detection, self.lost_frames = _thumbnail(image, detected), 0, 0
        return landmarks

    def _detect(self, image: Image) -> Box | None:
        known = self.box
        if known is not None and self.track:
            left, top = (max(0, round(centre - known[2])) for centre in known[:2])
            window = image[top : round(known[1] + known[2]), left : round(known[0] + known[2])]
            nearby = self._search(window, NEARBY_FACE_PIXELS / known[2]) if window.size else []
            if (box := _choose([b + np.array([left, top, 0]) for b in nearby], known)) is not None:
                return box
        # Small faces take a slow search, which a long stretch without any gets only now and then.
        sides = SEARCH_SIDES[: 1 if self.lost_frames % REDETECT_FRAMES else 2]
        for scale in [min(2, side / max(image.shape)) for side in sides] if self.track else [1]:
            if (box := _choose(self._search(image, scale), known)) is not None:
                return box
        return None

    def _search(self, image: Image, scale: float) -> list[Box]:
        size = (max(1, round(image.shape[1] * scale)), max(1, round(image.shape[0] * scale)))
        scaled = cv2.resize(
            image, size, interpolation=cv2.INTER_AREA if scale < 1 else cv2.INTER_LINEAR
        )
        found = self.detector(scaled)
        return [np.array([r.dcenter().x, r.dcenter().y, r.width()]) / scale for r in found]

    def _landmarks(self, image: Image, box: Box) -> Landmarks:
        import dlib

        corners = np.round([*(box[:2] - box[2] / 2), *(box[:2] + box[2] / 2)]).astype(int)
        shape = self.predictor(image, dlib.rectangle(*corners.tolist()))
        return np.array([complex(point.x, point.y) for point in shape.parts()])


def _choose(boxes: list[Box], known: Box | None) -> Box | None:
    """The face where the known one was; without one, the largest."""
    if known is None:
        return max(boxes, key=lambda box: box[2], default=None)
    distances = [float(np.linalg.norm(box[:2] - known[:2])) for box in boxes]
    return boxes[int(np.argmin(distances))] if boxes and min(distances) < known[2] else None


def _centre(landmarks: Landmarks) -> NDArray[np.float64]:
    middle = landmarks[27:48].mean()  # nose and eyes, which speech does not move
    return np.array([middle.real, middle.imag])


def _thumbnail(image: Image, box: Box) -> Image:
    side = 4 * THUMBNAIL_PIXELS
    scale = side / box[2]
    matrix = np.column_stack([scale * np.eye(2), side / 2 - scale * box[:2]])
    face = cv2.warpAffine(image, matrix, (side, side))
    small = cv2.resize(face, (THUMBNAIL_PIXELS, THUMBNAIL_PIXELS), interpolation=cv2.INTER_AREA)
    return np.asarray(small, np.uint8)
