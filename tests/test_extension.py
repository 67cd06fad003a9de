"""Extending a run, and keeping and averaging its checkpoints."""

import json
import shutil
from dataclasses import replace
from pathlib import Path

import pytest
import torch
from helpers import PAPER, STORED, avste, configure, network, refusal
from hypothesis import given
from hypothesis import strategies as st
from safetensors.torch import load_file
from short_runs import SHORT, board, curve, killed_after, summary

from avste.model import checkpoint
from avste.training.checkpoints import Checkpoints, kept_files
from avste.training.config import TrainerConfig
from avste.training.enhancer import enhancer_run
from avste.training.progress import Progress
from avste.training.schedule import learning_rate, shared_steps

WSD = [
    "trainer.schedule=wsd",
    "trainer.decay_steps=3",
    "trainer.keep_last=2",
    "trainer.keep_best=1",
]


@pytest.fixture(scope="module")
def train(own):
    return ["train", *SHORT, *own]


@pytest.fixture(scope="module")
def long_run(train, tmp_path_factory):
    folder = tmp_path_factory.mktemp("runs") / "long"
    avste(*train, *WSD, "trainer.steps=8", f"output={folder}")
    return folder


def contents(run):
    """Each of its models, byte for byte, and its scores."""
    paths = [*Path(run).glob("*.safetensors"), *kept_files(Path(run)).values()]
    return {path.name: path.read_bytes() for path in paths}, summary(run) | {"seconds": 0}


def test_under_wsd_an_extended_and_killed_run_equals_a_long_one(train, long_run):
    command = [*train, *WSD, "output=run"]
    avste(*command, "trainer.steps=5")
    short = contents("run")[0]
    with killed_after(5):  # in its decay, after a validation and with no save since step 5
        avste(*command, "trainer.steps=8")
    avste(*command, "trainer.steps=8")
    assert contents("run") == contents(long_run)
    assert contents("run/ended_at_5")[0].items() >= {
        (name, data) for name, data in short.items() if name != "step_0000002.safetensors"
    }
    curves, expected = (board(Path(run, "tensorboard")) for run in ("run", long_run))
    for tag in ("train/learning_rate", "valid/latent_error"):
        assert curve(curves, tag) == curve(expected, tag)
    said = Path("run/train.log").read_text()
    parts = ["from step 0 to 5", "Extending run at step 2", "Resuming run at step 5"]
    assert sorted(parts, key=said.index) == parts
    assert "trainer.steps was 8 and is now 5" in refusal(*command, "trainer.steps=5")


def test_with_fixed_decay_steps_more_epochs_go_on_in_the_folder_that_they_name(train):
    """The short run ends between two validations, and Muon has a state of its own."""
    options = ["trainer.steps=null", "trainer.decay_steps=2", "trainer.optimizer=muon"]
    command = [*train, *options, "trainer.valid_every_steps=100"]
    avste(*command, "trainer.epochs=2", "output=straight")
    avste(*command, "trainer.epochs=1")
    (short,) = Path("runs").iterdir()
    before = contents(short)
    avste(*command, "trainer.epochs=2")
    (long,) = {*Path("runs").iterdir()} - {short}
    assert f"at step {summary(short)['step']}." in (long / "train.log").read_text()
    assert contents(long) == contents("straight")
    assert contents(short) == before


def test_an_unfinished_run_can_be_lengthened_until_its_decay_begins(train, long_run):
    command = [*train, *WSD, "trainer.save_every_minutes=0", "trainer.extendable=false"]
    with killed_after(1):
        avste(*command, "trainer.steps=4", "output=run")
    with killed_after(5):
        avste(*command, "trainer.steps=8", "output=run")
    assert "its decay has begun" in refusal(*command, "trainer.steps=9", "output=run")
    avste(*command, "trainer.steps=8", "output=run")
    for name in ("best.safetensors", "last.safetensors"):
        assert Path("run", name).read_bytes() == (long_run / name).read_bytes()
    assert not list(Path("run").glob("*.pt"))
    assert "has no extend.pt" in refusal(*command, "trainer.steps=9", "output=run")


def test_a_run_of_an_earlier_release_says_why_it_cannot_be_extended():
    shutil.copytree(STORED, ".", dirs_exist_ok=True)
    command = json.loads(Path("commands.json").read_text())["train"]
    command += ["model=restoring", "output=finished", "trainer.steps=8"]
    assert "decays over the whole run" in refusal(*command)
    record = json.loads(Path("finished/run.json").read_text())
    record["config"]["trainer"]["decay_steps"] = 9
    Path("finished/run.json").write_text(json.dumps(record))
    said = refusal(*command, "trainer.decay_steps=9")
    assert "an earlier release" in said and "init=finished/last.safetensors" in said
    assert {p.name for p in Path("finished").iterdir()} == {
        p.name for p in (STORED / "finished").iterdir()
    }


