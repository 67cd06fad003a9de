import csv
import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch
from helpers import avste, configure, refusal

import avste as package
from avste.data.manifest import Clip, read_manifest, write_manifest
from avste.data.mixing import Condition, Mixer
from avste.data.reader import Reader
from avste.evaluation.intervals import estimate
from avste.evaluation.results import Results
from avste.evaluation.tokens import in_words
from avste.evaluation.wer import word_errors
from avste.evaluation.whisper import Whisper
from avste.media.audio import read_audio
from avste.media.resample import resample
from avste.media.video import read_mouths
from avste.report.formats import Table

GRID = ["conditions.sources=[noise,talkers]", "conditions.snr_db=[10,0]"]
TRICK = "=1+1 <script>x</script> \\input{a} $_^ | [a](b)"


@pytest.fixture(scope="module")
def results(trained, own, tmp_path_factory):
    folder = tmp_path_factory.mktemp("results") / "tiny"
    avste("eval", "tokens", *own, *GRID, f"checkpoint={trained}", f"output={folder}")
    return Results.read(folder)


@pytest.fixture(scope="module")
def whisper(mimi):
    return Whisper("openai/whisper-tiny", mimi)


def test_evaluation_counts_what_the_public_api_gives_on_the_written_mixtures(
    results, trained, own, mimi
):
    avste("mix", *own, *GRID, "output=sets")
    avste(
        "eval", "tokens", *own, "data.test=sets/test.jsonl", f"checkpoint={trained}", "output=fixed"
    )
    fixed, enhancer = Results.read(Path("fixed")), package.load(trained)
    assert (fixed.ids, fixed.conditions) == (results.ids, results.conditions)

    def tokens(audio):
        return mimi.encode(torch.from_numpy(resample(audio, 16000, 24000))[None]).codes[0, 0]

    rows = {(row["id"], row["source"], row["snr_db"]): row for row in fixed.rows}
    for clip in read_manifest("sets/test.jsonl")[::4]:
        audio, row = read_audio(clip.audio), rows[clip.target_id, clip.condition, clip.snr_db]
        target = tokens(read_audio(clip.clean or clip.audio) * np.float32(clip.gain or 1))
        restored = enhancer.enhance(audio, 16000, read_mouths(clip.video).frames)[0]
        assert row["mimi"]["accuracy"] == [(tokens(audio) == target).sum(), 30]
        assert row["model"]["accuracy"] == [(restored == target).sum(), 30]


def test_mimi_is_perfect_on_clean_audio_and_results_name_their_noise(results):
    assert tuple(estimate(results.counts("mimi", "accuracy", [Condition()]))) == (100, 100, 100)
    assert estimate(results.counts("mimi", "accuracy", [Condition("noise", 0)])).value < 60
    noise = results.about["config"]["noise"]
    assert (noise["seed"], noise["sources"]["noise"]["test"][-16:]) == (0, "noise/test.jsonl")
    assert len(results.rows) == 3 * 5


def test_results_are_reused_but_never_replaced(results, trained, own):
    command = ["eval", "tokens", *own, *GRID, f"checkpoint={trained}", f"output={results.folder}"]
    avste(*command, "batch_frames=100")
    assert "seed was 0 and is now 1" in refusal(*command, "seed=1")


def test_a_sweep_over_bad_video_changes_the_model_and_not_mimi(results, trained, own):
    avste(
        "eval",
        "tokens",
        *own,
        *GRID,
        f"checkpoint={trained}",
        "video=missing,other",
        "output=${video}",
        "-m",
    )
    for kind in ("missing", "other"):
        damaged = Results.read(Path(kind))
        assert damaged.name == f"tiny, video {kind}"
        assert [row["mimi"] for row in damaged.rows] == [row["mimi"] for row in results.rows]
        assert (
            damaged.about["examples"][1]["confidence"] != results.about["examples"][1]["confidence"]
        )


def test_an_example_holds_the_target_the_mixture_and_both_systems_codes(
    results, trained, own, mimi
):
    clean, noisy, _ = results.about["examples"]
    assert (clean["id"], {*noisy["files"]} - {*clean["files"]}) == (noisy["id"], {"clean"})
    clip = next(clip for clip in read_manifest(results.manifest) if clip.id == noisy["id"])
    mixer = Mixer(configure(*own).noise, "test", Reader())
    mixer.open(["noise"])
    mixture, target, *_ = mixer.mix(clip, condition=Condition("noise", 0))
    plain = mimi.encode(torch.from_numpy(resample(mixture, 16000, 24000))[None]).codes
    restored = package.load(trained).enhance(mixture, 16000, read_mouths(clip.video).frames)[None]
    expected = {"clean": target, "before": mixture}
    for role, codes in (("mimi", plain), ("after", restored)):
        expected[role] = resample(mimi.decode(codes)[0].numpy(), 24000, 16000).clip(-1, 1)
    for role, sound in expected.items():
        stored = read_audio(results.folder / noisy["files"][role])
        np.testing.assert_allclose(stored, sound, atol=1e-3, err_msg=role)
    assert results.about["fields"][clip.id]["text"] == clip.text


