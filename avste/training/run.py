"""A run's folder. docs/training.md lists its files. Each is replaced whole, or not at all."""

import json
import logging
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any, Generic, TypeVar

import torch

from avste.io.atomic import PARTIAL_PREFIX, replacing, write_text
from avste.io.jobs import JobFolder, digest
from avste.io.provenance import Code, code_change
from avste.io.text import read_json
from avste.model.checkpoint import RUN_CHECKPOINT
from avste.training.config import OPERATIONAL, RunConfig
from avste.training.migrations import run_config_from_v1
from avste.training.step import Trainer

log = logging.getLogger(__name__)

VERSION = 2

Config = TypeVar("Config", bound=RunConfig)


@dataclass
class Progress:
    step: int = 0
    best_step: int | None = None
    best_loss: float | None = None
    best_accuracy: float | None = None
    seconds: float = 0.0  # spent on steps that count, over all restarts
    skipped: dict[str, str] = field(default_factory=dict)  # clip id to reason


class Run(Generic[Config]):
    def __init__(self, config: Config, code: Code) -> None:
        self.config, self.code = config, code
        self.folder = Path(config.output)
        self.best = self.folder / RUN_CHECKPOINT
        self.last = self.folder / "last.safetensors"
        self._job = JobFolder(self.folder, "run.json", "run")
        self._state = self.folder / "state.pt"
        self._summary = self.folder / "summary.json"

    def finished(self) -> Progress | None:
        """The summary of this same run, by this same code. Any other in the folder is refused."""
        history = self._check()
        if not (history and self._summary.exists()):
            return None
        self._job.check_finished_by(history[-1]["code"], self.code, self.config.accept_other_code)
        if len(history) > 1:
            log.warning("Its first %d steps were made by other code.", history[-1]["from_step"])
        return Progress(**read_json(self._summary))

    @contextmanager
    def claim(self, step: int) -> Iterator[None]:
        """Hold the folder against a second job, and record what makes the steps from `step` on."""
        with self._job.lock():
            # Steps after the last save are made again, so their code no longer counts.
            history = [entry for entry in self._check() if entry["from_step"] < step]
            change = code_change(history[-1]["code"], self.code) if history else None
            if change:
                log.warning("Going on from step %d with other code: %s.", step, change)
            if change or not history:
                history.append({"from_step": step, "code": self.code})
            for left_by_a_kill in self.folder.glob(f"{PARTIAL_PREFIX}*"):
                left_by_a_kill.unlink()
            record = {"config": self.config, "manifests": self._manifest_digests()}
            self._job.write(VERSION, record | {"history": history})
            yield

    def resumes(self) -> bool:
        return self._state.exists()

    def restore(self, trainer: Trainer) -> Progress:
        """Put the last saved state, if there is one, into `trainer`."""
        if not self.resumes():
            return Progress()
        state = torch.load(self._state, map_location="cpu", weights_only=True)
        if state.get("version", 1) == 1:
            state["trainer"]["network"] = trainer.weights_from_v1(state["trainer"]["network"])
        trainer.load_state_dict(state["trainer"])
        log.info("Resuming %s at step %d.", self.folder, state["progress"]["step"])
        return Progress(**state["progress"])

    def save(self, progress: Progress, trainer: Trainer) -> None:
        state = {"version": VERSION, "progress": asdict(progress), "trainer": trainer.state_dict()}
        with replacing(self._state, durable=True) as partial, partial.open("wb") as file:
            try:
                torch.save(state, file)
            except RuntimeError as error:  # how torch reports a failed write
                raise OSError(f"cannot write {self._state}; is the disk full?") from error

    def finish(self, progress: Progress) -> None:
        write_text(self._summary, json.dumps(asdict(progress), indent=2), durable=True)
        self._state.unlink(missing_ok=True)

    def _check(self) -> list[dict[str, Any]]:
        """Refuse a folder that holds anything but this run. Returns which code made which steps."""
        if not self._job.exists():
            return []
        stored = self._job.read(VERSION)
        if stored["version"] == 1:
            stored["config"] = run_config_from_v1(stored["config"])
            stored["history"] = [{"from_step": 0, "code": None}]
        self._job.check_settings(stored["config"], self.config, OPERATIONAL)
        self._job.check_inputs(stored["manifests"], self._manifest_digests())
        return stored["history"]

    def _manifest_digests(self) -> dict[str, str]:
        paths = dict.fromkeys(self.config.manifests())
        return {path: digest(path) for path in paths if path and Path(path).is_file()}
