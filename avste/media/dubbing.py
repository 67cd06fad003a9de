"""Writing a video again with another sound track."""

import heapq
import itertools
from collections.abc import Iterable, Iterator
from fractions import Fraction
from pathlib import Path
from typing import Any

import av
import numpy as np
from av.container import InputContainer, OutputContainer

from avste.io.atomic import replacing
from avste.media.audio import Audio
from avste.media.container import default_track, format_name, open_media
from avste.media.decoding import decode
from avste.rates import FPS

# These have the time stamps that mp4 needs, and codecs that players take in it.
COPIED_FORMATS, COPIED_CODECS = ("mov", "matroska"), ("h264", "hevc", "av1", "vp9")
TICK_S = Fraction(1, 90_000)
BITS_PER_SAMPLE = 4  # of AAC, at which speech has no audible loss


def write_dubbed(
    source: Path, own_audio: bool, sound: Iterable[Audio], rate: int, output: Path
) -> None:
    """An mp4 of the pictures of `source` with `sound`, which arrives in blocks.

    The sound starts with the picture or, with `own_audio`, where the file's own sound does.
    """
    with (
        open_media(source) as container,
        replacing(output) as partial,
        av.open(f"file:{partial}", "w", "mp4") as result,
    ):
        track = default_track(container, "video", source)
        timed = default_track(container, "audio", source) if own_audio else track
        picture_s, sound_s = (float((t.start_time or 0) * t.time_base) for t in (track, timed))
        origin_s = min(picture_s, sound_s)
        codec = track.codec_context.codec.canonical_name
        if format_name(container) in COPIED_FORMATS and codec in COPIED_CODECS:
            video = _copied(container, track, origin_s, result)
        else:
            video = _encoded(container, track, source, origin_s, result)
        # Silence up to its start, since players differ on a track that starts late.
        silence = np.zeros(round((sound_s - origin_s) * rate), np.float32)
        audio = _sound(itertools.chain([silence], sound), rate, result)
        for packet in heapq.merge(video, audio, key=lambda p: (p.dts or p.pts or 0) * p.time_base):
            result.mux(packet)


def _copied(
    container: InputContainer, track: Any, origin_s: float, result: OutputContainer
) -> Iterator[Any]:
    stream, shift = result.add_stream_from_template(track), round(origin_s / track.time_base)
    for packet in container.demux(track):
        if packet.size and packet.pts is not None:
            packet.pts, packet.stream = packet.pts - shift, stream
            packet.dts = None if packet.dts is None else packet.dts - shift
            yield packet


def _encoded(
    container: InputContainer, track: Any, source: Path, origin_s: float, result: OutputContainer
) -> Iterator[Any]:
    rate, frames = track.guessed_rate or FPS, decode(container, track, source)
    stream = result.add_stream("libx264", rate, options={"crf": "18", "preset": "veryfast"})
    stream.width, stream.height = (side + side % 2 for side in (track.width, track.height))
    stream.codec_context.time_base = TICK_S
    stream.codec_context.sample_aspect_ratio = track.sample_aspect_ratio or Fraction(1)
    ticks = -round(1 / rate / TICK_S)
    for index, frame in enumerate(frames):
        if not index and frame.rotation:
            stream.set_display_rotation(frame.rotation)
        time_s = ticks * TICK_S + 1 / rate if frame.time is None else frame.time - origin_s
        ticks = max(ticks + 1, round(time_s / TICK_S))
        picture = frame.reformat(stream.width, stream.height, "yuv420p")
        picture.pts, picture.time_base = ticks, TICK_S
        yield from stream.encode(picture)
    yield from stream.encode(None)


def _sound(blocks: Iterable[Audio], rate: int, result: OutputContainer) -> Iterator[Any]:
    stream = result.add_stream("aac", rate, layout="mono", bit_rate=BITS_PER_SAMPLE * rate)
    start = 0
    for block in filter(len, blocks):
        frame = av.AudioFrame.from_ndarray(block[None].clip(-1, 1), format="fltp", layout="mono")
        frame.sample_rate, frame.time_base, frame.pts = rate, Fraction(1, rate), start
        start += len(block)
        yield from stream.encode(frame)
    yield from stream.encode(None)
