"""Slurm's commands, for one job on this machine: `mock_slurm.py sbatch|srun|scontrol|sacct ...`.

The job's time is up during the second step of each of its first `TIMEOUTS` starts.
"""

import itertools
import os
import re
import runpy
import signal
import subprocess
import sys
from pathlib import Path

JOB, FOLDER = "4711", Path(os.environ["MOCK_SLURM"])
REQUEUED, ENDED = FOLDER / "requeued", FOLDER / "ended"


def sbatch(script):
    text = Path(script).read_text()
    (FOLDER / "script").write_text(text)
    job = {"SLURM_JOB_ID": JOB, "SLURM_NTASKS": "1", "SLURM_PROCID": "0"}
    with (FOLDER / "log").open("w") as log:
        command = ["bash", FOLDER / "script"]
        subprocess.Popen(command, env=os.environ | job, stdout=log, stderr=log)
    print(f"Submitted batch job {JOB}")


def srun(*arguments):
    """Each start is a fork, so that torch is imported only once."""
    timeouts = int(os.environ["TIMEOUTS"])
    if timeouts:
        import avste.training.enhancer  # noqa: F401
    for start in itertools.count():
        REQUEUED.unlink(missing_ok=True)
        if not (child := os.fork()):
            if start < timeouts:
                warn_in_second_step()
            module, *sys.argv[1:] = arguments[arguments.index("-m") + 1 :]
            runpy.run_module(module, run_name="__main__")
            return
        os.waitpid(child, 0)
        if not REQUEUED.exists():
            ENDED.write_text(str(start + 1))
            return


def warn_in_second_step():
    from avste.training.step import Trainer

    name = re.search(r"--signal=(\w+)@", (FOLDER / "script").read_text())[1]
    calls, step = itertools.count(1), Trainer.step

    def warned(*given):
        if next(calls) == 2:
            signal.raise_signal(signal.Signals[f"SIG{name}"])
        return step(*given)

    Trainer.step = warned


def scontrol(action, job):
    assert (action, job) == ("requeue", JOB)
    REQUEUED.touch()


def sacct(*_):
    print(f"JobID|State|NodeList\n{JOB}|{'FAILED' if ENDED.exists() else 'RUNNING'}|here")


globals()[sys.argv[1]](*sys.argv[2:])
