"""Cropping mouths from frames in memory, scaled to three sizes, on one core."""

from argparse import Namespace
from functools import partial
from itertools import islice
from typing import Any

import cv2
import numpy as np

from avste.media.mouths import MouthCropper
from avste.media.tracker import FaceTracker
from avste.media.video import Image, read_frames
from benchmarks import measure

SIZES = {"360x288": (360, 288), "720p": (1280, 720), "1080p": (1920, 1080)}
FRAMES = 75


def run(arguments: Namespace) -> dict[str, Any]:
    cv2.setNumThreads(1)
    source = [image for image in islice(read_frames(arguments.video), FRAMES) if image is not None]
    figures: dict[str, Any] = {}
    for name, size in SIZES.items():
        images = [_letterbox(image, *size) for image in source]
        tracking, detecting = (
            len(images) / measure.best_seconds(partial(_crop, images, track), tries=tries)
            for track, tries in ((True, 3), (False, 3 if name == "360x288" else 1))
        )
        figures[name] = {"fps": tracking, "detecting_fps": detecting, "ratio": tracking / detecting}
    return figures | {"speedup": min(size["ratio"] for size in figures.values())}


def _crop(images: list[Image], track: bool) -> None:
    cropper = MouthCropper(FaceTracker(track=track))
    if all(crop is None for crop in [cropper.push(image)[0] for image in images]):
        raise OSError("the video shows no face")


def _letterbox(image: Image, width: int, height: int) -> Image:
    scale = min(width / image.shape[1], height / image.shape[0])
    scaled = cv2.resize(image, None, fx=scale, fy=scale)
    frame = np.zeros((height, width), np.uint8)
    frame[: scaled.shape[0], : scaled.shape[1]] = scaled[:height, :width]
    return frame
