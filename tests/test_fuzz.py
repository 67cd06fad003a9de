"""Each parser of ours gives a result or an `InputError` for any damage to a good file."""

import contextlib
import json
import os
from pathlib import Path

import numpy as np
import pytest
import soundfile
import torch
from helpers import RESTORING, network, write_recording
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from safetensors import safe_open
from safetensors.torch import load_file, save_file

from avste.data.layouts import audioset, auto_avsr, avhubert, grid, lrs3
from avste.data.layouts.common import Job
from avste.data.manifest import clip_row, parse_clip, read_manifest
from avste.duplex.data.conversations import read_conversations
from avste.duplex.data.recorded import pair_turns, read_segments
from avste.errors import InputError
from avste.evaluation.dialogue.judge import parse_verdict
from avste.evaluation.dialogue.turns import score_sample
from avste.media.audio import read_audio
from avste.media.video import read_mouths
from avste.model import checkpoint

# `FUZZ=3000 pytest tests/test_fuzz.py` searches harder.
FUZZ = settings(
    max_examples=int(os.environ.get("FUZZ", 40)),
    suppress_health_check=[HealthCheck.function_scoped_fixture],
)
ODD = [*'\0\t\n\r ,;."[]{}/\\-é\u2028²', "", "nan", "1e999", "9" * 5000, "[" * 5000, "\\ud800"]
ODD += ["null", "true", "[]", "{}", "..", "a" * 300]
EDITS = st.lists(
    st.tuples(st.integers(0, 999), st.integers(0, 12), st.sampled_from(ODD)), max_size=3
)
VALUES = st.sampled_from(
    [None, True, -1, 0, 0.5, 10**30, float("nan"), "", "\0", "\ud800", [], [[]], {}]
)


def job():
    return Job(source=Path().resolve(), output=Path("out").resolve())


def manifest(path):
    """What is read must also be fit to store, and to name a file."""
    for clip in read_manifest(path):
        assert parse_clip(json.loads(json.dumps(clip_row(clip, Path("/")), allow_nan=False)), "/")
        (clip.id + clip.audio + (clip.text or "")).encode()


def timed(words):
    assert all(0 <= start <= end < 1e6 for start, end, _ in words)


TURN = {"role": "agent", "words": [[1, 2, "a"]], "end_s": 2, "audio": "b.wav"}
CLIP = {"id": "a", "audio": "a.wav", "seconds": 3, "text": "a", "gain": 1, "snr_db": 0}
CHAT = {"messages": [{"role": r, "content": "hi"} for r in ("user", "assistant")], "split": "test"}
TABLE = "/root\nid\tv/a.mp4\tw/a.wav\t75\t48000\n"
PARSERS = {
    "m.jsonl": (json.dumps(CLIP | {"words": [[0, 1, "a"]], "turns": [TURN]}), manifest),
    "chat.jsonl": (json.dumps(CHAT), read_conversations),
    "call.csv": (
        "role,start,end,text\nuser,0.5,1.0,hi\nagent,1.5,2,yes\n",
        lambda p: pair_turns(read_segments(p, 9)),
    ),
    "train.tsv": (TABLE, lambda _: avhubert.tasks(job())),
    "words.tsv": ("id,start,end,word\na,0.1,0.2,b\n", avhubert._word_times),
    "labels/a.csv": ("lrs3,v/test/a/1.mp4,75,1 2\n", lambda _: auto_avsr.tasks(job())),
    "a.align": ("0 23750 sil\n23750 29500 bin\n", lambda p: timed(grid._words(p))),
    "a.txt": (
        "Text: A B\nWORD START END\nA 0.1 0.2 1\n",
        lambda p: timed(lrs3.read_transcript(p)[1]),
    ),
    "segments.csv": (
        '# a\nabcdefghijk, 0, 9, "/m/a,/m/b"\n',
        lambda p: list(audioset._read_list(p)),
    ),
    "ontology.json": (
        '[{"id": "/m/09x0r", "child_ids": []}]',
        lambda _: audioset._speech_labels(job()),
    ),
    "output.json": (
        '{"chunks": [{"text": "a", "timestamp": [1, 3]}]}',
        lambda p: score_sample(p.parent, "paper"),
    ),
    "verdict": ('{"score": 4, "reason": "a"}', lambda p: parse_verdict(p.read_text())),
}


