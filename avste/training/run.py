"""A run's folder. docs/training.md lists its files. Each is replaced whole, or not at all."""

import json
import logging
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import asdict, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Generic, NamedTuple, TypeVar

import torch

from avste.data.manifest import Clip
from avste.errors import InputError
from avste.io.atomic import PARTIAL_PREFIX, replacing, write_text
from avste.io.jobs import JobFolder, digest
from avste.io.provenance import Code, code_change
from avste.io.text import read_json
from avste.model.checkpoint import GENERAL, locate
from avste.training import checkpoints, extension, files
from avste.training.config import OPERATIONAL, RunConfig
from avste.training.migrations import run_config_from_v1
from avste.training.progress import Progress
from avste.training.schedule import shared_steps
from avste.training.step import Trainer

log = logging.getLogger(__name__)

VERSION = 3

Config = TypeVar("Config", bound=RunConfig)


class Earlier(NamedTuple):
    """What a folder holds of a run."""

    history: list[dict[str, Any]]  # which code made which steps
    checkpoints: dict[str, str]  # the digests of those that it read
    shorter: int | None = None  # its steps or epochs, if they were fewer


def read_record(folder: Path) -> dict[str, Any]:
    """A run's `run.json`, in today's format."""
    stored = _job(folder).read(VERSION)
    if stored["version"] == 1:
        stored["config"] = run_config_from_v1(stored["config"])
        stored["history"] = [{"from_step": 0, "code": None}]
    return {"corpora": {}, "checkpoints": {}} | stored


