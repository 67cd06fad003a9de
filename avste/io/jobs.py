"""The outputs of jobs. A job never writes over what another job, or the user, has put there."""

import hashlib
import json
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from avste.errors import InputError
from avste.io.atomic import write_text
from avste.io.text import check_version, read_json
from avste.options.checks import differences


def digest(path: str | Path) -> str:
    with open(path, "rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def holds_files(folder: Path) -> bool:
    """Whether writing into `folder` could replace something. Hidden files do not count."""
    return folder.is_dir() and any(path.name[0] != "." for path in folder.iterdir())


def check_output(
    output: Path, suffixes: Sequence[str], inputs: Sequence[Path], overwrite: bool
) -> None:
    """Refuse early a file that cannot be written, or whose writing would lose another."""
    if output.suffix.lower() not in suffixes:
        raise InputError(f"the output must end in {', '.join(suffixes)}, unlike {output}")
    if output.resolve() in (path.resolve() for path in inputs):
        raise InputError(f"{output} is also the input; choose another output")
    if output.exists() and not overwrite:
        raise InputError(f"{output} exists; choose another output, or pass --overwrite")
    folder = next(parent for parent in output.resolve().parents if parent.exists())
    if output.is_dir() or not (folder.is_dir() and os.access(folder, os.W_OK)):
        raise InputError(f"cannot write {output}; choose another output")


def claim_folder(folder: Path, marker: str) -> None:
    """Take an empty folder, or one that the same command marked as its own before."""
    if holds_files(folder) and not (folder / marker).exists():
        raise InputError(f"{folder} holds other files; choose another output")
    write_text(folder / marker, "")


def claim_settings(folder: Path, settings: dict[str, Any], version: int) -> None:
    """Take an empty folder for a job, or one in which the same settings have begun it."""
    path = folder / "settings.json"
    if path.exists():
        stored = read_json(path)
        check_version(path, stored.pop("version"), version)
        if changes := differences(stored, settings, ignored=()):
            raise InputError(f"{folder} holds another job: {changes[0]}. Choose another output")
    elif holds_files(folder):
        raise InputError(f"{folder} holds other files; choose another output")
    else:
        write_text(path, json.dumps({"version": version} | settings, indent=2), durable=True)
