"""Studies: their file, the jobs that they share, and one tiny study from training to its page."""

import csv
import json
import os
import shutil
from dataclasses import replace
from pathlib import Path

import pytest
import submitit
from benchmarks.browser import find_chromium
from helpers import STORED, TINY_TRAINING, avste, blocks, refusal
from hydra.core.override_parser.overrides_parser import OverridesParser
from hypothesis import given
from hypothesis import strategies as st
from playwright.sync_api import sync_playwright
from submitit.core.utils import DelayedSubmission

from avste.cli.settings import settings
from avste.cli.study import chosen_corpus
from avste.data.manifest import read_manifest, write_manifest
from avste.evaluation.results import Results
from avste.media.audio import read_audio, write_audio
from avste.study import run
from avste.study.file import SHIPPED, find_study, read_study
from avste.study.overrides import as_overrides
from avste.study.plan import Composer, Plan

STUDY = """
train: {experiment: small, model: paper, noise.seed: 0, data.test: data/test.jsonl}
variants:
  gated:
  blind: {run: gated, eval: {video: missing}}
  stored: {checkpoint: stored.safetensors}
  ideal: {enhanced: mixed}
seeds: [1, 2]
tests:
  short: {eval: {conditions: {clean: false, sources: [noise], snr_db: [0]}}}
metrics: [accuracy]
reference: blind
"""
SMALL = [*TINY_TRAINING[1:], "trainer.steps=2"]


def planned(name, *train, eval=(), corpus=None):
    study = read_study(find_study(name), corpus)
    return Plan(study, Path("runs"), Composer(settings, chosen_corpus), train, eval)


def stamps(folder="runs/studies"):
    files = (p for p in Path(folder).rglob("*") if p.name in ("summary.json", "results.json"))
    return {path: path.stat().st_mtime_ns for path in files}


@pytest.fixture(scope="module")
def finished(corpus, tmp_path_factory):
    """The folder of a study that was stopped in its second run, and then run again."""
    folder = tmp_path_factory.mktemp("study")
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        for name in ("noise", "speech"):
            for manifest in (corpus / "data" / name).glob("*.jsonl"):
                write_manifest(Path("data", name, manifest.name), read_manifest(manifest))
        for split, path in {"train": "own/train", "valid": "own/valid", "test": "test"}.items():
            clips = read_manifest(corpus / f"data/own/{split}.jsonl")[:2]
            write_manifest(
                Path(f"data/{path}.jsonl"), [replace(c, start_s=0.4, seconds=0.48) for c in clips]
            )
        for clip in clips:
            Path("mixed/noise_0dB", clip.id).parent.mkdir(parents=True, exist_ok=True)
            write_audio(
                Path(f"mixed/noise_0dB/{clip.id}.wav"), read_audio(clip.audio, 0.4, 0.48), 16000
            )
        shutil.copy(STORED / "avste.safetensors", "stored.safetensors")
        Path("tiny.yaml").write_text(STUDY)

        def stopped(config, train=run.train):
            if config.seed == 2:
                raise KeyboardInterrupt
            train(config)

        with patch.context() as stop, pytest.raises(SystemExit, match="130"):
            stop.setattr(run, "train", stopped)
            avste("study", "tiny.yaml", *SMALL)
        before = stamps()
        avste("study", "tiny.yaml", *SMALL)
        assert len(before) == 1
        assert before.items() < stamps().items()
    return folder


def test_a_study_gives_a_row_for_each_variant_on_the_same_mixtures(finished):
    output = finished / "runs/studies"
    with (output / "reports/tiny/short-accuracy-summary.csv").open() as file:
        rows = {row["System"]: row for row in csv.DictReader(file)}
    assert {name: bool(row["SD"]) for name, row in rows.items()} == {
        "Mimi": False,
        "gated": True,
        "blind": True,
        "stored": False,
        "ideal": False,
    }
    assert float(rows["ideal"]["Value"]) > float(rows["Mimi"]["Value"])  # it is the clean speech
    assert "\ngated,blind," in (output / "reports/tiny/short-accuracy-differences.csv").read_text()
    assert "trained on the same mixtures" in (output / "reports/tiny/report.md").read_text()

    runs = [json.loads(path.read_text())["config"] for path in output.glob("*/run.json")]
    assert sorted((c["seed"], c["noise"]["seed"]) for c in runs) == [(1, 0), (2, 0)]
    results = [Results.read(path.parent) for path in output.rglob("results.json")]
    heard = {(r.folder / r.about["examples"][0]["files"]["before"]).read_bytes() for r in results}
    assert (len(results), len(heard)) == (6, 1)


