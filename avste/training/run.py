"""A run's folder. docs/training.md lists its files. Each is replaced whole, or not at all."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import torch
from filelock import FileLock, Timeout

from avste.errors import InputError
from avste.io.atomic import PARTIAL_PREFIX, replacing, write_text
from avste.io.jobs import digest, holds_files
from avste.io.text import check_version, read_json
from avste.model.checkpoint import RUN_CHECKPOINT
from avste.options.checks import differences
from avste.training.config import OPERATIONAL, RunConfig

VERSION = 1


@dataclass
class Progress:
    step: int = 0
    best_step: int | None = None
    best_loss: float | None = None
    best_accuracy: float | None = None
    seconds: float = 0.0  # spent on steps that count, over all restarts
    skipped: dict[str, str] = field(default_factory=dict)  # clip id to reason


class Run:
    def __init__(self, config: RunConfig) -> None:
        self.folder = Path(config.output)
        self.best = self.folder / RUN_CHECKPOINT
        self.last = self.folder / "last.safetensors"
        self._description = self.folder / "run.json"
        self._state = self.folder / "state.pt"
        self._summary = self.folder / "summary.json"
        self._lock = self.folder / ".lock"
        self._config = config

    def check(self) -> None:
        """Refuse a folder that holds anything but this same run."""
        if not self._description.exists():
            if holds_files(self.folder):
                raise InputError(f"{self.folder} holds other files; choose another output")
            return
        stored = read_json(self._description)
        check_version(self._description, stored["version"], VERSION)
        changes = differences(stored["config"], asdict(self._config), OPERATIONAL)
        changes = changes or [
            f"{path} has changed"
            for path, now in self._manifest_digests().items()
            if stored["manifests"].get(path) != now
        ]
        if changes:
            raise InputError(
                f"{self.folder} holds another run: {'; '.join(changes[:3])}. Choose another output"
            )

    @contextmanager
    def claim(self) -> Iterator[None]:
        """Hold the folder against a second job, and describe the run in it."""
        self.folder.mkdir(parents=True, exist_ok=True)
        try:
            lock = FileLock(self._lock).acquire(timeout=0)
        except Timeout:
            raise InputError(f"another process is training in {self.folder}") from None
        with lock:
            self.check()
            for left_by_a_kill in self.folder.glob(f"{PARTIAL_PREFIX}*"):
                left_by_a_kill.unlink()
            description = {"config": asdict(self._config), "manifests": self._manifest_digests()}
            write_text(self._description, json.dumps({"version": VERSION} | description, indent=2))
            yield

    def finished(self) -> Progress | None:
        return Progress(**read_json(self._summary)) if self._summary.exists() else None

    def resumes(self) -> bool:
        return self._state.exists()

    def load(self) -> tuple[Progress, dict[str, Any] | None]:
        if not self.resumes():
            return Progress(), None
        state = torch.load(self._state, map_location="cpu", weights_only=True)
        return Progress(**state["progress"]), state["trainer"]

    def save(self, progress: Progress, trainer: dict[str, Any]) -> None:
        with replacing(self._state, durable=True) as partial, partial.open("wb") as file:
            try:
                torch.save({"progress": asdict(progress), "trainer": trainer}, file)
            except RuntimeError as error:  # how torch reports a failed write
                raise OSError(f"cannot write {self._state}; is the disk full?") from error

    def finish(self, progress: Progress) -> None:
        write_text(self._summary, json.dumps(asdict(progress), indent=2), durable=True)
        self._state.unlink(missing_ok=True)

    def _manifest_digests(self) -> dict[str, str]:
        paths = dict.fromkeys(self._config.manifests())
        return {path: digest(path) for path in paths if path and Path(path).is_file()}
