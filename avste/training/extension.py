"""Making a run longer, so that it ends as if it had been that long from the start."""

import logging
import shutil
from pathlib import Path
from typing import Any

from avste.errors import OtherJob
from avste.io.atomic import PARTIAL_PREFIX, copy_file
from avste.io.text import read_json
from avste.training import files
from avste.training.checkpoints import kept_files
from avste.training.config import RunConfig, TrainConfig
from avste.training.schedule import allows_extension

log = logging.getLogger(__name__)


def shorter_length(stored: dict[str, Any], config: RunConfig, unit: str) -> int | None:
    """The `steps` or `epochs` in a run's `stored` trainer options, if `config` has more."""
    if bool(stored["steps"]) != bool(config.trainer.steps):
        return None
    return stored[unit] if stored[unit] < getattr(config.trainer, unit) else None


def check_possible(config: RunConfig) -> None:
    folder = Path(config.output)
    if not allows_extension(config.trainer):
        raise refusal(
            config,
            "its learning rate decays over the whole run, unlike with trainer.schedule=wsd or "
            "trainer.decay_steps",
        )
    if (folder / files.SUMMARY).exists() and not (folder / files.EXTENSION_STATE).exists():
        raise refusal(
            config,
            f"it has no {files.EXTENSION_STATE}, which neither an earlier release nor "
            "trainer.extendable=false keeps",
        )


def refusal(config: RunConfig, cause: str) -> OtherJob:
    last = Path(config.output, files.LAST)
    can_start_from = isinstance(config, TrainConfig) and last.exists()
    advice = f"; init={last} starts it from these weights" if can_start_from else ""
    return OtherJob(f"{config.output} cannot be extended: {cause}. Choose another output{advice}")


def reopen(folder: Path, step: int) -> None:
    """Make the folder that of an unfinished run at `step`, and set its finished models aside.

    After a kill at any point, both the shorter run's command and the longer one's still work.
    """
    summary, aside = folder / files.SUMMARY, None
    if summary.exists():
        aside = folder / f"ended_at_{read_json(summary)['step']}"
        for name in (files.BEST, files.LAST, files.RECORD, files.SUMMARY):
            if (folder / name).exists():
                copy_file(folder / name, aside / name)
        log.info("The shorter run's models are now in %s.", aside)
    if extension_state := (folder / files.EXTENSION_STATE).exists():
        (folder / files.STATE).unlink(missing_ok=True)
    summary.unlink(missing_ok=True)
    if aside:
        later = [path for own, path in kept_files(folder).items() if own > step]
        for path in filter(Path.exists, [*later, folder / files.TEST_RESULTS]):
            moved = aside / path.relative_to(folder)
            moved.parent.mkdir(exist_ok=True)
            path.replace(moved)
    (folder / files.LAST).unlink(missing_ok=True)
    if extension_state:
        (folder / files.EXTENSION_STATE).replace(folder / files.STATE)


def copy_run(source: Path, target: Path) -> None:
    """Make a new folder from which `source` can be extended. `source` stays as it is."""
    log.info("%s is a shorter run of the same options, so this one goes on from it.", source)
    partial = target.with_name(PARTIAL_PREFIX + target.name)
    shutil.rmtree(partial, ignore_errors=True)
    try:
        for name in (files.RECORD, files.EXTENSION_STATE, files.BEST, files.LOG):
            if (source / name).exists():
                copy_file(source / name, partial / name)
        for name in (files.KEPT, files.BOARD):
            if (source / name).exists():
                shutil.copytree(source / name, partial / name)
        partial.replace(target)
    finally:
        shutil.rmtree(partial, ignore_errors=True)
