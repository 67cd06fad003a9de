"""What release 0.1.0 wrote still opens. tests/stored/0.1.0 holds tiny files of each kind."""

import json
import shutil
from pathlib import Path

import pytest
import torch
from helpers import STORED, avste, configure, inputs, refusal, targets
from safetensors.torch import load_file

from avste.data.manifest import read_manifest
from avste.evaluation.results import Results
from avste.model import checkpoint
from avste.model.migrations import weights_from_v1
from avste.training.losses import Loss


@pytest.fixture
def commands():
    """The commands that wrote the runs and the results, in a copy of their folder."""
    shutil.copytree(STORED, ".", dirs_exist_ok=True)
    commands = json.loads(Path("commands.json").read_text())
    commands["train"].append("model=restoring")  # the changelog's step; it was the default then
    return commands


@pytest.mark.parametrize("model", ["avste", "paper"])
def test_checkpoints_give_the_codes_that_they_gave(model):
    clip = [STORED / "clip.mp4", "--audio", STORED / "clip.wav"]
    avste("enhance", *clip, "--checkpoint", STORED / f"{model}.safetensors", "--output", "a.json")
    now, then = (json.loads(p.read_text()) for p in (Path("a.json"), STORED / f"{model}.json"))
    assert now["codes"] == then["codes"]
    assert now["confidence"] == pytest.approx(then["confidence"], abs=2e-4)
    assert now["gate"] == pytest.approx(then["gate"], abs=2e-4)


@pytest.mark.parametrize(
    ("model", "other_voice", "expected"),
    [
        ("avste", False, 1126.5853),
        ("avste", True, 0.3 * 1165.9995),
        ("paper", False, 91.18459),
        ("paper", True, 0.3 * 91.18459),
    ],
)
@torch.no_grad()
def test_the_losses_have_the_values_that_they_had(model, other_voice, expected):
    network, clip = checkpoint.load(STORED / f"{model}.safetensors"), inputs(16_000)
    outputs, clean = network(clip), targets(clip, other_voice)
    if model == "avste":  # enough right guesses for the restore gate to be taught to open
        clean.codes[0, 0:8:2, 0] = outputs.guess.argmax(-1)[0, 0:8:2]
    name = {"avste": "restoring", "paper": "paper"}[model]
    loss = Loss(configure(f"model={name}", "loss.label_smoothing=0.05").loss, network.config)
    assert loss(outputs, clean)[0].item() == pytest.approx(expected, rel=1e-5)


def test_a_manifest_opens():
    first, second = read_manifest(STORED / "data/own/train.jsonl")
    assert (first.id, second.id, first.seconds) == ("train/0", "train/1", 0.96)
    assert Path(first.audio).is_file()
    assert Path(first.video).is_file()


def test_a_finished_run_is_the_same_run_by_other_code(commands):
    before = Path("finished/best.safetensors").read_bytes()
    assert "finished by other code" in refusal(*commands["train"], "output=finished")
    avste(*commands["train"], "output=finished", "accept_other_code=true")
    message = refusal(*commands["train"], "output=finished", "loss.terms.acoustic.weight=2")
    assert "loss.terms.acoustic.weight was 4.0 and is now 2.0. Choose" in message
    assert Path("finished/best.safetensors").read_bytes() == before
    assert checkpoint.load("finished").lookahead_ms == 147


def test_an_interrupted_run_goes_on_with_its_weights_and_its_optimiser(commands, capsys):
    state = torch.load("interrupted/state.pt", weights_only=True)["trainer"]
    avste(*commands["train"], "output=interrupted")
    assert "Going on from step 3 with other code" in capsys.readouterr().err
    assert json.loads(Path("interrupted/summary.json").read_text())["step"] == 4
    assert json.loads(Path("interrupted/summary.json").read_text())["best_metric"] == "loss"

    # The last step's dropout is drawn differently, but most of its update is Adam's momentum.
    start, now = weights_from_v1(state["network"]), load_file("interrupted/last.safetensors")
    then = checkpoint.read("finished/last.safetensors")[1]
    for name in (
        "encoder.video.stem.weight",
        "head.mimi_projection.weight",
        "mimi_projection.weight",
    ):
        updates = [(weights[name] - start[name]).flatten() for weights in (now, then)]
        assert torch.cosine_similarity(*updates, dim=0) > 0.6


def test_results_open_and_pair_with_new_ones(commands):
    assert "finished by other code" in refusal(*commands["eval"])
    avste(*commands["eval"], "accept_other_code=true")
    avste(*commands["eval"], "output=again")
    then, now = Results.read(Path("results")), Results.read(Path("again"))
    assert (now.rows, now.metrics) == (then.rows, then.metrics)
    avste("report", "results", "again", "--output", "report")
    assert (
        "finished (again),finished (results),clean,0.000"
        in Path("report/1-accuracy-differences.csv").read_text()
    )