@pytest.mark.skipif(not find_chromium(), reason="there is no Chromium on PATH")
def test_the_page_fits_a_phone_and_its_videos_play_with_sound(finished):
    with sync_playwright() as playwright:
        options = ["--autoplay-policy=no-user-gesture-required"]
        chromium = playwright.chromium.launch(executable_path=find_chromium(), args=options)
        page = chromium.new_page(viewport={"width": 360, "height": 700})
        page.goto((finished / "runs/studies/reports/tiny/index.html").as_uri())
        tracks = page.locator(".track:has(img)")
        names = ["Clean speech", "Input", "Mimi", "gated", "blind", "stored", "ideal"]
        assert tracks.locator("b").all_inner_texts() == names
        assert page.locator(".track:has(video) b").all_inner_texts() == ["Input", "gated", "stored"]
        assert page.locator("polyline.gate").count() == 3
        assert page.evaluate("[...document.images].every(image => image.naturalWidth > 0)")
        assert page.evaluate("document.documentElement.scrollWidth") <= 360
        page.evaluate("void (window.video = document.querySelector('video')).play()")
        page.evaluate("new Promise(done => video.ended ? done() : (video.onended = done))")
        assert page.evaluate("!video.muted && video.webkitAudioDecodedByteCount > 0")


def test_another_study_shares_a_run_unless_an_option_of_it_differs(finished, monkeypatch, capsys):
    monkeypatch.chdir(finished)
    other = Path("other.yaml")
    other.write_text(STUDY.split("variants")[0] + "grid: {fusion: [gated, soft]}\nseeds: [2]")

    def states(*overrides):
        avste("study", other, "--dry-run", *SMALL, *overrides)
        lines = capsys.readouterr().out.splitlines()
        return [line.endswith("(finished)") for line in lines if line.startswith("train")]

    assert states("trainer.workers=1", "data.test=data/own/valid.jsonl") == [True, False]
    assert states("trainer.steps=3") == [False, False]
    # As code with one option fewer would have left it: under another digest.
    (folder,) = Path("runs/studies").glob("*seed2*")
    shutil.copytree(folder, "earlier/gated")
    record = json.loads(Path("earlier/gated/run.json").read_text())
    del record["config"]["trainer"]["beta1"]
    Path("earlier/gated/run.json").write_text(json.dumps(record))
    assert states("--output=earlier") == [True, False]
    record["history"][0]["code"]["files"]["avste/training/loop.py"] = "edited"
    Path("earlier/gated/run.json").write_text(json.dumps(record))
    assert "loop.py changed" in refusal("study", other, "--output=earlier", *SMALL)


