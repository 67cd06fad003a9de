"""Finding a corpus's files, and reading the transcripts beside them."""

import os
from collections import deque
from collections.abc import Collection
from pathlib import Path

from avste.errors import InputError, UnusableClip
from avste.io.text import read_text


def find_files(root: Path, suffixes: tuple[str, ...], excluded: Collection[Path]) -> list[Path]:
    """The files under `root` whose names end so in any case, in order, less hidden ones.

    Links to folders are followed last, and only to places that nothing else has led to.
    """
    found, links = [], deque([root])
    visited = {*root.resolve().parents, *excluded} - {root.resolve()}
    while links:
        for folder, folders, names in os.walk(links.popleft()):
            if (real := Path(folder).resolve()) in visited:
                folders.clear()
                continue
            visited.add(real)
            folders[:] = sorted(name for name in folders if name[0] != ".")
            links += [path for name in folders if (path := Path(folder, name)).is_symlink()]
            wanted = (name for name in names if name[0] != "." and name.lower().endswith(suffixes))
            found += [Path(folder, name) for name in wanted]
    return sorted(found)


def transcript_text(path: Path) -> str:
    """The contents of one clip's transcript. If it cannot be read, only that clip is lost."""
    try:
        return read_text(path)
    except InputError:
        raise UnusableClip("transcript is not UTF-8", path) from None
    except OSError as error:
        raise UnusableClip("unreadable transcript", f"{path} ({error.strerror})") from None


def plain_transcript(path: Path | None) -> str | None:
    """The words of a file that holds nothing else, on one line."""
    return " ".join(transcript_text(path).split()) if path else None
