"""Sweeps through Hydra's submitit launcher: our defaults, job ids, and errors in one line."""

import logging
import shutil
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any
from unittest.mock import patch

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
    """Name the jobs, and end with the line of the first that fails. A job returns that line."""
    require("submitit", "slurm", "submitting to Slurm")
    import submitit
    from submitit.core.utils import FailedSubmissionError, UncompletedJobError

    if not (shutil.which("sbatch") and shutil.which("srun")):
        raise InputError("submitting to Slurm needs its commands sbatch and srun")
    submit = submitit.AutoExecutor.map_array

    def submit_and_wait(*arguments: Any) -> list[Any]:
        try:
            jobs = submit(*arguments)
        except (FailedSubmissionError, UncompletedJobError) as error:
            raise InputError(f"sbatch refused the job: {error}") from None
        for job in jobs:
            log.info("Submitted Slurm job %s. Its log is %s", job.job_id, job.paths.stderr)
        for job in jobs:
            try:
                failure = job.results()[0].return_value
            except UncompletedJobError:
                failure = f"it did not finish, and its state is {job.state}; see {job.paths.stderr}"
            if failure:
                raise InputError(f"Slurm job {job.job_id}: {failure}")
        return jobs

    # The launcher keeps its jobs to itself, and Hydra takes no launcher from outside its plugins.
    with patch.object(submitit.AutoExecutor, "map_array", submit_and_wait):
        yield
