"""Tables over seeds and speakers, from results that are made up here, so that no model runs."""

import csv
import itertools
import json
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest
from helpers import STORED, avste, refusal
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from avste.cli.settings import settings
from avste.evaluation import intervals
from avste.evaluation.dialogue.config import DialogueConfig
from avste.evaluation.intervals import Estimate, estimate_over_seeds
from avste.evaluation.results import Results
from avste.options.compare import as_json
from avste.report import figures
from avste.report.comparison import Comparison, Entry
from avste.report.formats import Table
from avste.report.latex import MAX_ROWS, PREAMBLE, latex

TRICK = '* [1] =1+1 <b>x</b> \\input{a} $_^ | 5% & #1 ~ `"λ ≤ é" -- }'
TEMPLATE = Results.read(STORED / "results")
PAPER_MODEL = {"head": {"name": "token"}, "mimi_input": False, "logits": "cosine"}
PAPER_MODEL |= {"fusion": {"name": "gated"}, "lookahead_frames": 4, "lookahead_scope": "layer"}


def write(name, right, speakers="aaaaaa", folder=None, **config):
    """Each clip has `right` of 100 tokens right and as many word errors. Plain Mimi has 10."""
    about = json.loads(json.dumps(TEMPLATE.about)) | {"name": name}
    about["config"] |= config
    about["model"] |= PAPER_MODEL
    about["digests"]["checkpoint"] = folder or name
    about["metrics"] = {
        "accuracy": about["metrics"]["accuracy"],
        "wer": {"title": "WER (%)", "percent": True, "lower_is_better": True},
    }
    about["fields"] = {
        f"{n:03}": {"speaker": speaker, "seconds": 1.0 + n} | ({"room": TRICK} if n % 2 else {})
        for n, speaker in enumerate(speakers)
    }
    rows = [
        {"id": id, "source": "same_corpus", "snr_db": 0.0}
        | {
            s: dict.fromkeys(about["metrics"], (n, 100))
            for s, n in (("mimi", 10), ("model", count))
        }
        for id, count in zip(about["fields"], np.resize(right, len(speakers)).tolist(), strict=True)
    ]
    (results := Results(Path("results", folder or name), about, rows)).write()
    return results


def report(*options):
    avste("report", "results", "--output", "report", *options)
    return Path("report/report.md").read_text()


def table(name, *keys):
    with open(f"report/1-{name}.csv") as file:
        rows = [row for row in csv.DictReader(file) if row["Column"] == "same_corpus"]
    return {tuple(row[key] for key in keys) if keys else row["System"]: row for row in rows}


def numbers(row):
    return [float(row[key]) for key in ("Value", "Low", "High")]


def counts(rates):
    return np.stack([rates, np.ones_like(rates)], axis=-1)[:, None]


def test_seeds_share_a_row_and_are_compared_seed_by_seed():
    scores = {"base": [40, 50, 60], "new": [42, 53, 62]}
    for name, by_seed in scores.items():
        for seed, right in enumerate(by_seed, start=1):
            write(f"{name}_seed-{seed}", right)
    assert "±" not in report()
    assert len(table("accuracy-summary")) == 7

    text = report("--seeds", "--reference", "new")
    assert all(part in text for part in ("50.0 ± 10.0", "over 3 seeds", "seed by seed"))
    summary, differences = table("accuracy-summary"), table("accuracy-differences")
    assert (list(summary), summary["base"]["SD"]) == (["Mimi", "base", "new"], "10.000")
    # All clips score alike here, so the intervals are Student's alone.
    alone = stats.ttest_1samp(scores["base"], 0).confidence_interval()
    paired = stats.ttest_rel(scores["base"], scores["new"]).confidence_interval()
    assert numbers(summary["base"]) == pytest.approx([50, *alone], abs=1e-3)
    assert numbers(differences["base"]) == pytest.approx([-7 / 3, *paired], abs=1e-3)
    assert {name: row["Minus"] for name, row in differences.items()} == {
        "new": "Mimi",
        "base": "new",
    }
    assert table("accuracy-seeds", "System", "Seed")["new", "2"]["Value"] == "53.000"

    shutil.rmtree("results/new_seed-3")
    assert "seed by seed" not in report("--seed-pattern", r"_seed-(\d)")
    assert float(table("accuracy-differences")["new"]["Low"]) < -20


def test_one_model_is_never_counted_as_two_seeds():
    write("a_seed1", 40), write("a_seed1", 50, folder="again")
    assert "have the same seed" in refusal("report", "results", "--output", "report", "--seeds")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--reference", "b"], "no system is called 'b'; choose from 'Mimi', 'a'"),
        (["--by", "accent"], "no clip has the field 'accent'; they have room, seconds, speaker"),
        (["--seed-pattern", "("], "no regular expression"),
        (["--seed-pattern", "seed"], "needs a group"),
    ],
)
def test_a_bad_flag_is_refused_before_anything_is_written(options, message):
    write("a", 40)
    assert message in refusal("report", "results", "--output", "report", *options)
    assert not Path("report").exists()


