"""A decoded frame as a player shows it: upright, with square pixels, and in standard range."""

from pathlib import Path
from typing import Any

import av
import cv2
import numpy as np
from av.video.reformatter import ColorPrimaries, ColorTrc, Interpolation, VideoReformatter
from numpy.typing import NDArray

from avste.errors import UnusableClip
from avste.media.container import MAX_PIXELS
from avste.rates import MOUTH_PIXELS

HDR_TRANSFERS = (ColorTrc.SMPTE2084, ColorTrc.ARIB_STD_B67)  # PQ and HLG
TO_SDR: dict[str, Any] = {
    "dst_color_trc": ColorTrc.BT709,
    "dst_color_primaries": ColorPrimaries.BT709,
}
EXACT_SCALING = Interpolation.BICUBIC | Interpolation.ACCURATE_RND | Interpolation.FULL_CHR_H_INT


class Display:
    """Turns the frames of one video track into grey pictures `[height, width]`."""

    def __init__(self, track: Any, path: str | Path) -> None:
        self.codec, self.path, self.reformatter = track.codec_context, path, VideoReformatter()
        # A container's own pixel aspect overrides the codec's, which can change midway.
        overrides = track.sample_aspect_ratio != self.codec.sample_aspect_ratio
        self.fixed_aspect = track.sample_aspect_ratio if overrides else None

    def show(self, frame: av.VideoFrame) -> NDArray[np.uint8]:
        width = frame.width
        # A ready mouth crop can carry the pixel aspect of the video that it was scaled from.
        if not frame.width == frame.height == MOUTH_PIXELS:
            width = max(
                1, round(width * (self.fixed_aspect or self.codec.sample_aspect_ratio or 1))
            )
        if max(width, frame.width) * frame.height > MAX_PIXELS:
            raise UnusableClip("frames larger than 8K", self.path)
        conversion = TO_SDR if frame.color_trc in HDR_TRANSFERS else {}
        # Faces go through RGB, so that a file and a camera that show the same give the same.
        small = width * frame.height <= MOUTH_PIXELS**2
        pixel_format = "gray" if small and not conversion else "rgb24"
        scaling = None if width == frame.width else EXACT_SCALING
        image: Any = self.reformatter.reformat(
            frame, width=width, format=pixel_format, interpolation=scaling, threads=1, **conversion
        ).to_ndarray()
        grey = np.ascontiguousarray(to_grey(image))
        try:
            matrix: Any = frame.side_data.get("DISPLAYMATRIX")
        except ValueError:  # PyAV lists no side data of a frame with a kind that it does not know
            return np.ascontiguousarray(np.rot90(grey, round(frame.rotation / 90)))
        return grey if matrix is None else _orient(grey, np.frombuffer(matrix, np.int32))


def to_grey(image: NDArray[np.uint8]) -> NDArray[np.uint8]:
    """From `[height, width, 3]` in RGB order, unless it is grey already."""
    return image if image.ndim == 2 else np.asarray(cv2.cvtColor(image, cv2.COLOR_RGB2GRAY))


def _orient(image: NDArray[np.uint8], matrix: NDArray[np.int32]) -> NDArray[np.uint8]:
    """Rotate and mirror by a display matrix `[9]`. FFmpeg reports its scaling as pixel aspect."""
    linear = matrix.reshape(3, 3)[:2, :2].T.astype(float)
    if not np.linalg.det(linear):
        return image
    linear /= np.linalg.norm(linear, axis=0)
    size = np.array(image.shape[::-1])
    # As in a player, the canvas turns only by quarter turns.
    new_size = size if abs(linear[0, 0]) >= abs(linear[1, 0]) else size[::-1]
    shift = (new_size - 1) / 2 - linear @ (size - 1) / 2
    return np.asarray(cv2.warpAffine(image, np.column_stack([linear, shift]), new_size.tolist()))
