"""Each layout on a miniature copy. Videos are 96x96, so that only GRID's needs the face tools."""

import io
import json
import shutil
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import soundfile
from helpers import avste, refusal, write_video
from hypothesis import given
from hypothesis import strategies as st

from avste.data.layouts import audioset, avhubert, lrs3, seamless
from avste.data.layouts.turns import cut_at_pauses, with_margins
from avste.data.manifest import read_manifest
from avste.media.audio import read_audio
from avste.media.video import read_mouths

NOISE = np.random.default_rng(0).normal(0, 0.1, 48000 * 22).astype(np.float32)


def put(path, content):
    path = Path(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    if isinstance(content, Path):
        shutil.copy(content, path)
    elif isinstance(content, np.ndarray):
        soundfile.write(path, content, 16000)
    else:
        path.write_bytes(content.encode() if isinstance(content, str) else content)
    return path


def recording(path, seconds, fps=25, with_audio=True):
    """A video whose brightness tells the time."""
    frames = [np.full((96, 96), 20 + round(10 * n / fps), np.uint8) for n in range(seconds * fps)]
    return write_video(
        Path(path), frames, audio=NOISE[None, : 16000 * seconds] if with_audio else None, fps=fps
    )


def start_s(clip):
    return (read_mouths(clip.video).frames[0].mean() - 20) / 10


def prepare(layout, *options, source="in", output="out"):
    avste("prepare", layout, source, output, "--workers=1", *options)
    return {p.stem: {c.id: c for c in read_manifest(p)} for p in Path(output).glob("*.jsonl")}


@pytest.mark.parametrize("same_ids", [False, True])
def test_avhubert_with_stale_paths_and_bad_clips(clip, same_ids, capsys):
    rows = ["/"]
    for name in ("talk a/00001", "talk b/00001", "talk b/00002", "talk b/00003"):
        put(f"in/video/test/{name}.mp4", clip["video"] if name[-1] != "2" else b"")
        put(f"in/audio/test/{name}.wav", clip["wav"] if name[-1] != "3" else np.zeros(38400))
        id = "lrs3/en-en" if same_ids else f"test/{name}"
        rows.append(
            f"{id}\t/gone/lrs3/video/test/{name}.mp4\t/gone/lrs3/audio/test/{name}.wav\t60\t38400"
        )
    put("in/433h_data/test.tsv", "\ufeff" + "\r\n".join(rows) + "\r\n\r\n")
    put("in/433h_data/test.wrd", 'a "b\r\nc\r\nd\r\ne\r\n\r\n')
    clips = prepare("avhubert")["test"]
    assert {id: (c.speaker, c.text) for id, c in clips.items()} == {
        "test/talk a/00001": ("talk a", 'a "b'),
        "test/talk b/00001": ("talk b", "c"),
    }
    said = capsys.readouterr().out
    assert all(part in said for part in ("Kept 2", "unreadable file: 1", "silent: 1"))


def test_avhubert_transcripts_that_do_not_line_up_are_refused():
    put("in/test.tsv", "/\na\ta.mp4\ta.wav\t1\t1\nb\tb.mp4\tb.wav\t1\t1\n")
    put("in/test.wrd", "only one\n")
    assert "1 lines for 2 clips" in refusal("prepare", "avhubert", "in", "out")


@pytest.mark.parametrize("row", ["{}\t{}\t{}\t{}\n", "{};{};{};{};\r\n", '"{}","{}","{}","{}"\n\n'])
def test_word_times_as_a_spreadsheet_saves_them(row):
    lines = [("Word", "END", "start", "id"), ("bin", "1.2", "9e-1", "s1/a")]
    path = put("words.tsv", "Word times\n" + "".join(row.format(*line) for line in lines))
    assert avhubert._word_times(path) == {"s1/a": [(0.9, 1.2, "bin")]}


def test_real_lists_and_transcripts(shared):
    formats = shared / "data/formats"
    assert avhubert._read_list(formats / "avhubert/test.tsv")[1][0][3:] == ["29", "19456"]
    assert lrs3.read_transcript(formats / "lrs/lrs2_00006.txt") == ("thanks for watching", [])
    rows = dict(audioset._read_list(formats / "audioset/balanced_train_segments.csv"))
    assert (len(rows), rows["--PJHxphWEs"]) == (22160, ["/m/09x0r", "/t/dd00088"])
    speech = audioset._speech_labels(audioset.Job(source=formats / "audioset", output=Path("out")))
    assert "/m/01h8n0" in speech  # Conversation
    assert "/m/04rlf" not in speech  # Music


def test_a_folder_of_audio_in_shards_and_after_an_interruption(capsys):
    for number in range(4):
        put(f"in/train/19-198-000{number}.flac", NOISE[number : 8000 + number])
    put("in/train/19-198.trans.txt", "19-198-0001 HELLO THERE\n")
    put("in/train/._19-198-0000.flac", b"left by macOS")
    Path("in/test").mkdir()
    soundfile.write("in/test/rain.WAV", np.stack([NOISE[:44100]] * 2, axis=1), 44100)
    assert prepare("audio", "--shard=1/2") == {}
    assert "2 tasks are left" in capsys.readouterr().out
    converted = Path("out/audio/test/rain.flac").stat().st_mtime_ns
    with open("out/.journal/0-of-2.jsonl", "a") as journal:
        journal.write('\n{"key": "cut sho')

    avste("prepare", "audio", "in", "out", "--workers=2")
    found = prepare("audio", "--shard=2/2")
    assert Path("out/audio/test/rain.flac").stat().st_mtime_ns == converted
    assert (len(found["train"]), found["test"]["test/rain"].seconds) == (4, 1)
    second = found["train"]["train/19-198-0001"]
    assert (second.speaker, second.text) == ("19", "HELLO THERE")


def test_nothing_left_fails_with_the_first_cause():
    put("in/a.wav", b"")
    assert "no clip is left; skipped unreadable file: 1" in refusal("prepare", "audio", "in", "out")
    put("in/a.wav", NOISE[:999])
    assert list(prepare("audio")["all"]) == ["a"]


def test_manifests_of_another_job_are_not_replaced():
    put("in/a.wav", NOISE[:999])
    mine = put("out/all.jsonl", "written by hand")
    assert "already holds manifests" in refusal("prepare", "audio", "in", "out")
    assert mine.read_text() == "written by hand"


def test_own_videos_get_splits_speakers_and_text():
    for name in ("ann/1.mkv", "ann/2.mp4", "bob/1.mkv"):
        recording(f"in/{name}", 1, fps=30)
    recording("in/bob/mute.mp4", 1, with_audio=False)
    put("in/bob/mute.wav", NOISE[:16000])
    put("in/bob/1.txt", "good\nmorning\n")
    found = prepare("videos")
    assert {name: len(clips) for name, clips in found.items()} == {
        "train": 2,
        "valid": 1,
        "test": 1,
    }
    clips = found["train"] | found["valid"] | found["test"]
    assert (clips["bob/1"].speaker, clips["bob/1"].text) == ("bob", "good morning")
    assert len(read_mouths(clips["bob/mute"].video).frames) == 25


def test_raw_grid(shared):
    for suffix, folder in ((".mpg", "s1.mpg_vcd/s1"), (".align", "alignments/s1")):
        put(f"in/{folder}/bbbm1s{suffix}", shared / f"data/raw/grid/s1/bbbm1s{suffix}")
    for split, ids in {"train": "s1/absent", "valid": "", "test": "s1/bbbm1s\n"}.items():
        put(f"lists/{split}.txt", ids)
    clip = prepare("grid", "--splits=lists")["test"]["s1/bbbm1s"]
    assert (clip.text, clip.words[0], clip.frames) == (
        "bin blue by m one soon",
        (0.58, 0.78, "bin"),
        75,
    )


def test_lrs3_cuts_long_pretrain_clips_and_holds_out_validation():
    recording("in/pretrain/talk/00001.mp4", 18)
    words = "WORD START END ASDSCORE\nONE 0.1 4.0 5\nTWO 4.1 8.0 5\nTHREE 10.0 17.5 5\n"
    frames = "FRAME\tX\tY\tW\tH\n000001\t0.1\t0.1\t0.2\t0.2\n"
    put(
        "in/pretrain/talk/00001.txt", f"Text:  ONE TWO THREE\nConf:  4\nRef: x\n\n{frames}\n{words}"
    )
    for id in ("trainval/a/00001", "trainval/b/00001", "test/c/00001"):
        recording(f"in/{id}.mp4", 1)
        put(f"in/{id}.txt", "Text:  FIFTY {LG} DON'T\nConf:  5\n")
    put("in/test/c/00002.mp4", b"")
    put("in/test/c/00002.txt", b"")
    found = prepare("lrs3", f"--valid-ids={put('valid.id', 'b/00001')}")
    assert (list(found["valid"]), list(found["test"])) == (["trainval/b/00001"], ["test/c/00001"])
    first, second = (found["train"][f"pretrain/talk/00001_{n}"] for n in (0, 1))
    assert (first.text, first.seconds, second.words) == ("one two", 8.4, [(0.4, 7.9, "three")])
    assert start_s(second) == pytest.approx(9.6, abs=0.2)
    np.testing.assert_allclose(read_audio(second.audio)[:999], NOISE[153_600:154_599], atol=1e-4)
    assert len(prepare("lrs3", output="drawn")["valid"]) == 1


def test_lrs3_as_a_test_split_alone_or_as_text_alone():
    recording("in/test/c/00001.mp4", 1)
    put("in/test/c/00001.txt", "Text:  HI\n")
    assert list(prepare("lrs3")) == ["test"]
    put("in/trainval/a/00001.txt", "Text:  HI\n")
    assert "trainval holds transcripts but no .mp4" in refusal("prepare", "lrs3", "in", "other")


def test_auto_avsr(clip):
    ids = {
        "train": ["pretrain/a/00001_00", "trainval/b/00001", "trainval/c/00001"],
        "test": ["test/d/00001"],
    }
    for split, names in ids.items():
        rows = [f"lrs3,lrs3_video_seg16s/{id}.mp4,60,12 34\n" for id in names]
        put(f"in/labels/lrs3_{split}_transcript_lengths_seg16s.csv", "".join(rows))
        put(f"in/labels/lrs3_{split}_transcript_lengths_seg16s.2.0.csv", rows[0])
        for id in names:
            put(f"in/lrs3/lrs3_video_seg16s/{id}.mp4", clip["video"])
            put(f"in/lrs3/lrs3_video_seg16s/{id}.wav", clip["audio"][:-300])
            put(f"in/lrs3/lrs3_text_seg16s/{id}.txt", "SO WE MET")
    # Other corpora under the same root, in lists of their own and in a shared one.
    put("in/labels/lrs2_test_transcript_lengths_seg12s.csv", "lrs2,v/main/e/00001.mp4,60,1\n")
    put("in/labels/lrs3vox2_train.csv", "vox2,v/id1/f/00001.mp4,60,1\n")
    for stem in ("lrs2/v/main/e/00001", "vox2/v/id1/f/00001"):
        put(f"in/{stem}.mp4", clip["video"])
        put(f"in/{stem}.wav", clip["audio"])
    found = prepare("auto_avsr")
    assert {name: len(clips) for name, clips in found.items()} == {
        "train": 2,
        "valid": 1,
        "test": 1,
    }
    assert found["test"]["test/d/00001"].text == "so we met"
    for path in Path("in/labels").glob("lrs3_*"):
        path.unlink()
    assert "lists lrs2, vox2" in refusal("prepare", "auto_avsr", "in", "other")


def test_lrs3_parquet(clip):
    audio = np.round(clip["audio"][:6400] * 32768).astype(np.int16)
    schema = {"idx": pa.int64(), "audio": pa.list_(pa.int16()), "label": pa.string()}
    schema["video"] = pa.list_(pa.list_(pa.list_(pa.uint8())))
    row = {"idx": 7, "audio": audio.tolist(), "video": clip["mouth"][:10].tolist(), "label": "hi"}
    rows = [row | {"idx": 6, "video": [[[1]]]}, row]
    pq.write_table(pa.Table.from_pylist(rows, pa.schema(schema)), put("in/train-0.parquet", b""))
    (found,) = prepare("lrs3_parquet")["test"].values()
    assert (found.id, found.text) == ("test/7", "hi")
    assert np.array_equal(read_audio(found.audio), clip["audio"][:6400])
    assert np.abs(read_mouths(found.video).frames.astype(int) - clip["mouth"][:10]).mean() < 2


@pytest.fixture
def ontology():
    nodes = {"/m/09x0r": ["/m/child"], "/m/child": [], "/m/rain": []}
    put("in/ontology.json", json.dumps([{"id": k, "child_ids": v} for k, v in nodes.items()]))


def test_audioset_files_under_every_naming(ontology, capsys):
    names = {
        "-a_b-c_1234": "-a_b-c_1234.flac",
        "panns000001": "Ypanns000001.wav",
        "Ystarts0001": "Ystarts0001.wav",
        "Ystarts0002": "YYstarts0002.wav",
        "timed000001": "Rain/timed000001_390.0-400.0.wav",
        "timed000002": "timed000002_30000_40000.wav",
        "twice000001": "twice000001.wav",
    }
    for name in [*names.values(), "Water/timed000001_390.0-400.0.wav", "speech00001.wav"]:
        put(f"in/audio/{name}", NOISE[:4000])
    rows = [f'{id}, 0.000, 10.000, "/m/rain"' for id in [*names, "gone0000001"]]
    rows.append('speech00001, 0.000, 10.000, "/m/rain,/m/child"')
    put(
        "in/balanced_train_segments.csv", "# a\n# b\n# YTID, start, end, labels\n" + "\n".join(rows)
    )
    put("in/eval_segments.csv", 'twice000001, 0.000, 10.000, "/m/rain"\n')
    assert {name: set(clips) for name, clips in prepare("audioset").items()} == {
        "noise_train": names.keys() - {"twice000001"},
        "noise_test": {"twice000001"},
        "speech_train": {"speech00001"},
    }
    assert "missing file: 1 (first: gone0000001)" in capsys.readouterr().out


def test_audioset_parquet(ontology):
    flac = io.BytesIO()
    soundfile.write(flac, np.stack([NOISE[:24000]] * 2, axis=1), 48000, format="FLAC")

    def row(id, label, data=flac.getvalue()):  # noqa: B008
        return {"video_id": id, "audio": {"bytes": data, "path": id}, "labels": [label]}

    shards = {
        "bal_train": [
            row("a", "/m/rain"),
            row("b", "/m/09x0r"),
            row("empty", "/m/rain", b""),
            row("c", "/m/rain"),
        ],
        "eval": [row("c", "/m/rain")],
    }
    for name, rows in shards.items():
        pq.write_table(pa.Table.from_pylist(rows), put(f"in/data/{name}/00.parquet", b""))
    found = prepare("audioset")
    assert {name: list(clips) for name, clips in found.items()} == {
        "noise_train": ["a"],
        "speech_train": ["b"],
        "noise_test": ["c"],
    }
    assert found["noise_test"]["c"].seconds == 0.5


def test_seamless_turns(capsys):
    def participant(archive, name, notes):
        stem = f"in/improvised/test/0000/{archive}/V00_S0809_I00000582_{name}"
        recording(f"{stem}.mp4", 12, fps=30, with_audio=False)
        soundfile.write(f"{stem}.wav", NOISE[: 48000 * 12], 48000)
        put(f"{stem}.json", json.dumps(notes))

    words = [{"word": "so", "start": 5.0, "end": 6.5}, {"word": "then", "start": 6.6, "end": 9.0}]
    segments = [
        {"start": 0.5, "end": 1.0, "text": "hm", "words": [{"word": "hm"}]},
        {"words": words},
    ]
    participant("0001", "P0947", {"metadata:vad": [], "metadata:transcript": segments})
    participant("0002", "P0948", {"metadata:vad": [{"start": 1, "end": 5}]})
    participant("0003", "P0949", {"metadata:vad": []})
    spoken, untranscribed = prepare("seamless")["test"].values()
    assert (spoken.speaker, spoken.text, spoken.seconds) == ("P0947", "so then", 4.4)
    assert start_s(spoken) == pytest.approx(4.8, abs=0.2)
    assert (untranscribed.speaker, untranscribed.text) == ("P0948", None)
    said = capsys.readouterr().out
    assert "no speech: 1" in said
    assert "outside 3 to 10 s: 1" in said


def test_seamless_words_are_trimmed_to_the_voice_activity():
    timed = [("Yeah.", 0.5, 4.5), ("um", 4.6, 5.7), ("so", 6.0, 6.4), ("well", 6.5, 11.0)]
    words = [{"word": word, "start": start, "end": end} for word, start, end in timed]
    voiced = [{"start": 0.6, "end": 0.9}, {"start": 6.0, "end": 6.6}, {"start": 10.5, "end": 11.2}]
    put("a.json", json.dumps({"metadata:vad": voiced, "metadata:transcript": [{"words": words}]}))
    expected = [(0.6, 0.9, "Yeah."), (6.0, 6.4, "so"), (10.5, 11.0, "well")]
    assert seamless._speech(Path("a.json"), seamless.MAX_WORD_S) == expected


@given(st.lists(st.tuples(st.integers(0, 8), st.integers(1, 9)), max_size=200))
def test_cutting_keeps_every_word_once_within_the_limit(steps):
    ends = np.cumsum([gap + length for gap, length in steps]) / 10
    words = [
        (end - length / 10, end, str(n))
        for n, (end, (_, length)) in enumerate(zip(ends, steps, strict=True))
    ]
    runs = cut_at_pauses(words, pause_s=0.75, max_s=5)
    assert [word for run in runs for word in run] == words
    assert all(run[-1][1] - run[0][0] <= 5 for run in runs)
    edges = [edge for span in with_margins(runs, 0.4) for edge in span]
    assert np.all(np.diff(edges) > -1e-9)