def test_slurm_gets_an_array_for_each_stage_and_only_what_is_missing(
    finished, tmp_path, monkeypatch
):
    """sbatch only keeps its script. Each job runs here, from the pickle that a node would load."""
    for name in ("sbatch", "srun"):
        Path(name).write_text(f'#!/bin/sh\ncat "$1" >> "{tmp_path}/scripts"\necho job 7\n')
        Path(name).chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}{os.pathsep}{os.environ['PATH']}")
    monkeypatch.chdir(finished)
    ran = []

    def results(job):
        submitted = DelayedSubmission.load(job.paths.submitted_pickle)
        ran.append(str(submitted.args[0]).partition(" in ")[0])
        return [submitted.function.checkpoint(*submitted.args).result()]  # as after a time limit

    monkeypatch.setattr(submitit.Job, "results", results)
    shutil.copytree("runs/studies", tmp_path / "runs", ignore=shutil.ignore_patterns("results"))
    Path("later.yaml").write_text(
        "extends: tiny.yaml\nvariants: {later: {after: gated, train: {trainer.learning_rate: 0}}}\n"
        "tests: {short: {variants: [later]}}\neval: {examples: 0}"
    )
    command = ["study", "later.yaml", *SMALL, f"--output={tmp_path}/runs", "--slurm"]
    avste(*command, "--launcher=partition=long")
    assert ran == [
        "later, seed 1,",
        "later, seed 2,",
        "later, seed 1, on short",
        "later, seed 2, on short",
    ]
    scripts = (tmp_path / "scripts").read_text()
    for option in ("array=0-1", "partition=long", "gpus-per-node=1", "mem=64GB", "signal=USR2@300"):
        assert scripts.count(f"#SBATCH --{option}") == 2
    avste(*command)
    assert len(ran) == 4

    assert "partiton" in refusal(*command, "--launcher=partiton=long")
    said = refusal(*command, "seed=1", "--eval=metrics=[wer]", "--eval=whisper=data")
    assert said.startswith("avste: Slurm job 7: ")
    records = {
        p.parent: json.loads(p.read_text())["config"] for p in tmp_path.glob("runs/*/run.json")
    }
    stages = {c["seed"]: Path(c["init"]) for c in records.values() if c["init"]}
    assert [records[stages[seed]]["seed"] for seed in (1, 2)] == [1, 2]
    shutil.rmtree(stages[1])
    assert "that is gone; delete it too" in refusal(*command)


def test_the_shipped_ablation_is_short_has_four_rows_and_is_the_manuals_example():
    text = (SHIPPED / "ablation.yaml").read_text()
    assert len(text.splitlines()) < 20
    assert text in blocks("docs/studies.md", "yaml")
    plan = planned("ablation")
    runs = [training.config for training in plan.trainings.values()]
    assert [(c.model.fusion.name, c.model.lookahead_frames, c.seed) for c in runs] == [
        (fusion, frames, seed)
        for fusion in ("soft", "gated")
        for frames in (0, 4)
        for seed in (1, 2, 3)
    ]
    assert len({evaluation.variant for evaluation in plan.evaluations}) == 4
    assert {(e.config.data.test, e.config.noise.seed) for e in plan.evaluations} == {
        ("data/grid/test.jsonl", 0)
    }


def test_the_manuals_other_examples_are_studies():
    for text in blocks("docs/studies.md", "yaml")[1:]:
        Path("s.yaml").write_text(text)
        assert len(read_study(Path("s.yaml"), "grid" if "corpora" in text else None).variants) > 1


def test_the_papers_studies_share_their_runs():
    first, second = (planned(name, corpus="lrs3").trainings for name in ("table1", "table6"))
    stage1, stage2 = first.values()
    assert (stage2.config.init, stage2.config.trainer.epochs) == (stage1.config.output, 3)
    everything = planned("table2", corpus="lrs3").trainings
    assert [t.variant for t in (first | second).values() if t.config.output in everything] == [
        "Stage 1",
        "Soft-CA",
    ]


def test_a_study_keeps_its_own_corpus_ids_from_the_other_one():
    Path("data/seamless").mkdir(parents=True)
    Path("data/seamless/test.jsonl").touch()
    plan = planned("table3", "data.test=mine.jsonl", eval=["ids=mine.txt", "seed=3"], corpus="lrs3")
    assert {(e.config.data.test, e.config.ids, e.config.seed) for e in plan.evaluations} == {
        ("mine.jsonl", "mine.txt", 3),
        ("data/seamless/test.jsonl", None, 3),
    }


