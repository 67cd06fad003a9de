"""Video files in and out. In memory, video is grey uint8 at 25 frames a second."""

import functools
import math
from collections.abc import Callable, Iterable, Iterator
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import av
import numpy as np
from av.video.reformatter import VideoReformatter
from numpy.typing import NDArray

from avste.errors import UnusableClip
from avste.io.atomic import replacing
from avste.media.container import MAX_PIXELS, default_track, open_media
from avste.media.decoding import can_seek, decode
from avste.media.display import Display
from avste.rates import FPS, MAX_SECONDS, MOUTH_PIXELS

Image = NDArray[np.uint8]

# These only say which files of a folder to look at.
VIDEO_SUFFIXES = (
    *(".mp4", ".mov", ".m4v", ".mkv", ".webm", ".mpg", ".mpeg", ".avi"),
    *(".ts", ".mts", ".m2ts", ".flv", ".wmv", ".3gp"),
)
SEEK_MARGIN_S = 0.2  # a key frame can be shown after frames that are stored behind it
MAX_HOLD_S = 0.5  # a picture that is not replaced within this time counts as missing after it
BLACK_LEVEL = 8  # compression leaves a black frame no brighter than this


class Mouths(NamedTuple):
    frames: Image  # [frames, 96, 96]
    present: NDArray[np.bool_]  # [frames]

    @classmethod
    def collect(cls, crops: Iterable[Image | None]) -> "Mouths":
        crops = list(crops)
        blank = np.zeros((MOUTH_PIXELS, MOUTH_PIXELS), np.uint8)
        frames = np.array([blank if crop is None else crop for crop in crops], np.uint8)
        present = np.array([crop is not None for crop in crops], bool)
        return cls(frames.reshape(-1, *blank.shape), present)

    def take(self, index: slice | NDArray[np.int64]) -> "Mouths":
        return Mouths(self.frames[index], self.present[index])

    def fit(self, count: int) -> "Mouths":
        """Cut to `count` frames, or extend with missing ones."""
        extra = max(0, count - len(self.frames))
        if not extra:
            return self.take(slice(count))
        frames = np.pad(self.frames, ((0, extra), (0, 0), (0, 0)))
        return Mouths(frames, np.pad(self.present, (0, extra)))


class FrameClock:
    """Turns pictures at any times into one for each 40 ms: the nearest, or None if there is none.

    A picture is taken at most 20 ms early, so a slot is settled by the first picture after it.
    """

    def __init__(self, slot: int = 0) -> None:
        self.slot = slot  # the first 40 ms that are not yet settled
        self.held: Callable[[], Image | None] = lambda: None
        self.held_s, self.interval_s = -math.inf, 0.0

    def add(self, time_s: float, picture: Callable[[], Image]) -> Iterator[Image | None]:
        """The slots that are now settled. `picture` is called only if a slot shows it."""
        if time_s > self.held_s:
            self.interval_s = (
                min(time_s - self.held_s, MAX_HOLD_S) if self.held_s > -math.inf else 1 / FPS
            )
            yield from self._until(max((self.held_s + time_s) / 2, time_s - 0.5 / FPS))
            self.held, self.held_s = functools.cache(picture), time_s

    def close(self) -> Iterator[Image | None]:
        """The slots of the last picture, which lasts as long as the one before it."""
        return self._until(self.held_s + self.interval_s - 0.5 / FPS)

    def _until(self, time_s: float) -> Iterator[Image | None]:
        while self.slot / FPS < time_s - 1e-6:
            age_s, self.slot = self.slot / FPS - self.held_s, self.slot + 1
            yield self.held() if age_s < MAX_HOLD_S else None


def read_frames(
    path: str | Path, start_s: float = 0, own_audio: bool = False
) -> Iterator[Image | None]:
    """A grey picture as a player shows it, for each 40 ms from `start_s`, or None if it has none.

    Time starts with the picture or, with `own_audio`, with the file's sound track.
    """
    with open_media(path) as container:
        track = default_track(container, "video", path)
        pixels = track.codec_context.width * track.codec_context.height
        if pixels > MAX_PIXELS:
            raise UnusableClip("frames larger than 8K", path)
        if pixels <= MOUTH_PIXELS**2:
            track.codec_context.thread_count = 1  # starting threads takes longer than decoding
        sounded = own_audio and container.streams.audio
        timed = default_track(container, "audio", path) if sounded else track
        origin_s = start_s + float((timed.start_time or 0) * (timed.time_base or 0))
        if start_s > SEEK_MARGIN_S and can_seek(container, path):
            container.seek(int((origin_s - SEEK_MARGIN_S) / track.time_base), stream=track)

        clock, display = FrameClock(), Display(track, path)
        interval_s = 1 / float(track.guessed_rate or FPS)
        time_s = -interval_s
        for frame in decode(container, track, path):
            time_s = time_s + interval_s if frame.time is None else frame.time - origin_s
            if time_s > MAX_SECONDS:
                raise UnusableClip("timestamps beyond 24 hours", path)
            yield from clock.add(time_s, functools.partial(display.show, frame))
        yield from clock.close()


def ready_crops(images: Iterable[Image | None], path: str | Path) -> Iterator[Image | None]:
    """The frames of a video that is already cropped to the mouth. Black ones count as missing."""
    for image in images:
        if image is not None and image.shape != (MOUTH_PIXELS, MOUTH_PIXELS):
            size = f"{image.shape[1]}x{image.shape[0]}"
            raise UnusableClip("not a 96x96 mouth crop", f"{path} is {size}")
        yield image if image is not None and image.max() > BLACK_LEVEL else None


def read_mouths(
    path: str | Path, own_audio: bool = False, start_s: float = 0, frames: int | None = None
) -> Mouths:
    crops = ready_crops(read_frames(path, start_s, own_audio), path)
    mouths = Mouths.collect(islice(crops, frames))
    if not len(mouths.frames):
        raise UnusableClip("empty video", path)
    return mouths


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
