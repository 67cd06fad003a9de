"""The files of the cache. Each ends in a checksum, and a fault in one only costs computing it."""

import functools
import logging
import math
import os
import zlib
from contextlib import suppress
from pathlib import Path

from avste.errors import InputError
from avste.io.atomic import replacing

log = logging.getLogger(__name__)

CHECKSUM_BYTES = 4
BLOCK_BYTES = 4096  # a file takes whole blocks of the disk
DEFAULT_LIMIT_GB = 25
RECOUNT_SHARE = 0.02  # of the limit: what a process adds before it counts the others' files again

_warned = False


def cache_folder() -> Path:
    default = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "avste")
    return Path(os.environ.get("AVSTE_CACHE") or default)


def limit_bytes() -> float:
    text = os.environ.get("AVSTE_CACHE_GB") or DEFAULT_LIMIT_GB
    with suppress(ValueError):
        if 0 <= float(text) < math.inf:
            return float(text) * 1e9
    raise InputError(f"AVSTE_CACHE_GB is {text!r}; it must be a number of gigabytes, such as 50")


def on_disk(size_bytes: int) -> int:
    return -(-size_bytes // BLOCK_BYTES) * BLOCK_BYTES


def used_bytes(folder: Path) -> int:
    total = 0
    for parent, _, names in os.walk(folder):
        for name in names:
            with suppress(OSError):  # another process has just renamed it
                total += on_disk(os.stat(os.path.join(parent, name)).st_size)
    return total


class Room:
    """What is left of the limit. Nothing is evicted: under shuffling, that gains nothing."""

    def __init__(self, folder: Path, limit: float) -> None:
        self.folder, self.limit = folder, limit
        self.counted, self.added = used_bytes(folder), 0

    def take(self, size_bytes: int) -> bool:
        if self.added > RECOUNT_SHARE * self.limit:
            self.counted, self.added = used_bytes(self.folder), 0
        if self.counted + self.added + size_bytes > self.limit:
            return False
        self.added += size_bytes
        return True


_room = functools.cache(Room)


def read_entry(path: Path) -> bytes | None:
    """What `write_entry` stored, or None if the file is absent, unreadable or damaged."""
    try:
        stored = path.read_bytes()
    except OSError:
        return None
    data, checksum = stored[:-CHECKSUM_BYTES], stored[-CHECKSUM_BYTES:]
    return data if checksum == _checksum(path, data) else None


def write_entry(path: Path, data: bytes, limited: bool = True) -> None:
    """Store `data`. If the cache is at its limit, full or read-only, say so once and go on."""
    folder, limit = cache_folder().absolute(), limit_bytes()
    if limited and not _room(folder, limit).take(on_disk(len(data) + CHECKSUM_BYTES)):
        _warn(f"{folder} has reached {limit / 1e9:g} GB. Delete it, or raise AVSTE_CACHE_GB")
        return
    try:
        with replacing(path) as partial:
            partial.write_bytes(data + _checksum(path, data))
    except OSError as error:
        _warn(f"{path.parent}: {error.strerror}. AVSTE_CACHE chooses another folder")


def _warn(cause: str) -> None:
    global _warned
    if not _warned:
        _warned = True
        log.warning("Going on without storing in the cache, which is slower: %s.", cause)


def _checksum(path: Path, data: bytes) -> bytes:
    """The name counts too, so that one entry's contents are never taken for another's."""
    return zlib.crc32(data, zlib.crc32(path.name.encode())).to_bytes(CHECKSUM_BYTES)