def test_a_grid_over_evaluation_trains_once_and_checkpoints_may_have_seeds():
    Path("s.yaml").write_text(
        "train: {experiment: small}\ngrid: {lookahead_ms: [27, 147]}\nseeds: [4]\nvariants:\n"
        "  old: {checkpoint: 'old/${seed}'}\n  tuned: {after: old}"
    )
    plan = planned("s.yaml")
    assert [training.config.init for training in plan.trainings.values()] == [None, "old/4"]
    assert [(e.variant, e.config.lookahead_ms) for e in plan.evaluations[:2]] == [
        ("lookahead_ms=27", 27),
        ("lookahead_ms=147", 147),
    ]
    assert plan.evaluations[0].config.data.test == "data/own/test.jsonl"  # the experiment's corpus


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "needs 1 to 200 variants"),
        ("- a", "is no study"),
        ("variants:\n\ta:", "line 2: not YAML"),
        ("variants: {a: , a: }", "duplicate key a"),
        ("variants: {a: {fusion: soft}}", "unknown key variants.a.fusion"),
        ("variants: {a: {train: [fusion=soft]}}", "variants.a.train takes names with their values"),
        ("variants: {a: {train: {fusion=soft}}}", "write it as `name: value`"),
        ("variants: {off: }", "put the name in quotes"),
        ("variants: {Mimi: }", "two rows would be called 'Mimi'"),
        ("variants: {a: {after: b}, b: {run: a}}", "starts from itself"),
        ("variants: {a: {after: b}}", "names 'b', which is no variant"),
        ("variants: {a: {checkpoint: x, train: {fusion: soft}}}", "takes no `train`"),
        ("variants: {a: {enhanced: x}, b: {after: a}}", "variants.b needs a model"),
        ("variants: {a: {eval: {seed: 1}}}", "so that all systems are tested alike"),
        ("variants: {a: , b: {train: {fusion: none}}}", "'a' and 'b' are the same system"),
        ("variants: {a: {train: {trainer.step: 1}}}", "the variant 'a': Could not override"),
        ("variants: {a: {train: {seed: 1}}}", "list them as `seeds"),
        ("variants: {a: }\nseeds: [1, 1]", "different numbers"),
        ("variants: {a: }\nreference: b", "reference names 'b'"),
        ("variants: {a: }\nversion: 2", "format version 2"),
        ("extends: s.yaml", "extends itself"),
        ("extends: table2", "choose --corpus from lrs3, grid, own"),
        ("grid: {" + ", ".join(f"x{n}: [1, 2]" for n in range(40)) + "}", "1 to 200 variants"),
    ],
)
def test_a_bad_file_gets_one_line_and_leaves_nothing(text, message):
    Path("s.yaml").write_text(text)
    assert message in refusal("study", "s.yaml")
    assert os.listdir() == ["s.yaml"]


@pytest.mark.parametrize(
    ("lines", "options", "message"),
    [
        ("metrics: [acuracy]", [], "no metric is registered as 'acuracy'"),
        ("by: [accent]", [], "no clip has the field 'accent'"),
        ("eval: {conditions.sources: [wind]}", [], "no noise source 'wind'"),
        ("eval: {lookahead_ms: 10}", [], "cannot keep within 10 ms"),
        ("", ["--beside=absent"], "no checkpoint at absent"),
        ("", ["fusion=soft,hard"], "put them in the `grid`"),
        ("", ["clips=4"], "or after --eval"),
    ],
)
def test_what_would_fail_after_the_training_fails_before_it(lines, options, message, own):
    Path("s.yaml").write_text(f"variants: {{a: }}\n{lines}")
    assert message in refusal("study", "s.yaml", *TINY_TRAINING, *own, "model=paper", *options)
    assert os.listdir() == ["s.yaml"]


SCALARS = st.none() | st.booleans() | st.integers() | st.text()
SCALARS |= st.builds(
    lambda digits, power: digits * 10.0**power, st.integers(-99, 99), st.integers(-20, 20)
)


@given(
    st.recursive(
        SCALARS,
        lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from("ab"), inner),
        max_leaves=5,
    )
)
def test_hydra_reads_the_value_that_the_file_holds(value):
    (parsed,) = OverridesParser.create().parse_overrides([*as_overrides({"a.b": value})])
    assert (parsed.is_sweep_override(), parsed.value()) == (False, value)
