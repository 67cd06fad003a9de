"""Mouth crops from the page's pictures.

Each tab's tracker has a process of its own. dlib holds the interpreter's lock while it searches,
which can take longer than a step and would stop the sound of every tab.
"""

import io
import multiprocessing
import os
import signal
import threading
from collections.abc import Iterator
from concurrent.futures import BrokenExecutor, Future, ProcessPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np
import PIL.Image

from avste.errors import InputError
from avste.media.mouths import LIPS, MouthCropper
from avste.media.tracker import FaceTracker
from avste.media.video import Image

MAX_FRAME_PIXELS = 640  # along either side


class Mouth(NamedTuple):
    crop: Image  # [96, 96]
    jpeg: bytes  # of the crop
    lips: list[list[float]]  # [20, 2] landmarks, as shares of the picture's width and height


class Trackers:
    """The processes, which are kept for later tabs. The first starts at once."""

    def __init__(self, landmark_model: Path | None = None) -> None:
        self._landmark_model = landmark_model
        self._idle = [_new_process()]
        self.started = self._idle[0].submit(_start, landmark_model)

    @contextmanager
    def borrow(self) -> Iterator["Tracker"]:
        process = self._idle.pop() if self._idle else _new_process()
        try:
            process.submit(_start, self._landmark_model)
        except BrokenExecutor:
            process = _new_process()
            process.submit(_start, self._landmark_model)
        try:
            yield Tracker(process)
        finally:
            self._idle.append(process)

    def close(self) -> None:
        while self._idle:
            self._idle.pop().shutdown(cancel_futures=True)


class Tracker(NamedTuple):
    process: ProcessPoolExecutor

    def find(self, jpeg: bytes) -> Future[Mouth | None]:
        return self.process.submit(_find, jpeg)


def _new_process() -> ProcessPoolExecutor:
    return ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), _prepare_process)


# What follows runs in a tracker's process.

_cropper: MouthCropper


def _prepare_process() -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the server ends it in good order
    threading.Thread(target=_exit_with_server, daemon=True).start()
    cv2.setNumThreads(1)


def _exit_with_server() -> None:
    if server := multiprocessing.parent_process():
        server.join()
        os._exit(0)


def _start(landmark_model: Path | None) -> None:
    global _cropper
    FaceTracker(landmark_model).find(np.zeros((8, 8), np.uint8))  # loads the detector too
    _cropper = MouthCropper(FaceTracker(landmark_model))


def _find(jpeg: bytes) -> Mouth | None:
    image = _decode(jpeg)
    (crop,), found = _cropper.push(image), _cropper.window[-1]
    if crop is None or found is None:
        return None
    lips, (height, width) = found[1][LIPS], image.shape
    shares = np.column_stack([lips.real / width, lips.imag / height]).round(4)
    return Mouth(crop, cv2.imencode(".jpg", crop)[1].tobytes(), shares.tolist())


def _decode(jpeg: bytes) -> Image:
    try:
        with PIL.Image.open(io.BytesIO(jpeg), formats=["JPEG"]) as picture:
            if max(picture.size) <= MAX_FRAME_PIXELS:
                return np.array(picture.convert("L"))
    except (OSError, PIL.Image.DecompressionBombError):
        pass
    raise InputError(f"a frame must be a JPEG picture of at most {MAX_FRAME_PIXELS} pixels a side")
