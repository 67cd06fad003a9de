"""Finding faces and their 68 landmarks in a picture, with dlib."""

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


def shows_a_face(image: Image) -> bool:
    """Whether a small picture holds a whole face. Without the face tools, nobody can tell."""
    return importlib.util.find_spec("dlib") is not None and bool(detect(image, scale=2)[0])


def detect(image: Image, scale: float) -> tuple[list[Box], list[float]]:
    """The upright faces that are at least 80 pixels wide at this `scale`, and their scores."""
    size = (max(1, round(image.shape[1] * scale)), max(1, round(image.shape[0] * scale)))
    interpolation = cv2.INTER_AREA if scale < 1 else cv2.INTER_LINEAR
    found, scores, _ = _detector().run(cv2.resize(image, size, interpolation=interpolation))
    return [np.array([r.dcenter().x, r.dcenter().y, r.width()]) / scale for r in found], scores


def find_landmarks(predictor: Any, image: Image, box: Box) -> Landmarks:
    import dlib

    corners = np.round([*(box[:2] - box[2] / 2), *(box[:2] + box[2] / 2)]).astype(int)
    shape = predictor(image, dlib.rectangle(*corners.tolist()))
    return np.array([complex(point.x, point.y) for point in shape.parts()])


@functools.cache
def _detector() -> Any:
    import dlib

    return dlib.get_frontal_face_detector()


@functools.cache
def load_predictor(landmark_model: Path | None) -> Any:
    """The landmark model in this file, or else the one of the `face` extra."""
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
    return predictor
