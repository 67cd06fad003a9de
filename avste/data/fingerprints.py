"""Telling whether a job's input has changed since an earlier run."""

import hashlib
import os
from collections.abc import Collection, Iterable
from pathlib import Path

from avste.data.config import DataConfig, NoiseConfig
from avste.data.manifest import read_manifest
from avste.io.jobs import digest

MEDIA = "the media of "  # before a manifest's name
MAX_READ_BYTES = 2**28  # reading more than this at each start would take too long


def stamp(path: str | Path) -> list[int] | None:
    """A file's size and the times of its last change, or None if it is absent.

    A tool that restores an older file also restores `st_mtime`, but never `st_ctime`.
    """
    try:
        status = os.stat(path)
    except (OSError, ValueError):
        return None
    return [status.st_size, status.st_mtime_ns, status.st_ctime_ns]


def files_digest(paths: Iterable[str | Path]) -> str:
    """A digest of the files' contents or, if they are too many to read, of their stamps."""
    stamps = {path: stamp(path) for path in paths}
    small = sum(found[0] for found in stamps.values() if found) <= MAX_READ_BYTES
    hasher = hashlib.sha256()
    for path, found in stamps.items():
        readable = small and os.path.isfile(path) and os.access(path, os.R_OK)
        hasher.update(str(digest(path) if readable else found).encode())
    return hasher.hexdigest()


def input_digests(
    data: DataConfig, noise: NoiseConfig, sources: Collection[str] | None, split: str
) -> dict[str, str]:
    """Digests of the clips, as `clips`, and of these noise sources or all, as `noise/<source>`."""
    paths = {"clips": data.manifest(split)}
    for name, source in noise.sources.items():
        if sources is None or name in sources:
            paths[f"noise/{name}"] = source.manifest(split) or ""
    return manifest_digests(paths)


def manifest_digests(paths: dict[str, str]) -> dict[str, str]:
    """For each named manifest that exists, a digest of it and one of its media."""
    paths = {name: path for name, path in paths.items() if Path(path).is_file()}
    media = {
        path: files_digest(file for clip in read_manifest(path) for file in clip.files)
        for path in set(paths.values())
    }
    digests = {name: digest(path) for name, path in paths.items()}
    return digests | {MEDIA + name: media[path] for name, path in paths.items()}


def model_digests(**names: str | None) -> dict[str, str]:
    """A digest for each name that is a local file or folder, and not a model on the hub."""
    paths = {key: Path(name) for key, name in names.items() if name and os.path.exists(name)}
    return {
        key: files_digest(sorted(p for p in [path, *path.glob("[!.]*")] if p.is_file()))
        for key, path in paths.items()
    }
