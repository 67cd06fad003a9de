"""Sweeps and studies through submitit: our defaults, job ids, and errors in one line."""

import logging
import shutil
import sys
import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import fields
from functools import partial
from pathlib import Path
from typing import Any
from unittest.mock import patch

from hydra import compose, initialize_config_module
from omegaconf import OmegaConf

from avste.cli import user_facing
from avste.cli.quoting import quote_if_needed
from avste.cli.settings import CONFIG_MODULE, config_errors
from avste.errors import InputError
from avste.runtime.extras import require

log = logging.getLogger(__name__)

LAUNCHER = "hydra/launcher=submitit_slurm"
OPTION = "hydra.launcher."
# The other jobs would begin anew after each time limit, and so never end.
RESUMING_JOBS = ("train", "duplex/train", "duplex/voice", "dialogue")
MAX_TIMEOUTS = 1000
WARNING_S = 300  # before the time limit: enough for a validation, and to save Large
MEMORY_GB = 64
OF_A_STUDY = ("name=avste", "gpus_per_node=1", "cpus_per_task=12", "timeout_min=1440")


def with_defaults(job: str, overrides: Sequence[str]) -> list[str]:
    """Each of our defaults holds unless an override of its kind is given."""
    defaults = {"signal_delay_s": f"signal_delay_s={WARNING_S}", "mem": f"mem_gb={MEMORY_GB}"}
    if job in RESUMING_JOBS:
        defaults["max_num_timeout"] = f"max_num_timeout={MAX_TIMEOUTS}"
    given = [override.lstrip("+") for override in overrides]
    return [
        *overrides,
        *(
            OPTION + default
            for kind, default in defaults.items()
            if not any(override.startswith(OPTION + kind) for override in given)
        ),
    ]


@contextmanager
def reporting() -> Iterator[None]:
    """Name a sweep's jobs, and end with the line that the first to fail has returned."""
    _check_machine()
    import submitit

    submit = submitit.AutoExecutor.map_array

    def submit_and_wait(*arguments: Any) -> list[Any]:
        return _wait_for(partial(submit, *arguments), lambda result: result.return_value)

    # The launcher keeps its jobs to itself, and Hydra takes no launcher from outside its plugins.
    with patch.object(submitit.AutoExecutor, "map_array", submit_and_wait):
        yield


class Cluster:
    """Runs a study's jobs, which are no sweep, with the options that Hydra's launcher takes."""

    def __init__(self, options: Sequence[str], logs: Path) -> None:
        self.options, self.logs = options, logs
        self._parameters("train")  # a misspelt option is refused before any work

    def run(self, command: str, jobs: Sequence[Callable[[], None]]) -> None:
        """Submit `jobs` of one `command` as an array, and wait for them."""
        _check_machine()
        import submitit
        from hydra_plugins.hydra_submitit_launcher.config import BaseQueueConf

        parameters, general = self._parameters(command), [f.name for f in fields(BaseQueueConf)]
        self.logs.mkdir(parents=True, exist_ok=True)
        folder = parameters.pop("submitit_folder") or tempfile.mkdtemp("", f"{command}-", self.logs)
        timeouts = parameters.pop("max_num_timeout")
        executor = submitit.AutoExecutor(folder, "slurm", slurm_max_num_timeout=timeouts)
        executor.update_parameters(
            **{key if key in general else f"slurm_{key}": v for key, v in parameters.items()}
        )
        for number, job in enumerate(jobs):
            log.info("Task %d of the array: %s", number, job)
        _wait_for(partial(executor.map_array, _Task(), jobs), lambda result: result)

    def _parameters(self, command: str) -> dict[str, Any]:
        require("submitit", "slurm", "submitting to Slurm")
        options = [OPTION + option for option in ("submitit_folder=''", *OF_A_STUDY, *self.options)]
        overrides = with_defaults(command, [LAUNCHER, *map(quote_if_needed, options)])
        with config_errors(), initialize_config_module(CONFIG_MODULE, version_base="1.3"):
            launcher = compose(None, overrides, return_hydra_config=True).hydra.launcher
            parameters: Any = OmegaConf.to_container(launcher, resolve=True)
        return {key: value for key, value in parameters.items() if key != "_target_"}


class _Task:
    """What a node runs of a study."""

    def __call__(self, job: Callable[[], None]) -> str | None:
        """Returns the line with which the job fails, for the command that waits."""
        try:
            with user_facing():
                job()
        except SystemExit as stop:
            if not isinstance(stop.code, str):
                raise
            print(stop.code, file=sys.stderr)
            return stop.code.removeprefix("avste: ")
        return None

    def checkpoint(self, job: Callable[[], None]) -> Any:
        """What submitit requeues at the time limit: the same job, which resumes by itself."""
        import submitit

        return submitit.helpers.DelayedSubmission(self, job)


def _check_machine() -> None:
    require("submitit", "slurm", "submitting to Slurm")
    if not (shutil.which("sbatch") and shutil.which("srun")):
        raise InputError("submitting to Slurm needs its commands sbatch and srun")


def _wait_for(
    submit: Callable[[], list[Any]], failure_of: Callable[[Any], str | None]
) -> list[Any]:
    from submitit.core.utils import FailedSubmissionError, UncompletedJobError

    try:
        jobs = submit()
    except (FailedSubmissionError, UncompletedJobError) as error:
        raise InputError(f"sbatch refused the job: {error}") from None
    for job in jobs:
        log.info("Submitted Slurm job %s. Its log is %s", job.job_id, job.paths.stderr)
    for job in jobs:
        try:
            failure = failure_of(job.results()[0])
        except UncompletedJobError:
            failure = f"it did not finish, and its state is {job.state}; see {job.paths.stderr}"
        if failure:
            raise InputError(f"Slurm job {job.job_id}: {failure}")
    return jobs
