"""A stream that takes a camera's full frames, through the tracker that preparation uses."""

import math
from collections.abc import Iterable
from pathlib import Path

import torch
from torch import Tensor

from avste.errors import InputError
from avste.live.arrays import Array, as_image
from avste.live.streams import NO_AUDIO, Stream
from avste.live.video_queue import VideoStatus
from avste.media.mouths import MouthCropper
from avste.media.tracker import FaceTracker
from avste.media.video import FrameClock, Image, Mouths
from avste.rates import FPS

NOT_YET = Mouths.collect([])


class CameraStream:
    """Each call returns the codes `[8, tokens]` that it has made final."""

    def __init__(self, stream: Stream, sample_rate: int, landmark_model: Path | None) -> None:
        self._stream, self._video = stream, stream.stamped_video()
        self._clock, self._cropper = FrameClock(), MouthCropper(FaceTracker(landmark_model))

    @property
    def video_status(self) -> VideoStatus:
        """Whether a mouth is being used, and how far the camera is out of step with the audio."""
        return self._stream.video_status

    def push_audio(self, audio: Array) -> Tensor:
        return self._stream.push(audio, *NOT_YET)

    def push_frame(self, image: Array, time_s: float) -> Tensor:
        """A uint8 picture, grey or RGB, taken `time_s` after the first audio sample."""
        if not math.isfinite(time_s):
            raise InputError(f"time_s counts seconds from the first audio sample, unlike {time_s}")
        grey = as_image(image)
        time_s = self._video.time_of(float(time_s))
        self._video.check_room(time_s)
        if time_s < self._clock.held_s - 4 / FPS:  # the earlier frames had been placed too late
            self._clock = FrameClock(math.ceil(time_s * FPS))
        self._clock.slot = max(self._clock.slot, self._video.first_open)  # no face search for those
        return self._show(self._clock.add(time_s, lambda: grey))

    def flush(self) -> Tensor:
        return torch.cat([self._show(self._clock.close()), self._stream.flush()], dim=1)

    def _show(self, images: Iterable[Image | None]) -> Tensor:
        slot = self._clock.slot
        crops = Mouths.collect(crop for image in images for crop in self._cropper.push(image))
        self._video.put(slot, crops)
        return self._stream.push(NO_AUDIO, *NOT_YET)