def test_the_wsd_schedule():
    config = TrainerConfig(schedule="wsd", decay="linear", warmup_steps=10, decay_steps=None)
    rates = [learning_rate(config, step, 100) for step in (10, 80, 90, 100)]
    assert rates == pytest.approx([1e-4, 1e-4, 5.25e-5, 5e-6])
    assert shared_steps(config, 100) == 80


@given(
    st.sampled_from(["wsd", "warmup_decay"]),
    st.none() | st.integers(1, 30),
    *[st.integers(1, 30)] * 3,
)
def test_every_longer_run_has_the_rates_of_the_shared_steps(kind, decay, warmup, total, more):
    config = TrainerConfig(schedule=kind, decay_steps=decay, warmup_steps=warmup)
    shared = shared_steps(config, total)
    assert shared <= shared_steps(config, total + more)
    for step in range(shared):
        assert learning_rate(config, step, total) == learning_rate(config, step, total + more)


@given(
    st.lists(st.integers(0, 5), min_size=1, max_size=8),
    st.integers(0, 8),
    *[st.integers(0, 2)] * 2,
)
def test_going_back_to_a_save_gives_its_checkpoints(tmp_path_factory, losses, saved, last, best):
    folder, progress = tmp_path_factory.mktemp("run"), Progress()
    kept = Checkpoints(folder, TrainerConfig(keep_last=last, keep_best=best))
    (folder / "checkpoints").mkdir()
    saved = min(saved, len(losses) - 1) + 1
    for progress.step, loss in enumerate(losses, start=1):
        former = progress.best_step
        progress.add_validation({"loss": loss})
        kept.add(progress, former, lambda path, notes: path.write_text(str(notes["step"])))
        if progress.step == saved:
            state = replace(progress, validations=[*progress.validations])
            kept.saved_at(state)
    kept.return_to(state)
    ranked = sorted(range(1, saved + 1), key=lambda step: (losses[step - 1], -step))
    assert kept.best.read_text() == str(ranked[0])
    expected = {*ranked[:best], *range(saved, 0, -1)[:last]}
    found = {step: path.read_text() for step, path in kept_files(folder).items()}
    assert found == {step: str(step) for step in expected}


def test_the_mean_of_the_last_or_the_best_checkpoints(long_run):
    avste("average", long_run, "--output", "mean.safetensors")
    first, second = (load_file(kept_files(long_run)[step]) for step in (6, 8))
    mean = checkpoint.load("mean.safetensors").state_dict()
    for name, x in second.items():
        assert torch.allclose(mean[name], (first[name] + x) / 2 if x.is_floating_point() else x)
    assert not torch.equal(mean["mask.clean.weight"], second["mask.clean.weight"])
    avste("average", long_run, "--best=1", "--output", "best.safetensors")
    best = load_file(long_run / "best.safetensors")
    torch.testing.assert_close(load_file("best.safetensors"), best, atol=0, rtol=0)
    for options, message in [
        (["--last=3", "--output=a.safetensors"], "has kept 2 such checkpoints; trainer.keep_last"),
        (["--best=0", "--output=a.safetensors"], "--best is 0"),
        (["--output=mean.safetensors"], "pass --overwrite"),
        ([STORED / "paper.safetensors", "--output=a.safetensors"], "holds another model"),
        ([STORED / "clip.wav", "--output=a.safetensors"], "not an avste checkpoint"),
    ]:
        assert message in refusal("average", long_run, *options)


def test_averaging_warns_of_models_without_a_common_start(capsys):
    for seed in (0, 1):
        checkpoint.save(network(PAPER, seed), Path(f"{seed}.safetensors"))
    avste("average", "0.safetensors", "1.safetensors", "--output=a.safetensors")
    assert "as after another seed" in capsys.readouterr().err
    old = [STORED / f"finished/{name}.safetensors" for name in ("best", "last")]
    avste("average", *old, "--output=b.safetensors")
    assert not capsys.readouterr().err
    assert checkpoint.load("b.safetensors").lookahead_ms == 147


def test_a_resumed_run_cannot_lose_the_checkpoints_that_it_has_kept(train, long_run):
    config = configure(*train[1:], *WSD[:2], "trainer.steps=8", f"output={long_run}")
    with pytest.raises(ValueError, match="keep_best was 1 and is now 0"):
        enhancer_run(config).finished()