def parse(name, text):
    Path("pause.json").touch()
    Path(name).parent.mkdir(exist_ok=True)
    Path(name).write_text(text)
    PARSERS[name][1](Path(name))


@pytest.mark.parametrize(
    ("name", "old", "new"),
    [
        ("labels/a.csv", "lrs3", "a" * 300),
        ("a.txt", "0.1", "-0.1"),
        ("a.align", "29500", "9" * 5000),
        ("train.tsv", "a.mp4", "\0.mp4"),
        *[(name, "[", "[" * 5000) for name in ("ontology.json", "output.json", "m.jsonl")],
        *[("verdict", "4", odd) for odd in ("[" * 5000, "9" * 5000)],
        ("output.json", "3", "9" * 400),
    ],
    ids=lambda value: value[:12],
)
def test_what_once_got_through(name, old, new):
    with contextlib.suppress(InputError):
        parse(name, PARSERS[name][0].replace(old, new, 1))


def changed(value, data):
    """`value` with one of its parts, at any depth, replaced."""
    if not (isinstance(value, dict | list) and value) or not data.draw(st.integers(0, 5)):
        return data.draw(VALUES)
    copy = value.copy()
    key = data.draw(st.sampled_from(list(copy) if isinstance(copy, dict) else range(len(copy))))
    copy[key] = changed(copy[key], data)
    return copy


@pytest.mark.parametrize("name", PARSERS)
@FUZZ
@given(edits=EDITS)
def test_damaged_text(name, edits):
    text = PARSERS[name][0]
    for place, removed, inserted in edits:
        start = place * len(text) // 1000
        text = text[:start] + inserted + text[start + removed :]
    with contextlib.suppress(InputError) if edits else contextlib.nullcontext():
        parse(name, text)


@pytest.mark.parametrize("name", [name for name in PARSERS if ".json" in name])
@FUZZ
@given(data=st.data())
def test_other_json_values(name, data):
    with contextlib.suppress(InputError):
        parse(name, json.dumps(changed(json.loads(PARSERS[name][0]), data)))


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    folder, audio = tmp_path_factory.mktemp("good"), np.sin(np.arange(9600, dtype=np.float32) / 9)
    checkpoint.save(network(RESTORING), folder / "model")
    for name in ("a.mp4", "a.mkv"):
        write_recording(
            folder / name, [np.full((96, 96), 99, np.uint8)] * 5, audio, ("libx264", "aac")
        )
    for name in ("a.wav", "a.flac", "a.ogg"):
        soundfile.write(folder / name, audio[:800], 16000)
    torch.save({"model": {"encoder.layer_norm.weight": torch.ones(4)}, "cfg": {}}, folder / "a.pt")
    return folder


@FUZZ
@given(data=st.data())
def test_a_checkpoints_description(saved, data):
    with safe_open(saved / "model", "pt") as file:
        description = changed(json.loads(file.metadata()["avste"]), data)
    save_file(load_file(saved / "model"), "model", {"avste": json.dumps(description)})
    with contextlib.suppress(InputError):
        assert checkpoint.load("model").lookahead_ms > 0


@pytest.mark.parametrize("name", ["a.mp4", "a.mkv", "a.wav", "a.flac", "a.ogg", "a.pt"])
@FUZZ
@given(edits=st.lists(st.tuples(st.integers(0, 9999), st.integers(0, 255)), min_size=1, max_size=4))
def test_damaged_bytes(saved, name, edits):
    data = bytearray((saved / name).read_bytes())
    for place, byte in edits:
        data[int((place / 10000) ** 2 * len(data))] = byte  # mostly in the header
    Path(name).write_bytes(data)
    with contextlib.suppress(InputError):
        checkpoint.read(name) if name == "a.pt" else read_audio(name)
    with contextlib.suppress(InputError):
        assert len(read_mouths(name, frames=50).frames)
