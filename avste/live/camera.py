"""A stream that takes a camera's full frames, through the tracker that preparation uses."""

from collections.abc import Iterable
from pathlib import Path

import torch
from torch import Tensor

from avste.errors import InputError
from avste.live.arrays import Array, as_audio, as_image
from avste.live.streams import NO_AUDIO, Stream
from avste.media.mouths import MouthCropper
from avste.media.tracker import FaceTracker
from avste.media.video import FrameClock, Image, Mouths

MAX_LEAD_S = 3600  # of a frame's time over the audio's; beyond it, the clock is another one


class CameraStream:
    """Each call returns the codes `[8, tokens]` that it has made final."""

    def __init__(self, stream: Stream, sample_rate: int, landmark_model: Path | None) -> None:
        self._stream, self._sample_rate, self._samples = stream, sample_rate, 0
        self._clock, self._cropper = FrameClock(), MouthCropper(FaceTracker(landmark_model))

    def push_audio(self, audio: Array) -> Tensor:
        samples = as_audio(audio)
        self._samples += len(samples)
        return self._stream.push(samples, *Mouths.collect([]))

    def push_frame(self, image: Array, time_s: float) -> Tensor:
        """An upright uint8 picture, grey or RGB, taken `time_s` after the first audio sample."""
        if not abs(time_s - self._samples / self._sample_rate) <= MAX_LEAD_S:
            raise InputError(f"time_s counts seconds from the first audio sample, unlike {time_s}")
        grey = as_image(image)
        return self._show(self._clock.add(time_s, lambda: grey))

    def flush(self) -> Tensor:
        return torch.cat([self._show(self._clock.close()), self._stream.flush()], dim=1)

    def _show(self, images: Iterable[Image | None]) -> Tensor:
        crops = (crop for image in images for crop in self._cropper.push(image))
        return self._stream.push(NO_AUDIO, *Mouths.collect(crops))
