"""Decoding one track of a file into frames, each with the time at which a player would show it."""

from collections import deque
from collections.abc import Iterable, Iterator
from typing import Any

import av
from av.container import InputContainer

from avste.errors import UnusableClip
from avste.media.container import (
    MAX_SHORTFALL_S,
    Media,
    format_name,
    is_chained_ogg,
    stated_seconds,
)

# These formats can be cut or joined at any byte, so a packet that does not decode is normal.
JOINABLE = ("mp3", "aac", "mpeg", "mpegts", "mpegvideo", "ogg")
# In these, a long jump ahead in the time stamps is a join, and not a gap.
BROADCAST = ("mpeg", "mpegts", "mpegvideo")
MAX_STEP_BACK_S, MAX_BROADCAST_GAP_S = 0.25, 10.0


def decode(container: InputContainer, track: Any, source: Media) -> Iterator[Any]:
    """The track's frames in the order of play. The `time` of each is None if it has no stamp."""
    packets = (p for p in _packets(container, source) if p.stream_index == track.index)
    if track.type == "video":
        yield from _in_display_order(packets, container, track)
        return
    unstamped = format_name(container) == "aac"  # FFmpeg's guesses fail once the rate changes
    for packet in packets:
        for frame in _frames(packet, container):
            frame.pts = None if unstamped else frame.pts
            yield frame


def can_seek(container: InputContainer, source: Media) -> bool:
    """Whether a time stamp names one place in the file, from which decoding can start."""
    return format_name(container) not in (*BROADCAST, "aac") and not is_chained_ogg(
        container, source
    )


def _frames(packet: Any, container: InputContainer) -> list[Any]:
    try:
        return list(packet.decode())
    except av.error.InvalidDataError:
        if format_name(container) in JOINABLE:
            return []
        raise


def _packets(container: InputContainer, source: Media) -> Iterator[Any]:
    """The packets of all tracks. Where time stamps start anew, they are made to run on.

    All tracks of a part move by the same amount, which keeps sound and picture in step.
    """
    max_gap_s = MAX_BROADCAST_GAP_S if format_name(container) in BROADCAST else float("inf")
    shifts_s = [0.0]  # of each part of the file
    part = {track.index: 0 for track in (*container.streams.audio, *container.streams.video)}
    ticks_s = {track.index: float(track.time_base or 0) for track in container.streams}
    last_s: dict[int, float] = {}
    reached_s = None
    for packet in container.demux():
        tick_s = ticks_s.get(index := packet.stream_index, 0)
        if index in part and packet.dts is not None and tick_s:
            stamp_s = packet.dts * tick_s
            time_s = stamp_s + shifts_s[part[index]]
            if reached_s is not None and not (
                last_s.get(index, time_s) - MAX_STEP_BACK_S <= time_s <= reached_s + max_gap_s
            ):
                part[index] += 1
                if part[index] == len(shifts_s):
                    shifts_s.append(reached_s - stamp_s)
            last_s[index] = stamp_s + shifts_s[part[index]]
            if part[index]:
                shift = round(shifts_s[part[index]] / tick_s)
                packet.dts += shift
                packet.pts = None if packet.pts is None else packet.pts + shift
        if (ticks := packet.dts if packet.pts is None else packet.pts) is not None:
            reached_s = max(reached_s or 0, (ticks + (packet.duration or 0)) * tick_s)
        yield packet
    # FFmpeg would take a file that was cut short for a shorter one. An mp3 was checked by its size.
    stated_s = 0 if format_name(container) == "mp3" else stated_seconds(container)
    if reached_s is not None and reached_s < stated_s - MAX_SHORTFALL_S:
        raise UnusableClip("file is cut short", f"{source} ends at {reached_s:.1f} s")


def _in_display_order(
    packets: Iterable[Any], container: InputContainer, track: Any
) -> Iterator[Any]:
    """A decoder always gives frames in the order of display, but some files stamp them in the
    order of decoding. There, each frame takes the earliest stamp that is still unused."""
    unused: deque[int] = deque()
    stamps_rise, latest = True, None
    for packet in packets:
        if format_name(container) == "avi":
            packet.pts = packet.dts  # AVI holds no other stamps, and FFmpeg's guesses can be wrong
        if stamps_rise and packet.pts is not None and not packet.is_discard:
            stamps_rise, latest = latest is None or packet.pts > latest, packet.pts
            unused.append(packet.pts)
        frames, delay_frames = _frames(packet, container), track.codec_context.reorder_depth
        while len(unused) > delay_frames + len(frames):  # of packets that gave no frame
            unused.popleft()
        for frame in frames:
            if stamps_rise and delay_frames and unused:
                frame.pts = unused.popleft()
            yield frame
