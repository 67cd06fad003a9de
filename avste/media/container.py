"""Opening a media file with FFmpeg's libraries. Its contents decide the format, not its name."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import Any, BinaryIO, Literal

import av
from av.container import InputContainer
from av.stream import Disposition

from avste.errors import UnusableClip
from avste.rates import MAX_SECONDS

Media = str | Path | BinaryIO
Kind = Literal["audio", "video"]

# Playlists are left out on purpose: they would have FFmpeg open other files, or addresses.
FORMATS = (
    "mov,matroska,avi,mpeg,mpegts,mpegvideo,flv,asf,wav,w64,flac,ogg,mp3,aac,aiff,caf,au,nistsphere"
)
MAX_PIXELS = 8192 * 4320
MAX_SHORTFALL_S = 0.5  # by which a file may be shorter than it states

# A program that writes a WAV file to a pipe leaves a size of 0, or one near 2 or 4 GB.
UNKNOWN_WAV_BYTES = 2**31 - 2**16
OGG_PAGE_START, MAX_OGG_PAGE_BYTES = b"OggS\0", 2**16
OGG_FLAGS, OGG_SERIAL, OGG_END_OF_STREAM = 5, slice(14, 18), 4  # fields of a page's header


@contextmanager
def open_media(source: Media) -> Iterator[InputContainer]:
    """Open a local file. A failure here, or while decoding, becomes an `UnusableClip`."""
    target = f"file:{source}" if isinstance(source, str | Path) else source
    options = {"protocol_whitelist": "file", "format_whitelist": FORMATS}
    # Opening a file already decodes its first frames. Decoders count their padding as pixels.
    decoding = {"max_pixels": str(MAX_PIXELS * 11 // 10)}
    try:
        with av.open(
            target, "r", options=decoding, container_options=options, metadata_errors="replace"
        ) as container:
            if stated_seconds(container) > MAX_SECONDS:
                raise UnusableClip("longer than 24 hours", source)
            if _lacks_its_end(container, source):
                raise UnusableClip("file is cut short", source)
            yield container
    except av.error.FileNotFoundError:
        raise UnusableClip("missing file", source) from None
    except av.FFmpegError as error:
        raise UnusableClip("unreadable file", f"{source} ({error.strerror})") from None


def format_name(container: InputContainer) -> str:
    """The format as `FORMATS` names it. `mov` includes mp4, and `matroska` includes webm."""
    return container.format.name.split(",")[0]


def default_track(container: InputContainer, kind: Kind, source: Media) -> Any:
    """The track that a player would choose: the one marked as default, or else the first."""
    if not (tracks := _tracks(container, kind)):
        raise UnusableClip(f"no {kind} track", source)
    track = max(tracks, key=lambda track: bool(track.disposition & Disposition.default))
    if not track.codec_context:
        raise UnusableClip(f"unknown {kind} codec", source)
    return track


def has_track(source: Media, kind: Kind) -> bool:
    with open_media(source) as container:
        return bool(_tracks(container, kind))


def _tracks(container: InputContainer, kind: Kind) -> list[Any]:
    """FFmpeg lists an album's cover as a video track, which is left out here."""
    tracks = getattr(container.streams, kind)
    return [track for track in tracks if not track.disposition & Disposition.attached_pic]


def stated_seconds(container: InputContainer) -> float:
    """The length that the file states, or 0 where FFmpeg could only guess at it."""
    name = format_name(container)
    # An mp3 states its length in the header that also gives its encoder's delay.
    guessed = name in ("aac", "mpeg", "mpegts", "mpegvideo") or (
        name == "mp3" and not container.start_time
    )
    return 0 if guessed else (container.duration or 0) / av.time_base


def is_chained_ogg(container: InputContainer, source: Media) -> bool:
    """Whether this is several Ogg files in a row, each with time stamps of its own."""
    if format_name(container) != "ogg":
        return False
    head, tail, _ = _ends(source)
    return head[OGG_SERIAL] != _last_ogg_page(tail)[OGG_SERIAL]


def _lacks_its_end(container: InputContainer, source: Media) -> bool:
    """For the formats in which FFmpeg's length can be a guess from the size of what is left."""
    if format_name(container) == "mp3" and (bit_rate := container.streams.audio[0].bit_rate):
        return 8 * _ends(source)[2] / bit_rate < stated_seconds(container) - MAX_SHORTFALL_S
    if format_name(container) == "wav":
        head, _, size = _ends(source)
        stated = int.from_bytes(head[4:8], "little")
        return head.startswith(b"RIFF") and size < stated < UNKNOWN_WAV_BYTES
    if format_name(container) == "ogg":
        page = _last_ogg_page(_ends(source)[1])
        return len(page) <= OGG_FLAGS or not page[OGG_FLAGS] & OGG_END_OF_STREAM
    return False


def _last_ogg_page(tail: bytes) -> bytes:
    return tail[tail.rfind(OGG_PAGE_START) :]


def _ends(source: Media) -> tuple[bytes, bytes, int]:
    """The first bytes of a file, its last ones, and its size."""
    with open(source, "rb") if isinstance(source, str | Path) else nullcontext(source) as file:
        position, size = file.tell(), file.seek(0, os.SEEK_END)
        file.seek(0)
        head = file.read(32)
        file.seek(max(0, size - MAX_OGG_PAGE_BYTES))
        tail = file.read()
        file.seek(position)  # FFmpeg goes on reading an open file from where it was
    return head, tail, size
