"""Opening media files with FFmpeg's libraries, safely."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

import av
from av.container import InputContainer

from avste.errors import UnusableClip

Media = str | Path | BinaryIO

# Playlists are left out on purpose: they would have FFmpeg open other files, or addresses.
FORMATS = "mov,matroska,avi,mpeg,mpegts,mpegvideo,flv,asf,wav,w64,flac,ogg,mp3,aac,aiff,caf"


@contextmanager
def open_media(source: Media) -> Iterator[InputContainer]:
    """Open a local file. A failure here, or while decoding, becomes an `UnusableClip`."""
    target = f"file:{source}" if isinstance(source, str | Path) else source
    options = {"protocol_whitelist": "file", "format_whitelist": FORMATS}
    try:
        with av.open(target, "r", container_options=options, metadata_errors="replace") as opened:
            yield opened
    except av.error.FileNotFoundError:
        raise UnusableClip("missing file", source) from None
    except av.FFmpegError as error:
        raise UnusableClip("unreadable file", f"{source} ({error.strerror})") from None