def test_five_speakers_are_resampled_and_fewer_are_shown_one_by_one():
    by_speaker = [20, 35, 50, 65, 80]
    write("a", by_speaker, "abcde" * 20)
    assert "bootstrap over speakers" in report()
    students = stats.ttest_1samp(by_speaker, 0).confidence_interval()
    assert numbers(table("accuracy-summary")["a"]) == pytest.approx([50, *students], abs=3)
    assert not list(Path("report").glob("*per-speaker*"))

    write("a", by_speaker[:2], "ab" * 50)
    assert all(part in report() for part in ("bootstrap over clips", "too few to resample"))
    assert table("accuracy-per-speaker", "Speaker", "System")["b", "a"]["Value"] == "35.000"


@pytest.mark.parametrize(("speakers", "seed_deviation"), [(5, 0.0), (8, 0.03)])
def test_95_percent_intervals_cover_the_true_difference(speakers, seed_deviation, monkeypatch):
    monkeypatch.setattr(intervals, "RESAMPLES", 200)
    random, owners, trials = np.random.default_rng(0), np.arange(40) % speakers, 300
    covered = naively = 0
    for _ in range(trials):
        gains = random.normal(0, 0.03, speakers)[owners] + random.normal(0, seed_deviation, (3, 1))
        new, base = ([*map(counts, x + random.normal(0.5, 0.02, (3, 40)))] for x in (gains, 0))
        covered += not estimate_over_seeds(new, [*map(str, owners)], base, True).excludes_zero
        naively += not intervals.estimate(sum(new), sum(base)).excludes_zero
    assert naively / trials < 0.7 < 0.92 < covered / trials < 0.995


@given(st.integers(0, 2**32), st.integers(1, 12), st.integers(1, 3))
def test_a_share_stays_within_its_interval_and_its_bounds(seed, clips, seeds):
    random = np.random.default_rng(seed)
    sides = [*map(counts, random.random((seeds, clips)) ** 4)]
    speakers = [f"s{n}" if n else None for n in random.integers(8, size=clips)]
    value, low, high = found = estimate_over_seeds(sides, speakers)
    assert value == pytest.approx(100 * np.mean(sides, axis=(0, 1, 2))[0])
    assert np.isnan(found.spread) == (seeds == 1)
    assert np.isnan([low, high]).all() if clips == 1 else 0 <= low <= value <= high <= 100
    assert not estimate_over_seeds(sides, speakers, sides, same_seeds=True).excludes_zero


def test_breakdowns_by_a_text_a_number_and_a_field_that_some_clips_lack():
    write("a", [30, 50], [f"s{n}" for n in range(12, 0, -1)])
    report("--by", "speaker", "--by", "seconds", "--by", "room", "--reference", "Mimi")
    assert [*table("accuracy-per-speaker", "Speaker")] == [(f"s{n}",) for n in range(1, 13)]
    quarters = [(f"{n}.0 to {n + 2}.0", "3") for n in (1, 4, 7, 10)]
    assert [*table("accuracy-per-seconds", "Seconds", "Clips")] == quarters
    rooms = table("accuracy-per-room-differences", "Room")
    assert {room: row["Value"] for (room,), row in rooms.items()} == {
        TRICK: "40.000",
        "(not given)": "20.000",
    }
    assert "<b>x" not in Path("report/index.html").read_text()

    Path("report/mine.tex").write_text("mine")
    report()
    assert not list(Path("report").glob("*per-room*"))
    assert Path("report/mine.tex").exists()


def test_a_clip_that_one_system_skipped_counts_for_none():
    write("a", [100, 40, 40], "aaa")
    results = write("b", 50, "aaa")
    results.about["skipped"] = {results.rows.pop(0)["id"]: "unreadable file"}
    results.write()
    assert "1 skipped" in report()
    assert table("accuracy-differences")["b"]["Value"] == "10.000"


@pytest.mark.parametrize(
    ("manifest", "config", "quoted"),
    [
        ("data/lrs3/test.jsonl", {}, ["Mimi in the paper (LRS3)", "a in the paper (LRS3)"]),
        ("seamless/test.jsonl", {"video": "missing"}, ["Mimi in the paper (Seamless)"]),
        ("lrs3/grid/test.jsonl", {}, []),
        ("data/lrs3/valid.jsonl", {}, []),
        ("data/lrs3/test.jsonl", {"audio": "room"}, []),
    ],
)
def test_the_papers_figures_stand_only_beside_their_corpus(manifest, config, quoted):
    write("a", 40, data={"test": manifest}, **config)
    report()
    with open("report/1-accuracy-by-snr.csv") as file:
        assert [r["System"] for r in csv.DictReader(file) if "paper" in r["System"]] == quoted


