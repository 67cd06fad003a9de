"""The files of a cache. Each ends in a checksum, and a fault in one only costs computing it."""

import logging
import zlib
from pathlib import Path

from avste.io.atomic import replacing

log = logging.getLogger(__name__)

CHECKSUM_BYTES = 4

_warned = False


def read_entry(path: Path) -> bytes | None:
    """What `write_entry` stored, or None if the file is absent, unreadable or damaged."""
    try:
        stored = path.read_bytes()
    except OSError:
        return None
    data, checksum = stored[:-CHECKSUM_BYTES], stored[-CHECKSUM_BYTES:]
    return data if checksum == _checksum(path, data) else None


def write_entry(path: Path, data: bytes) -> None:
    """Store `data`. If the cache is full or read-only, say so once and go on."""
    global _warned
    try:
        with replacing(path) as partial:
            partial.write_bytes(data + _checksum(path, data))
    except OSError as error:
        if not _warned:
            _warned = True
            log.warning(
                "Going on without storing in the cache, which is slower: %s: %s. AVSTE_CACHE "
                "chooses another folder.",
                path.parent,
                error.strerror,
            )


def _checksum(path: Path, data: bytes) -> bytes:
    """The name counts too, so that one entry's contents are never taken for another's."""
    return zlib.crc32(data, zlib.crc32(path.name.encode())).to_bytes(CHECKSUM_BYTES)
