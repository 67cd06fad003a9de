"""An evaluation notices changed inputs, keeps its folder to itself, and outlasts a bad clip."""

import json
import shutil
from pathlib import Path

import pytest
import soundfile
from helpers import STORED, avste, refusal
from saving import sweep

from avste.data.mixing import Condition
from avste.duplex.data.speech import speak, voice_files
from avste.evaluation import evaluate
from avste.evaluation.intervals import estimate
from avste.evaluation.normalisers import normalise
from avste.evaluation.results import Results
from avste.evaluation.wer import word_errors

OPTIONS = ["data=own", "data.test=clips.jsonl", "noise.sources.noise.test=noise.jsonl"]
OPTIONS += [f"checkpoint={STORED}/avste.safetensors", "examples=0", "output=results/a"]
TOKENS = ["eval", "tokens", *OPTIONS, "conditions.sources=[noise]", "conditions.snr_db=[0]"]
WER = ["eval", "wer", *OPTIONS, "conditions.sources=[]", "whisper=openai/whisper-tiny"]


def manifest(name, *rows):
    Path(f"{name}.jsonl").write_text("\n".join(map(json.dumps, rows)))


@pytest.fixture(autouse=True)
def files():
    shutil.copy(STORED / "clip.mp4", "clips.mp4")
    for name in ("clips", "noise"):
        soundfile.write(f"{name}.wav", sweep(0.3), 16000)
    manifest("clips", {"audio": "clips.wav", "video": "clips.mp4"})
    manifest("noise", {"audio": "noise.wav"})


def test_a_change_to_any_input_is_refused_until_it_is_undone(capsys):
    avste(*TOKENS)
    for name in ("clips.wav", "clips.mp4", "noise.wav", "noise.jsonl"):
        path, original = Path(name), Path(name).read_bytes()
        if name == "noise.jsonl":
            manifest("noise", {"id": "other", "audio": "noise.wav"})
        else:
            path.write_bytes(original[:-1] + bytes([original[-1] ^ 1]))
        assert f"{path.stem} has changed" in refusal(*TOKENS)
        path.write_bytes(original)
    avste(*TOKENS)
    assert "already finished" in capsys.readouterr().err


def test_of_two_evaluations_at_once_on_one_output_the_second_is_refused(monkeypatch):
    refusals, save_examples = [], evaluate.save_examples

    def start_another(*arguments):
        monkeypatch.setattr(evaluate, "save_examples", save_examples)
        other = evaluate.EvalConfig(**vars(arguments[0].config) | {"seed": 1})
        with pytest.raises(ValueError, match="another process is working") as error:
            evaluate.evaluate("tokens", other)
        refusals.append(error)
        return save_examples(*arguments)

    monkeypatch.setattr(evaluate, "save_examples", start_another)
    avste(*TOKENS)
    assert len(refusals) == 1
    assert Results.read(Path("results/a")).about["config"]["seed"] == 0


def test_a_condition_without_an_snr_gives_a_table_of_all_its_clips(capsys):
    noisy = {"audio": "noise.wav", "clean": "noise.wav"}
    cafe = [{"id": f"{name}/1", "condition": "cafe"} | noisy for name in ("ann", "bob")]
    manifest("clips", *cafe, {"id": "car", "condition": "car", "snr_db": 5} | noisy)
    avste(*TOKENS)
    row = next(line for line in capsys.readouterr().out.splitlines() if line.startswith("| cafe"))
    assert [cell.strip()[:5] for cell in row.split("|")[3:-1]] == ["", "100.0"]
    assert len(Results.read(Path("results/a")).rows_of(Condition("cafe"))) == 2
    avste("report", "results", "--output", "report")
    assert row in Path("report/report.md").read_text()


def test_a_field_of_ones_own_divides_the_report():
    clip = {"audio": "clips.wav", "video": "clips.mp4"}
    manifest("clips", clip | {"id": "a", "extra": {"accent": "irish"}}, clip | {"id": "b"})
    avste(*TOKENS)
    avste("report", "results", "--output", "report", "--by", "accent")
    rows = Path("report/1-accuracy-per-accent.csv").read_text().splitlines()[1:]
    assert {row.split(",Mimi")[0] for row in rows if "Mimi" in row} == {"irish,1", "(not given),1"}
    manifest("clips", clip | {"extra": {"accent": ["irish"]}})
    assert "extra.accent must be a text" in refusal(*TOKENS)


def test_wer_takes_a_language_and_skips_the_clips_that_it_cannot_score(capsys):
    said = "Das Wetter ist schön und die Kinder spielen im Garten."
    # The voice of the other tests, told to pronounce German.
    model, settings = voice_files("en_US-ljspeech-medium")
    Path("voice.onnx").symlink_to(model)
    german = json.loads(settings.read_text()) | {"espeak": {"voice": "de"}}
    Path("voice.onnx.json").write_text(json.dumps(german))
    soundfile.write("german.wav", speak(said, str(Path.cwd() / "voice.onnx")), 24000)
    blank = {"audio": "clips.wav", "text": " "}
    long = {"id": "long", "audio": "clips.wav", "seconds": 31, "text": "a"}
    manifest("clips", {"audio": "german.wav", "text": said}, blank, long)
    avste(*WER, "language=German")
    results = Results.read(Path("results/a"))
    # Its accent costs words, but as English it would get none of them right.
    assert {"das", "die", "im"} <= {*results.rows[0]["mimi"]["text"].lower().split()}
    assert estimate(results.counts("mimi", "wer", [Condition()])).value <= 70
    assert (results.ids, list(results.about["skipped"])) == (["german"], ["clips", "long"])
    assert "Skipped 2 clips; first: clips has no text" in capsys.readouterr().err


def test_wer_refuses_what_leaves_nothing_to_score():
    assert "no clip can be scored: clips has no text" in refusal(*WER)
    assert "no language 'klingon'" in refusal(*WER, "protocol=authors", "language=klingon")


@pytest.mark.parametrize(
    ("language", "reference", "heard", "expected"),
    [
        ("de", "Die STRASSE, {LG} „schön“!", "die Straße scho\u0308n", [0, 3]),
        ("de", "schön", "schon", [1, 1]),
        ("hi", "मेरा काम।", "मेरा कम", [1, 2]),
        ("ja", "今日は、晴れ。", "今日は 雨", [2, 5]),
    ],
)
def test_other_languages_keep_their_letters_and_words(language, reference, heard, expected):
    assert word_errors(normalise(reference, language), normalise(heard, language)) == expected