def test_intervals_match_the_normal_ones_and_pairing_narrows_them():
    right = np.random.default_rng(0).integers(10, 90, 400)
    counts = np.stack([right, np.full(400, 100)], axis=1)[:, None].astype(float)
    value, low, high = estimate(counts)
    assert value == pytest.approx(right.mean())
    assert high - low == pytest.approx(2 * 1.96 * right.std() / 20, rel=0.08)
    assert tuple(estimate(counts + np.array([1, 0]), counts)) == pytest.approx((1, 1, 1))


@pytest.mark.parametrize(("protocol", "expected"), [("ours", 10), ("authors", 50)])
def test_we_pool_words_and_the_authors_average_clips(protocol, expected):
    counts = {"a": [1, 1], "b": [0, 9]} | ({"empty": [3, 0]} if protocol == "authors" else {})
    rows = [
        {"id": id, "source": "clean", "snr_db": None, "model": {"wer": n}}
        for id, n in counts.items()
    ]
    results = Results(Path(), {"config": {"protocol": protocol}}, rows)
    assert estimate(results.counts("model", "wer", [Condition()])).value == expected


def test_a_token_is_inside_a_word_if_its_middle_is():
    clip = Clip(id="a", audio="a", seconds=1, words=[(0.12, 0.28, "a"), (0.41, 0.43, "b")])
    assert in_words(clip, 6).tolist() == [False, True, True, False, False, False]


@pytest.mark.parametrize(
    ("reference", "heard", "expected"),
    [("FIFTY {LG} DON'T", "50 don't.", [0, 3]), ("", "you", [1, 0]), ("red at noon", "", [3, 3])],
)
def test_text_is_normalised_before_it_is_scored(whisper, reference, heard, expected):
    assert word_errors(*map(whisper.normaliser(), (reference, heard))) == expected


def test_wer_on_real_speech(shared, trained, own):
    avste("prepare", "audio", shared / "data/read_speech", "read", "--workers=1")
    clips = sorted(read_manifest("read/all.jsonl"), key=lambda clip: abs(clip.seconds - 5))[:2]
    write_manifest(Path("two.jsonl"), clips)
    options = [
        "data.test=two.jsonl",
        "conditions.sources=[noise]",
        "conditions.snr_db=[-10]",
        "examples=0",
    ]
    options += ["whisper=openai/whisper-tiny", "protocol=ours,authors", "output=${protocol}"]
    avste("eval", "wer", *own, f"checkpoint={trained}", *options, "-m")
    ours, authors = Results.read(Path("ours")), Results.read(Path("authors"))
    clean, noisy = (estimate(ours.counts("mimi", "wer", [c])).value for c in ours.conditions)
    assert clean < 70 < noisy
    assert {row["reference"] for row in ours.rows} == {clip.text for clip in clips}
    assert all(row["reference"][0].isupper() for row in authors.rows)


def test_the_report_holds_every_form_and_names_stay_text(results):
    other = replace(results, folder=Path("other"), about=results.about | {"name": TRICK})
    other.write()
    avste("report", results.folder, "other", "--output", "report", "--title", TRICK)
    page = Path("report/index.html").read_text()
    assert "<script" not in page
    assert all(
        part in page
        for part in (
            "&lt;script&gt;",
            "data:audio/wav",
            "data:video/mp4",
            "data:image/jpeg",
        )
    )
    assert "in the paper" not in page  # whose figures are of another corpus
    assert 'src="' not in page.replace('src="data:', "")
    assert "\\input" not in Path("report/1-accuracy-summary.tex").read_text()
    assert " <script" not in Path("report/report.md").read_text()
    assert Path("report/1-accuracy-by-snr.png").read_bytes().startswith(b"\x89PNG")
    with open("report/1-accuracy-differences.csv") as file:
        twins = [row for row in csv.DictReader(file) if row["Minus"] == "tiny"]
    assert {(row["System"], row["Value"], row["High"]) for row in twins} == {
        (f"'{TRICK}", "0.000", "0.000")
    }


def test_the_report_needs_results_and_replaces_nothing_else(results):
    assert "holds no results" in refusal("report", ".", "--output", "report")
    Path("index.html").write_text("mine")
    assert "holds other files" in refusal("report", results.folder, "--output", ".")
    Path("results.json").write_text(json.dumps({"version": 99}))
    assert "format version 99" in refusal("report", ".", "--output", "report")


def test_a_markdown_cell_cannot_add_a_column():
    lines = Table("t", ["a", "b"], rows=[["x | y\nz", "same_corpus"]]).markdown().splitlines()
    assert lines[-1] == r"| x \| y z | same_corpus |"
