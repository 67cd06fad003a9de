"""The checkpoints that a run writes when it validates: the best, and those that it keeps."""

import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

from avste.io.atomic import copy_file
from avste.training.config import TrainerConfig
from avste.training.files import BEST, KEPT
from avste.training.progress import Progress, best_first


def kept_files(run: Path) -> dict[int, Path]:
    """By step, from the earliest on."""
    paths = (run / KEPT).glob("step_*")
    names = {path: re.fullmatch(r"step_(\d+)\.safetensors", path.name) for path in paths}
    return dict(sorted((int(found[1]), path) for path, found in names.items() if found))


class Checkpoints:
    """A run may go back to a saved state, after a kill or for an extension.

    So a checkpoint stays, in `KEPT`, for as long as such a state has it as its best or keeps it.
    """

    def __init__(self, run: Path, options: TrainerConfig) -> None:
        self.run, self.options, self.best = run, options, run / BEST
        self.saved: set[int] = set()  # the steps that the last saved state needs

    def needed(self, progress: Progress) -> set[int]:
        best = set() if progress.best_step is None else {progress.best_step}
        return self._kept(progress) | best

    def add(
        self,
        progress: Progress,
        former_best: int | None,
        save: Callable[[Path, dict[str, Any]], None],
    ) -> None:
        """Write what the latest validation has earned."""
        step, valid = progress.step, progress.validations[-1]
        notes = {"step": step, "valid": {k: v for k, v in valid.items() if k != "step"}}
        if step in self._kept(progress):
            save(self._path(step), notes)
        if step == progress.best_step:
            if former_best in self._held(progress) and not self._path(former_best).exists():
                copy_file(self.best, self._path(former_best))
            save(self.best, notes)
        self._prune(progress)

    def return_to(self, progress: Progress) -> None:
        """Undo what was written after the state that holds `progress`."""
        if (step := progress.best_step) is not None:
            if self._path(step).exists():
                copy_file(self._path(step), self.best)
            elif step in self._kept(progress):  # it was pruned, since `best` held it too
                copy_file(self.best, self._path(step))
        self.saved_at(progress)

    def saved_at(self, progress: Progress) -> None:
        self.saved = self.needed(progress)
        self._prune(progress)

    def _kept(self, progress: Progress) -> set[int]:
        trained = [valid for valid in progress.validations if valid["step"]]
        last = trained[::-1][: self.options.keep_last]
        best = best_first(trained, progress.best_metric)[: self.options.keep_best]
        return {valid["step"] for valid in (*last, *best)}

    def _held(self, progress: Progress) -> set[int]:
        return {*self.saved, *(progress.kept_for_extension or ())}

    def _prune(self, progress: Progress) -> None:
        wanted = self._kept(progress) | (self._held(progress) - {progress.best_step})
        for step, path in kept_files(self.run).items():
            if step not in wanted:
                path.unlink()

    def _path(self, step: int) -> Path:
        return self.run / KEPT / f"step_{step:07}.safetensors"