class Run(Generic[Config]):
    def __init__(self, config: Config, code: Code) -> None:
        self.config, self.code = config, code
        self.folder = Path(config.output)
        self.checkpoints = checkpoints.Checkpoints(self.folder, config.trainer)
        self.best, self.last = self.checkpoints.best, self.folder / files.LAST
        self.extension_state = self.folder / files.EXTENSION_STATE
        self._job = _job(self.folder)
        self._state = self.folder / files.STATE
        self._summary = self.folder / files.SUMMARY

    def finished(self) -> Progress | None:
        """The summary of this same run, by this same code.

        A shorter run that this one can extend is unfinished. Any other in the folder is refused.
        """
        history, _, shorter = self._check()
        if shorter or not (history and self._summary.exists()):
            return None
        self._job.check_finished_by(history[-1]["code"], self.code, self.config.accept_other_code)
        if len(history) > 1:
            log.warning("Its first %d steps were made by other code.", history[-1]["from_step"])
        return Progress(**read_json(self._summary))

    def start_from_shorter(self) -> None:
        """Give a new run the state of the longest of its shorter selves that lie beside it."""
        if self.folder.exists():
            return
        lengths = {}
        for summary in self.folder.parent.glob(f"[!.]*/{files.SUMMARY}"):
            other = Run(replace(self.config, output=str(summary.parent)), self.code)
            with suppress(InputError, LookupError, TypeError):  # it is another run, or none
                history, _, shorter = other._check()
                change = shorter and code_change(history[-1]["code"], self.code)
                if change and not self.config.accept_other_code:
                    log.warning(
                        "Not extending %s, which other code made: %s.", other.folder, change
                    )
                elif shorter:
                    lengths[other.folder] = shorter
        if lengths:
            extension.copy_run(max(lengths, key=lengths.__getitem__), self.folder)

    @contextmanager
    def claim(
        self, step: int, corpora: Mapping[str, Sequence[Clip]] | None = None
    ) -> Iterator[None]:
        """Hold the folder against a second job, and record what makes the steps from `step` on.

        `corpora` holds the clips of each manifest, whose sizes a model card gives.
        """
        with self._job.lock():
            earlier = self._check()
            # Steps after the last save are made again, so their code no longer counts.
            history = [entry for entry in earlier.history if entry["from_step"] < step]
            change = code_change(history[-1]["code"], self.code) if history else None
            if change:
                log.warning("Going on from step %d with other code: %s.", step, change)
            if change or not history:
                history.append({"from_step": step, "code": self.code})
            for folder in (self.folder, self.folder / files.KEPT):
                for left_by_a_kill in folder.glob(f"{PARTIAL_PREFIX}*"):
                    left_by_a_kill.unlink()
            if earlier.shorter:
                extension.reopen(self.folder, step)
            record = {"config": self.config, "manifests": self._manifest_digests()}
            record["checkpoints"] = earlier.checkpoints | self._checkpoint_digests
            sizes = {name: _size(clips) for name, clips in (corpora or {}).items()}
            self._job.write(VERSION, record | {"corpora": sizes, "history": history})
            yield

    def resumes(self) -> bool:
        return self._state.exists() or self.extension_state.exists()

    def restore(self, trainer: Trainer) -> Progress:
        """Put the last saved state that is part of this run, if there is one, into `trainer`."""
        options = self.config.trainer
        if not self.resumes():
            return Progress(best_metric=options.best_metric)
        extends = (self.folder / files.RECORD).exists() and self._check().shorter
        choices = [self.extension_state, self._state][:: 1 if extends else -1]
        path = next(filter(Path.exists, choices))
        state = torch.load(path, map_location="cpu", weights_only=True)
        progress = Progress(**state["progress"])
        if extends and progress.step > shared_steps(options, progress.total_steps or progress.step):
            raise extension.refusal(
                self.config, "its decay has begun, and no earlier state is kept"
            )
        if extends or not self.extension_state.exists():
            progress.kept_for_extension = None
        if state.get("version", 1) == 1:
            state["trainer"]["network"] = trainer.weights_from_v1(state["trainer"]["network"])
        trainer.load_state_dict(state["trainer"])
        verb = "Extending" if extends else "Resuming"
        log.info("%s %s at step %d.", verb, self.folder, progress.step)
        if progress.best_metric != options.best_metric:
            log.info("It goes on choosing its best by %s, as it began.", progress.best_metric)
        return progress

    def return_to(self, progress: Progress) -> None:
        """Undo what was written after the restored state."""
        if progress.kept_for_extension is None:
            self.extension_state.unlink(missing_ok=True)
        self.checkpoints.return_to(progress)

    def save(self, progress: Progress, trainer: Trainer) -> None:
        _write_state(self._state, progress, trainer)
        self.checkpoints.saved_at(progress)

    def save_for_extension(self, progress: Progress, trainer: Trainer) -> None:
        """It also serves for resuming, until the next save."""
        progress.kept_for_extension = sorted(self.checkpoints.needed(progress))
        _write_state(self.extension_state, progress, trainer)
        self._state.unlink(missing_ok=True)
        self.checkpoints.saved_at(progress)

    def finish(self, progress: Progress) -> None:
        if not self.config.trainer.extendable:
            progress.kept_for_extension = None
        write_text(self._summary, json.dumps(asdict(progress), indent=2), durable=True)
        self._state.unlink(missing_ok=True)
        if progress.kept_for_extension is None:
            self.extension_state.unlink(missing_ok=True)
        self.checkpoints.saved_at(progress)

    def _check(self) -> Earlier:
        """Refuse a folder that holds anything but this run, or a shorter one that it can extend."""
        if not self._job.exists():
            return Earlier([], {})
        stored = read_record(self.folder)
        unit = "steps" if self.config.trainer.steps else "epochs"
        shorter = extension.shorter_length(stored["config"]["trainer"], self.config, unit)
        may_differ = [*OPERATIONAL, f"trainer.{unit}"] if shorter else OPERATIONAL
        self._job.check_settings(stored["config"], self.config, may_differ)
        self._job.check_inputs(stored["manifests"], self._manifest_digests())
        # A starting checkpoint may be deleted once it has been read, but not replaced.
        read = stored["checkpoints"]
        self._job.check_inputs(self._checkpoint_digests | read, self._checkpoint_digests)
        if shorter:
            extension.check_possible(self.config)
        return Earlier(stored["history"], read, shorter)

    @cached_property
    def _checkpoint_digests(self) -> dict[str, str]:
        """Of those on this machine, so that a check needs no download."""
        digests = {}
        for name in filter(None, self.config.checkpoints()):
            if name == GENERAL or Path(name).exists():
                with suppress(InputError):  # a folder without a checkpoint
                    digests[name] = digest(locate(name))
        return digests

    def _manifest_digests(self) -> dict[str, str]:
        paths = dict.fromkeys(self.config.manifests())
        return {path: digest(path) for path in paths if path and Path(path).is_file()}


def _job(folder: Path) -> JobFolder:
    return JobFolder(folder, files.RECORD, "run")


def _size(clips: Sequence[Clip]) -> dict[str, float]:
    return {
        "clips": len(clips),
        "seconds": round(sum(clip.seconds for clip in clips), 2),
        "speakers": len({clip.speaker for clip in clips} - {None}),
    }


def _write_state(path: Path, progress: Progress, trainer: Trainer) -> None:
    state = {"version": VERSION, "progress": asdict(progress), "trainer": trainer.state_dict()}
    with replacing(path, durable=True) as partial, partial.open("wb") as file:
        try:
            torch.save(state, file)
        except RuntimeError as error:  # how torch reports a failed write
            raise OSError(f"cannot write {path}; is the disk full?") from error
