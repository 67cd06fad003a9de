"""`avste check` on a CPU. tests/gpu has its memory and its comparison on a GPU."""

import json
from dataclasses import replace
from pathlib import Path
from unittest.mock import patch

import pytest
import torch.nn.functional as F
from helpers import TINY_TRAINING, avste, refusal

from avste.check import machine, run, steps
from avste.data.manifest import read_manifest, write_manifest
from avste.training.objective import EnhancerTrainer

CHECK = ["check", *TINY_TRAINING, "device=cpu", "trainer.batch_frames=60", "trainer.mimi_share=0"]
CHECK += ["variety.scenes.seconds=[0.4]"]


@pytest.fixture(autouse=True)
def few_steps(monkeypatch):
    monkeypatch.setattr(steps, "WARM_UP", (1, 60))
    monkeypatch.setattr(steps, "TIMED", (2, 60))


def report(capsys):
    return json.loads(capsys.readouterr().out.splitlines()[-1])


def test_it_needs_no_corpus_and_writes_nothing(capsys, monkeypatch):
    monkeypatch.setenv("AVSTE_CACHE", "cache")
    avste(*CHECK, "trainer.steps=null", "trainer.epochs=2", "variety.audio.room.share=1")
    figures = report(capsys)
    assert (figures["fit"], figures["random_corpus"], figures["steps"]["timed"]) == (True, True, 2)
    # Two passes over 433 hours, at 2.4 s a step.
    assert figures["steps"]["run_steps"] == pytest.approx(2 * 433 * 3600 / 2.4, rel=0.03)
    hours = 2 * 433 / figures["steps"]["audio_s_per_s"]
    assert figures["steps"]["run_hours"] == pytest.approx(hours, rel=0.03)
    assert not list(Path().iterdir())


def test_it_names_every_problem_at_once_with_its_override(corpus, own, capsys, monkeypatch):
    clips = read_manifest(corpus / "data/own/valid.jsonl")
    write_manifest(Path("valid.jsonl"), [replace(clip, video="gone.mp4") for clip in clips])
    monkeypatch.setattr(machine, "free_disk_bytes", lambda path: 0)
    monkeypatch.setattr(machine, "frames_that_fit_ram", lambda *_: 25)
    logsigmoid = F.logsigmoid
    faulty_kernel = patch.object(F, "logsigmoid", lambda x: 20 * logsigmoid(x))
    monkeypatch.setattr(EnhancerTrainer, "autocast", lambda self: faulty_kernel)
    said = refusal(*CHECK, *own, "data.valid=valid.jsonl", "init=checkpoints/large_vox_iter5.pt")
    figures = report(capsys)
    expected = ["1 missing files", "noise-pretrain/large_vox_iter5.pt", "set output="]
    expected += ["set trainer.micro_batch_frames=20", "differ from the CPU's"]
    assert [
        part in problem for part, problem in zip(expected, figures["problems"], strict=True)
    ] == [True] * 5
    assert all(part in said for part in expected)
    assert figures["corpora"][f"{corpus}/data/own/train.jsonl"]["clips"] == 6
    assert figures["steps"]["micro_batch_frames"] == 20


def test_it_steps_through_a_given_corpus_from_given_weights(own, trained, capsys, monkeypatch):
    monkeypatch.setattr(run, "free_shared_memory_bytes", lambda: 2**20)
    avste(*CHECK, *own, f"init={trained}", "trainer.workers=1")
    figures = report(capsys)
    assert (figures["random_corpus"], figures["init"]["new_tensors"]) == (False, 0)
    assert any("--shm-size=1g" in note for note in figures["notes"])
    assert "no manifest at absent/own/train.jsonl" in refusal(*CHECK, "data.root=absent")
