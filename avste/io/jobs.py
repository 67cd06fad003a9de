"""The outputs of jobs. A job never writes over what another job, or the user, has put there."""

import hashlib
import json
import logging
import os
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from avste.errors import InputError, OtherJob
from avste.io.atomic import write_text
from avste.io.provenance import Code, code_change
from avste.io.text import check_version, read_json
from avste.options.compare import as_json, differences

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class JobFolder:
    """A folder that belongs to one job, which a file in it, the record, describes."""

    path: Path
    record: str  # the name of that file
    noun: str = "job"  # for messages
    unfinished: Collection[str] = ()  # what the job may write before its record

    def exists(self) -> bool:
        """Whether a job of this kind has taken the folder. One with other files is refused."""
        if (self.path / self.record).exists():
            return True
        nearest = next(path for path in (self.path, *self.path.parents) if path.exists())
        if not nearest.is_dir():
            raise InputError(f"{nearest} is a file, not a folder; choose another output")
        if {entry.name for entry in self.path.glob("[!.]*")} - {*self.unfinished}:
            raise InputError(f"{self.path} holds other files; choose another output")
        return False

    def read(self, newest_version: int) -> dict[str, Any]:
        """The record, with its `version`."""
        stored = read_json(self.path / self.record)
        version = stored.get("version") if isinstance(stored, dict) else None
        check_version(self.path / self.record, version, newest_version)
        return stored

    def write(self, version: int, record: dict[str, Any]) -> None:
        text = json.dumps(as_json({"version": version} | record), indent=2)
        write_text(self.path / self.record, text, durable=True)

    def check_settings(
        self, stored: dict[str, Any], settings: Any, ignored: Collection[str] = ()
    ) -> None:
        """Refuse a folder whose job had other settings. `ignored` holds dotted names."""
        self._refuse(differences(stored, settings, ignored))

    def check_inputs(self, stored: dict[str, str], digests: dict[str, str]) -> None:
        """Refuse a folder whose job read other files. Both map a file's name to its digest."""
        self._refuse(
            [f"{name} has changed" for name in digests if stored.get(name) != digests[name]]
        )

    def check_recorded_inputs(self, stored: dict[str, str], digests: dict[str, str]) -> None:
        """The same, for just the inputs in `stored`, since earlier releases recorded fewer."""
        self.check_inputs(stored, {name: digests.get(name, "") for name in stored})

    def check_finished_by(self, stored: Code | None, code: Code, accept_other_code: bool) -> None:
        """Refuse to hand back finished work that other code has made, unless that is accepted."""
        change = code_change(stored, code)
        if change is None:
            log.info("%s is already finished.", self.path)
        elif accept_other_code:
            log.warning("Keeping %s, which other code has made: %s.", self.path, change)
        else:
            raise OtherJob(
                f"{self.path} was finished by other code: {change}. "
                "Choose another output, or keep it with accept_other_code=true"
            )

    @contextmanager
    def lock(self) -> Iterator[None]:
        """Hold the folder against a second process."""
        self.path.mkdir(parents=True, exist_ok=True)
        try:
            lock = FileLock(self.path / ".lock").acquire(timeout=0)
        except Timeout:
            raise InputError(f"another process is working in {self.path}") from None
        with lock:
            yield

    def _refuse(self, changes: list[str]) -> None:
        if changes:
            listed = "; ".join(changes[:3])
            raise OtherJob(
                f"{self.path} holds another {self.noun}: {listed}. Choose another output"
            )


def claim_folder(folder: Path, marker: str) -> None:
    """Take a folder for a job without settings, which writes everything anew each time."""
    if not JobFolder(folder, marker).exists():
        write_text(folder / marker, "")


def claim_settings(
    folder: Path, settings: dict[str, Any], version: int, digests: dict[str, str] | None = None
) -> None:
    """Take an empty folder for a job, or one in which the same settings and inputs began it."""
    job = JobFolder(folder, "settings.json")
    if job.exists():
        stored = job.read(version)
        job.check_recorded_inputs(stored.pop("digests", {}), digests or {})
        job.check_settings(stored, settings, ignored=["version"])
    job.write(version, settings | ({"digests": digests} if digests else {}))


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


def digest(path: str | Path) -> str:
    """The SHA-256 of a file, by which a job tells whether an input has changed."""
    with open(path, "rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
