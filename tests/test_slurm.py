"""Sweeps on a mock of Slurm's commands, through the real submitit."""

import os
import sys
from pathlib import Path

import pytest
import torch
from helpers import ROOT, TINY_TRAINING, avste, refusal
from safetensors.torch import load_file

from avste.cli import slurm

# submitit takes a warning for a time-out only if it comes near the limit.
ON_SLURM = ["-m", slurm.LAUNCHER, "hydra.launcher.timeout_min=1"]


@pytest.fixture
def cluster(tmp_path, monkeypatch):
    folder = tmp_path / "cluster"
    folder.mkdir()
    for name in ("sbatch", "srun", "scontrol", "sacct"):
        command = f"'{sys.executable}' '{ROOT}/tests/mock_slurm.py' {name}"
        (folder / name).write_text(f'#!/bin/sh\nexec {command} "$@"\n')
        (folder / name).chmod(0o755)
    monkeypatch.setenv("PATH", f"{folder}{os.pathsep}{os.environ['PATH']}")
    for name, value in {"MOCK_SLURM": folder, "TIMEOUTS": 0, "OMP_NUM_THREADS": 1}.items():
        monkeypatch.setenv(name, str(value))
    return folder


def test_a_run_that_is_timed_out_twice_ends_with_the_same_weights(
    cluster, own, monkeypatch, capsys, request
):
    threads = torch.get_num_threads()
    request.addfinalizer(lambda: torch.set_num_threads(threads))
    torch.set_num_threads(1)  # as in the job, so that both round alike
    train = ["train", *TINY_TRAINING, *own, "device=cpu", "trainer.mimi_share=0", "trainer.steps=7"]
    train += ["variety.scenes.seconds=[0.4]", "variety.scenes.count=1", "trainer.batch_frames=60"]
    avste(*train, "output=straight")
    monkeypatch.setenv("TIMEOUTS", "2")
    avste(*train, "output=queued", *ON_SLURM)
    log = (cluster / "log").read_text()
    assert "Resuming queued at step 3" in log
    assert "Resuming queued at step 6" in log
    for name in ("best", "last"):
        queued, straight = (
            load_file(f"{run}/{name}.safetensors") for run in ("queued", "straight")
        )
        torch.testing.assert_close(queued, straight, atol=0, rtol=0)
    assert "Submitted Slurm job 4711" in capsys.readouterr().err
    assert "#SBATCH --mem=64GB" in (cluster / "script").read_text()


def test_a_jobs_error_comes_back_as_its_one_line(cluster):
    said = refusal("train", "trainer.steps=0", *ON_SLURM, "hydra.launcher.mem_per_cpu=1G")
    assert said == "avste: Slurm job 4711: trainer.steps is 0; it must be 1 or more"
    assert "--mem=" not in (cluster / "script").read_text()  # Slurm refuses both at once


def test_a_refused_submission_or_a_machine_without_slurm_gets_one_line(cluster, monkeypatch):
    (cluster / "sbatch").write_text("#!/bin/sh\necho 'invalid partition' >&2\nexit 1\n")
    assert "invalid partition" in refusal("train", *ON_SLURM)
    monkeypatch.setenv("PATH", str(Path("nowhere")))
    assert "needs its commands sbatch and srun" in refusal("train", *ON_SLURM)