def test_the_best_is_the_lowest_wer_and_ties_are_as_printed():
    write("a", 5), write("b", 60)
    report()
    for metric, best in (("accuracy", "60.0"), ("wer", "5.0")):
        text = Path(f"report/1-{metric}-summary.tex").read_text()
        assert (text.count(r"\textbf"), rf"\textbf{{{best}}}" in text) == (1, True)
    rows = [["", Estimate(x, 0, 9), Estimate(1, 0, 9)] for x in (2.04, 1.96, 1.9)]
    tied = Table("", ["", "", ""], rows=rows, lower_is_better={1: False, 2: False})
    assert tied.best() == {(0, 1), (1, 1)}


def test_the_figure_of_lookahead_has_each_variants_mean_over_seeds():
    entries = []
    for frames, seed in itertools.product((4, 0, 2), (1, 2)):
        results = write(f"{frames}-{seed}", 30 + frames + seed)
        results.about["model"]["lookahead_frames"] = frames
        results.about["lookahead_ms"] = 27 + 160 * frames
        entries.append(Entry(results, f"{frames} frames", seed))
    by_setting, by_time = figures.by_lookahead(Comparison(entries), "accuracy").axes
    np.testing.assert_allclose(by_setting.lines[0].get_xydata(), [[0, 31.5], [2, 33.5], [4, 35.5]])
    assert list(by_time.lines[0].get_xdata()) == [27, 347, 667]


def test_dialogues_of_several_seeds_share_a_row_beside_one_plain_moshi():
    config = as_json(settings(DialogueConfig, "dialogue", ["output=a", "judge.enabled=true"]))
    for seed, latency_s in ((1, 0.2), (2, 0.4)):
        about = {"name": f"ours_seed{seed}", "kind": "dialogue", "config": config, "skipped": {}}
        about |= {"digests": {"clips": ""}, "systems": ["moshi", "avste"]}
        replies = {
            system: {"tor": [1, 1], "latency": [seconds, 1], "judge": [3, 1], "text": "a"}
            for system, seconds in (("moshi", 0.5), ("avste", latency_s))
        }
        clip = {"source": "same_corpus", "snr_db": 0.0, "place": "a"}
        Results(
            Path(f"results/{seed}"), about, [clip | replies | {"id": id} for id in "ab"]
        ).write()
    report("--seeds")
    assert (
        r"ours + Moshi & 1.00 $\pm$ 0.00 & \textbf{0.30 $\pm$ 0.14}"
        in Path("report/1-turns.tex").read_text()
    )
    latency = table("differences", "Metric", "System", "Minus")[
        "Latency (s)", "ours + Moshi", "Moshi"
    ]
    assert latency["Value"] == "-0.200"


def test_results_of_version_2_learn_which_way_is_better_and_read_their_manifest():
    shutil.copytree(STORED / "data", "data")
    path = write("a", 5).folder / "results.json"
    about = json.loads(path.read_text()) | {"version": 2}
    del about["fields"]
    for metric in about["metrics"].values():
        del metric["lower_is_better"]
    path.write_text(json.dumps(about))
    assert Results.read(path.parent).fields["test/0"]["seconds"] == 0.96
    Path("data/own/test.jsonl").write_text('{"id": "test/0", "audio": "a", "seconds": 5}')
    assert not Results.read(path.parent).fields
    report()
    assert r"\textbf{5.0}" in Path("report/1-wer-summary.tex").read_text()


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="there is no pdflatex on PATH")
def test_every_table_compiles_in_a_two_column_paper_and_fits_its_page():
    for seed in (1, 2):
        for name, right in (("a", 30), (TRICK, 20)):
            speakers, lrs3 = [f"s{n}" for n in range(MAX_ROWS // 2)], {"test": "lrs3/test.jsonl"}
            write(
                f"{name} seed {seed}", [right, right + seed], speakers, f"{right}{seed}", data=lrs3
            )
    report("--seeds", "--by", "speaker", "--by", "room")
    Path("report/wide.tex").write_text(
        latex(Table(TRICK, [TRICK] * 9, rows=[[TRICK] * 9]), "tab:a")
    )
    tables = "".join(f"\\input{{{p}}}\\clearpage\n" for p in sorted(Path("report").glob("*.tex")))
    Path("paper.tex").write_text(
        rf"\documentclass[twocolumn]{{article}}{PREAMBLE}\begin{{document}}{tables}\end{{document}}"
    )
    command = ["pdflatex", "-no-shell-escape", "-halt-on-error", "-draftmode", "paper.tex"]
    done = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True)
    log = Path("paper.log").read_text(errors="replace")
    assert done.returncode == 0, log[-2000:]
    assert not [fault for fault in ("Overfull", "too large", "Missing character") if fault in log]
    labels = [line for line in Path("paper.aux").read_text().splitlines() if "newlabel" in line]
    assert len({line.split("}")[0] for line in labels}) == tables.count("input") == 17
    assert "continued" in Path("report/1-wer-per-speaker.tex").read_text()
