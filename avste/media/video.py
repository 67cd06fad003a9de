"""Video files in and out. In memory, video is grey uint8 at 25 frames a second."""

from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import av
import numpy as np
from av.container import InputContainer
from av.video.reformatter import VideoReformatter
from numpy.typing import NDArray

from avste.errors import UnusableClip
from avste.files import replacing
from avste.media.container import open_media
from avste.rates import FPS, MOUTH_PIXELS

Image = NDArray[np.uint8]

VIDEO_SUFFIXES = (".mp4", ".mov", ".m4v", ".mkv", ".webm", ".mpg", ".mpeg", ".avi")
MAX_PIXELS = 8192 * 4320
MAX_HOLD_S = 0.5  # a picture that is not replaced within this time counts as missing after it
MAX_SECONDS = 6 * 3600
BLACK_LEVEL = 8  # compression leaves a black frame no brighter than this


class Mouths(NamedTuple):
    frames: Image  # [frames, 96, 96]
    present: NDArray[np.bool_]  # [frames]

    @classmethod
    def collect(cls, crops: list[Image | None]) -> "Mouths":
        blank = np.zeros((MOUTH_PIXELS, MOUTH_PIXELS), np.uint8)
        frames = np.array([blank if crop is None else crop for crop in crops], np.uint8)
        present = np.array([crop is not None for crop in crops], bool)
        return cls(frames.reshape(-1, *blank.shape), present)

    def fit(self, count: int) -> "Mouths":
        """Cut to `count` frames, or extend with missing ones."""
        extra = max(0, count - len(self.frames))
        if not extra:
            return Mouths(self.frames[:count], self.present[:count])
        frames = np.pad(self.frames, ((0, extra), (0, 0), (0, 0)))
        return Mouths(frames, np.pad(self.present, (0, extra)))


def read_frames(
    path: str | Path, start_s: float = 0, own_audio: bool = False
) -> Iterator[Image | None]:
    """The nearest picture, upright, for each 40 ms from `start_s`; None where there is none.

    Time starts with the picture or, with `own_audio`, with the file's sound track.
    """
    with open_media(path) as container:
        reformatter, slot = VideoReformatter(), 0
        for frame, shown_s, until_s in _timeline(container, path, start_s, own_audio):
            if until_s > MAX_SECONDS:
                raise UnusableClip(f"longer than {MAX_SECONDS // 3600} hours", path)
            image = None
            while slot / FPS < until_s - 1e-6:
                if not -0.5 / FPS <= slot / FPS - shown_s + 1e-6 < MAX_HOLD_S:
                    yield None
                else:
                    if image is None:
                        grey = reformatter.reformat(frame, format="gray", threads=1).to_ndarray()
                        image = np.ascontiguousarray(np.rot90(grey, round(frame.rotation / 90)))
                    yield image
                slot += 1


def _timeline(
    container: InputContainer, path: str | Path, start_s: float, own_audio: bool
) -> Iterator[tuple[av.VideoFrame, float, float]]:
    """Each frame, its time, and the time at which the next one takes over."""
    if not container.streams.video:
        raise UnusableClip("no video track", path)
    stream = container.streams.video[0]
    pixels = stream.codec_context.width * stream.codec_context.height
    if pixels > MAX_PIXELS:
        raise UnusableClip("frames larger than 8K", path)
    if pixels <= MOUTH_PIXELS**2:
        stream.codec_context.thread_count = 1  # starting threads takes longer than decoding
    clock = container.streams.audio[0] if own_audio and container.streams.audio else stream
    origin_s = start_s + float((clock.start_time or 0) * (clock.time_base or 0))
    if start_s:
        container.seek(int(origin_s * av.time_base))

    step_s = 1 / float(stream.guessed_rate or FPS)
    held, held_s = None, -step_s
    for frame in container.decode(stream):
        time_s = held_s + step_s if frame.time is None else frame.time - origin_s
        if held is not None:
            # Up to half a slot early, and never more, so that a camera can be followed live.
            yield held, held_s, max((held_s + time_s) / 2, time_s - 0.5 / FPS)
        held, held_s = frame, time_s
    if held is None:
        raise UnusableClip("empty video", path)
    yield held, held_s, held_s + step_s - 0.5 / FPS


def frame_size(path: str | Path) -> tuple[int, int]:
    """Height and width in pixels."""
    image = next((image for image in read_frames(path) if image is not None), None)
    if image is None:
        raise UnusableClip("empty video", path)
    return image.shape[0], image.shape[1]


def read_mouths(
    path: str | Path, own_audio: bool = False, start_s: float = 0, frames: int | None = None
) -> Mouths:
    """A video that is already cropped to the mouth. All-black frames are missing ones."""
    crops = []
    for image in islice(read_frames(path, start_s, own_audio), frames):
        if image is not None and image.shape != (MOUTH_PIXELS, MOUTH_PIXELS):
            size = f"{image.shape[1]}x{image.shape[0]}"
            raise UnusableClip("not a 96x96 mouth crop", f"{path} is {size}")
        crops.append(image)
    images, _ = Mouths.collect(crops)
    return Mouths(images, images.max(axis=(1, 2), initial=0) > BLACK_LEVEL)


def write_mouths(path: Path, mouths: Mouths) -> None:
    """H.264 at AV-HuBERT's quality. Missing frames are stored as black ones."""
    with replacing(path) as partial, av.open(f"file:{partial}", "w") as container:
        stream = container.add_stream("libx264", rate=FPS, options={"crf": "20", "threads": "1"})
        stream.width = stream.height = MOUTH_PIXELS
        stream.pix_fmt = "yuv420p"
        reformatter = VideoReformatter()
        for image in mouths.frames * mouths.present[:, None, None]:
            frame = av.VideoFrame.from_ndarray(image, format="gray")
            frame = reformatter.reformat(
                frame, format="yuv420p", src_color_range="JPEG", dst_color_range="MPEG", threads=1
            )
            container.mux(stream.encode(frame))
        container.mux(stream.encode(None))
