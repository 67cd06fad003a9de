import json
import runpy
import shutil
import subprocess
import sys
import zipfile
from functools import partial
from pathlib import Path

import numpy as np
import pytest
import soundfile
from helpers import ROOT, TINY_TRAINING, avste, refusal, write_video

import avste as package
from avste.cli import demo
from avste.cli.settings import settings
from avste.data.manifest import read_manifest
from avste.demo.corpus import write_corpus


@pytest.fixture
def enhance(clip, trained):
    return ["enhance", clip["video"], "--audio", clip["wav"], "--checkpoint", trained]


def test_enhance_writes_what_the_api_gives_in_each_format(enhance, clip, trained):
    for name in ("a.json", "a.npy", "a.wav"):
        avste(*enhance, "--output", name)
    enhancer = package.load(trained)
    expected = enhancer.enhance_with_confidence(clip["audio"], 16000, clip["mouth"])
    written = json.loads(Path("a.json").read_text())
    assert written["codes"] == np.load("a.npy").tolist() == expected.codes.tolist()
    assert written["gate"] == pytest.approx(expected.gate.tolist(), abs=1e-3)
    assert written["confidence"] == pytest.approx(expected.confidence.tolist(), abs=1e-3)
    audio, rate = soundfile.read("a.wav")
    assert rate == 24000
    np.testing.assert_allclose(audio, expected.audio.clamp(-1, 1), atol=1e-3)


def test_a_file_of_several_blocks_with_its_own_stereo_track(clip, trained):
    audio = np.tile(clip["audio"], 3)  # played at 48 kHz, it lasts as long as the video
    sound = np.stack([np.tile(audio, 2)[:-777]] * 2)
    path = write_video(Path("a.mkv"), [*clip["mouth"]] * 2, audio=sound, rate=48000)
    avste("enhance", path, "--checkpoint", trained, "--output", "a.wav", "--lookahead-ms=80")
    assert soundfile.info("a.wav").frames == round(sound.shape[1] / 2)


def test_enhance_never_replaces_a_file_unasked(enhance, clip):
    Path("a.json").write_text("mine")
    assert "exists" in refusal(*enhance, "--output", "a.json")
    assert "also the input" in refusal(*enhance, "--output", clip["wav"], "--overwrite")
    assert "must end in" in refusal(*enhance, "--output", "a.txt")
    assert "no audio track" in refusal(
        *enhance[:2], *enhance[4:], "--output", "a.json", "--overwrite"
    )
    assert Path("a.json").read_text() == "mine"


@pytest.mark.parametrize(
    "command",
    [
        "--help",
        "train trainer.steps=0",
        "mix copies=0",
        "eval tokens checkpoint=a protocol=theirs",
        "eval dialogue rules=none",
        "duplex data timing=slow",
        "duplex train model.alignment=no",
        "duplex eval",
        "study ablation seed=one",
        "enhance a.mp4 --checkpoint a --output a.txt",
        "duplex answer a.wav --checkpoint a --output a.txt",
    ],
)
def test_help_and_usage_errors_do_not_wait_for_torch(command):
    check = "import sys, atexit, avste.cli; atexit.register(lambda: print('torch' in sys.modules))"
    line = [sys.executable, "-c", f"{check}; avste.cli.main()", *command.split()]
    done = subprocess.run(line, capture_output=True, text=True)
    assert done.stdout.split()[-1] == "False"
    assert done.returncode == len(done.stderr.splitlines()) == (command != "--help")


def test_the_demo_in_miniature(monkeypatch, capsys):
    def smaller(schema, name, overrides):
        return settings(schema, name, [*overrides, *TINY_TRAINING[1:] * (name == "train")])

    sentences = {"train": 4, "valid": 1, "test": 2}
    monkeypatch.setattr(demo, "write_corpus", partial(write_corpus, sentences=sentences))
    monkeypatch.setattr(demo, "settings", smaller)
    avste("demo", "--output", "shown")
    said = capsys.readouterr().out
    assert all(part in said for part in ("| talkers | AV-STE", "synthetic", "shown/after.wav"))
    assert soundfile.info("shown/after.wav").duration == soundfile.info("shown/before.wav").duration
    assert Path("shown/report/index.html").exists()

    record = json.loads(Path("shown/run/run.json").read_text())
    record["config"]["model"]["mask"] = None  # as an earlier release left it
    Path("shown/run/run.json").write_text(json.dumps(record))
    avste("demo", "--output", "shown")
    assert json.loads(Path("shown/run/run.json").read_text())["config"]["model"]["mask"]


@pytest.mark.parametrize(
    ("script", "runs"),
    [
        ("table1", 2),
        ("table2", 6),
        ("table3", 2),
        ("table6", 2),
        ("table8", 6),
        ("figure3", 4),
        ("figure4", 7),
    ],
)
def test_a_dry_run_lists_the_runs_and_checks_the_inputs(script, runs, corpus, monkeypatch, capsys):
    Path("../ids.txt").write_text(read_manifest(corpus / "data/own/test.jsonl")[0].id)
    ids = ["--eval=ids=../ids.txt"] * (script == "table3")  # no clip here lasts 3 s
    monkeypatch.setattr(sys, "argv", [script, "own", "--dry-run", f"--data={corpus}/data", *ids])
    runpy.run_module(script, run_name="__main__")
    assert capsys.readouterr().out.count("M parameters") == runs
    assert not list(Path().iterdir())
    monkeypatch.setattr(sys, "argv", [script, "lrs3", "--dry-run"])
    with pytest.raises(SystemExit, match=r"no checkpoint at checkpoints/large_vox_iter5\.pt"):
        runpy.run_module(script, run_name="__main__")


def test_a_script_trains_evaluates_and_reports(corpus, trained, monkeypatch):
    options = [
        f"--data={corpus}/data",
        "--output=a b,c",
        f"--beside={trained}",
        "--eval=conditions.snr_db=[0]",
    ]
    monkeypatch.setattr(sys, "argv", ["table1", "own", *TINY_TRAINING[1:], *options, "seed=3"])
    runpy.run_module("table1", run_name="__main__")
    report = Path("a b,c/own/reports/table1/report.md").read_text()
    assert all(name in report for name in ("| Stage 1", "| Stage 2", "| tiny"))
    assert "in the paper" not in report  # whose figures are of another corpus
    runs = {p.parent: json.loads(p.read_text())["config"] for p in Path().rglob("own/*/run.json")}
    first, second = sorted(runs, key=lambda folder: bool(runs[folder]["init"]))
    assert (runs[first]["seed"], runs[second]["seed"], runs[second]["init"]) == (3, 3, str(first))


def test_the_wheel_holds_every_module_and_config(tmp_path):
    for name in ("avste", "checkpoints", "configs"):
        shutil.copytree(ROOT / name, name, ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("pyproject.toml", "README.md", "LICENSE"):
        shutil.copy(ROOT / name, name)
    wanted = {p.as_posix() for p in Path("avste").rglob("*") if p.is_file()}
    wanted |= {f"avste/{p.as_posix()}" for p in Path("configs").rglob("*") if p.is_file()}
    wanted.add("avste/checkpoints/general.safetensors")
    subprocess.run([sys.executable, "-m", "build", "--wheel"], check=True, capture_output=True)
    (wheel,) = Path("dist").iterdir()
    assert wanted <= set(zipfile.ZipFile(wheel).namelist())
