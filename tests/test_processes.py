"""Kills, signals and several processes, with real ones."""

import json
import os
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import pytest
import torch
from helpers import ROOT, TINY_TRAINING, avste
from safetensors.torch import load_file

from avste.data.manifest import read_manifest, write_manifest

INTERRUPTED = str(ROOT / "tests/interrupted.py")
# Three steps an epoch, the last with one clip, so that one of two processes has none.
RUN = [*TINY_TRAINING, "trainer.steps=6", "model.layerdrop=0.3", "trainer.save_every_minutes=0"]


def launch(processes, *arguments):
    launcher = ["-m", "torch.distributed.run", "--nproc-per-node=2", "--rdzv-backend=c10d"]
    launcher += ["--rdzv-endpoint=127.0.0.1:0", "--local-addr=127.0.0.1"]
    return subprocess.run(
        [sys.executable, *(launcher if processes == 2 else []), *arguments],
        env=os.environ
        | {
            "OMP_NUM_THREADS": "1",
            "GLOO_SOCKET_IFNAME": "lo0" if sys.platform == "darwin" else "lo",
        },
        capture_output=True,
        text=True,
        timeout=300,
        start_new_session=True,
    )


def succeed(processes, *arguments):
    done = launch(processes, "-m", "avste", *arguments)
    assert done.returncode == 0, done.stderr
    return done.stderr


def weights(run, name="last"):
    return load_file(f"{run}/{name}.safetensors")


@pytest.mark.parametrize("processes", [1, 2])
def test_killed_and_resumed_equals_uninterrupted_bit_for_bit(own, processes):
    train = ["train", *RUN, *own]
    succeed(processes, *train, "output=straight")
    assert launch(processes, INTERRUPTED, "KILL", "save", "3", *train, "output=broken").returncode
    assert list(Path("broken").glob(".partial-*"))
    if processes == 1:
        rarely = ["trainer.save_every_minutes=99", "trainer.workers=1"]
        stopped = launch(1, INTERRUPTED, "TERM", "step", "1", *train, *rarely, "output=broken")
        assert (stopped.returncode, "saved at step 4" in stopped.stderr) == (143, True), (
            stopped.stderr
        )
    assert f"at step {4 if processes == 1 else 2}" in succeed(processes, *train, "output=broken")
    for name in ("best", "last"):
        torch.testing.assert_close(
            weights("broken", name), weights("straight", name), atol=0, rtol=0
        )
    assert not list(Path("broken").glob(".partial-*"))


def test_two_processes_give_the_update_of_one_batch_and_the_same_evaluation(corpus, own):
    """With a huge epsilon Adam is plain gradient descent, so weights show the gradient's scale."""
    clips = read_manifest(corpus / "data/own/train.jsonl")[:3]
    write_manifest(
        Path("uneven.jsonl"),
        [replace(c, start_s=0, seconds=0.6 * n) for n, c in enumerate(clips, 1)],
    )
    train = [
        "train",
        *TINY_TRAINING,
        *own,
        "data.train=uneven.jsonl",
        "model=paper",
        "model.dropout=0",
    ]
    train += [
        "model.modalities=audio",
        "trainer.precision=fp32",
        "trainer.steps=1",
        "trainer.warmup_steps=0",
    ]
    train += [
        "trainer.epsilon=1e3",
        "trainer.learning_rate=1e3",
        "trainer.weight_decay=0",
        "trainer.clip_norm=1e9",
    ]
    avste(*train, "output=one")
    succeed(2, *train, "trainer.micro_batch_frames=45", "output=two")
    avste(*train, "trainer.learning_rate=0", "output=start")
    torch.testing.assert_close(weights("two"), weights("one"), atol=1e-5, rtol=1e-3)
    trained, start = (weights(name)["head.linear.bias"] for name in ("one", "start"))
    assert (trained - start).abs().max() > 1e-2

    evaluate = ["eval", "tokens", *own, "checkpoint=one", "conditions.snr_db=[0]", "examples=0"]
    avste(*evaluate, "output=alone")
    succeed(2, *evaluate, "batch_frames=60", "workers=1", "output=shared")
    assert Path("shared/clips.jsonl").read_text() == Path("alone/clips.jsonl").read_text()
    assert json.loads(Path("two/summary.json").read_text())["step"] == 1
