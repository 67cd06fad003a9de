"""Running `prepare` or `mix` again gives what a fresh run would, or is refused."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import cv2
import numpy as np
import psutil
import pytest
import soundfile
from helpers import avste, refusal
from saving import save, sweep

from avste.data import fingerprints
from avste.data.manifest import Clip, read_manifest, write_manifest
from avste.data.prepare import prepare as run_tasks
from avste.data.tasks import Kept, Task
from avste.errors import InputError
from avste.media.audio import read_audio
from avste.media.video import read_mouths


def video(name, level=100, missing=0):
    """A mouth video of 0.4 s in one grey `level`, whose first frames may be black."""
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    frames = [np.full((96, 96), level * (n >= missing), np.uint8) for n in range(10)]
    return save(name, "mov", sweep(0.4), frames)


def sound(name, gain=1.0, rate=8000):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    soundfile.write(name, gain * sweep(0.4, rate), rate)


def prepare(layout="videos", *options, source="in", output="out"):
    """Each clip's id, with its manifest's name and the clip."""
    avste("prepare", layout, source, output, "--workers=1", *options)
    listed = [(p.stem, clip) for p in Path(output).glob("*.jsonl") for clip in read_manifest(p)]
    assert len({clip.id for _, clip in listed}) == len(listed)
    return {clip.id: (split, clip) for split, clip in listed}


def splits(prepared):
    return {id: split for id, (split, _) in prepared.items()}


def level(prepared, id):
    return pytest.approx(read_mouths(prepared[id][1].video).frames.mean(), abs=2)


def test_a_clip_that_moves_to_another_split_leaves_the_first():
    video("in/train/a.mp4"), video("in/test/b.mp4")
    prepare()
    Path("out/mine.jsonl").write_text('{"id": "mine", "audio": "a.wav", "seconds": 1}')
    Path("in/test/b.mp4").rename("in/train/b.mp4")
    assert splits(prepare()) == {"train/a": "train", "train/b": "train", "mine": "mine"}


def test_restored_files_and_deleted_media_are_rebuilt_and_nothing_else():
    video("in/a.mp4", 100), video("in/b.mp4")
    shutil.copy2("in/a.mp4", "backup")
    prepare()
    untouched = Path("out/video/b.mp4").stat().st_mtime_ns
    video("in/a.mp4", 200)
    assert level(prepare(), "a") == 200
    shutil.copy2("backup", "in/a.mp4")
    assert level(prepare(), "a") == 100
    assert Path("out/video/b.mp4").stat().st_mtime_ns == untouched
    shutil.rmtree("out/video")
    assert level(prepare(), "b") == 100


def test_a_change_that_keeps_a_files_size_and_date_is_noticed():
    sound("in/a.wav")
    before, loud = os.stat("in/a.wav"), read_audio(prepare("audio")["a"][1].audio).std()
    sound("in/a.wav", gain=0.5)
    os.utime("in/a.wav", ns=(before.st_atime_ns, before.st_mtime_ns))
    assert read_audio(prepare("audio")["a"][1].audio).std() == pytest.approx(loud / 2, rel=0.01)


def test_another_source_is_refused_but_one_that_has_moved_is_not():
    video("in/train/a.mp4"), video("in/test/b.mp4"), video("other/train/a.mp4", 200)
    first = prepare()
    assert "was prepared from" in refusal("prepare", "videos", "other", "out")
    Path("in").rename("moved")
    video("unrelated/train/c.mp4")
    assert "was prepared from" in refusal("prepare", "videos", "unrelated", "out")
    assert level(first, "train/a") == 100
    assert prepare(source="moved") == first


def test_speaker_folders_give_splits_that_share_no_speaker_as_the_corpus_grows(capsys):
    for number in range(8):
        video(f"in/speaker{number // 2}/{number}.mp4")
    first = splits(prepare())
    for number in range(6):
        video(f"in/speaker{number}/new.mp4")
    second = splits(prepare())
    assert set(first.values()) == {"train", "valid", "test"}
    assert first.items() <= second.items()
    assert len({(id.split("/")[0], split) for id, split in second.items()}) == 6
    assert "of their own" not in "".join(capsys.readouterr())


@pytest.mark.parametrize("folder", ["in/ann", "in"])
def test_without_enough_speakers_one_line_says_so(folder, capsys):
    for number in range(3):
        video(f"{folder}/{number}.mp4")
    assert set(splits(prepare()).values()) == {"train", "valid", "test"}
    assert "".join(capsys.readouterr()).count("do not have speakers of their own") == 1


def as_version_1(output, settings):
    """Rewrite a folder's journal as the first release wrote it, from the manifests there."""
    records = [
        {"key": f"old {row['id']}", "kept": [[path.stem, row]], "skipped": []}
        for path in Path(output).glob("*.jsonl")
        for row in map(json.loads, path.read_text().splitlines()[1:])
    ]
    shutil.rmtree(journal := Path(output, ".journal"))
    journal.mkdir()
    (journal / "0-of-1.jsonl").write_text("".join("\n" + json.dumps(row) for row in records))
    (journal / "settings.json").write_text(json.dumps({"version": 1} | settings))


def test_a_corpus_of_the_first_release_keeps_its_splits(capsys):
    for number in range(6):
        video(f"in/speaker{number % 3}/{number}.mp4")
    clips = sorted((clip for _, clip in prepare().values()), key=lambda clip: clip.id)
    by_clip = {"train": clips[::2] + clips[1:2], "valid": clips[3:4], "test": clips[5:]}
    for split, listed in by_clip.items():
        write_manifest(Path(f"out/{split}.jsonl"), listed)
    as_version_1("out", {"layout": "videos", "smoothing": "past", "landmarks": None})
    video("other/a.mp4"), video("in/speaker3/new.mp4")
    assert "another corpus" in refusal("prepare", "videos", "other", "out")
    earlier = {clip.id: split for split, listed in by_clip.items() for clip in listed}
    for _ in range(2):
        assert earlier.items() < splits(prepare()).items()
    assert "train has 2 of their" in capsys.readouterr().out


def test_lrs3_validates_on_talks_that_training_never_sees(capsys):
    for id in [f"{part}/talk{n}/00001" for part in ("pretrain", "trainval") for n in range(3)]:
        video(f"in/{id}.mp4").with_suffix(".txt").write_text("Text:  HI\n")
    talks = {(split, clip.speaker) for split, clip in prepare("lrs3").values()}
    assert ({split for split, _ in talks}, len(talks)) == ({"train", "valid"}, 3)
    assert "held out for validation" in capsys.readouterr().out


def test_of_two_files_with_one_name_the_skipped_one_writes_nothing(capsys):
    video("in/x.mov", 100), video("in/x.mp4", 200)
    assert level(prepare(), "x") == 100
    sound("sounds/x.flac"), sound("sounds/x.wav", gain=0.1)
    ((_, clip),) = prepare("audio", source="sounds", output="converted").values()
    assert read_audio(clip.audio).std() == pytest.approx(sweep(0.4).std(), rel=0.01)
    assert capsys.readouterr().out.count("another file has the same name: 1") == 2


def test_links_to_folders_give_each_file_once():
    sound("in/train/a.wav"), sound("elsewhere/b.wav")
    for name, target in {"all": ".", "more": ".", "up": "..", "alias": "train"}.items():
        Path("in", name).symlink_to(target)
    Path("in/test").symlink_to("../elsewhere")
    assert splits(prepare("audio")) == {"train/a": "train", "test/b": "test"}


def test_a_validation_folder_and_upper_case_suffixes():
    video("in/validation/X.MP4").with_suffix(".TXT").write_text("hello")
    ((split, clip),) = prepare().values()
    assert (split, clip.speaker, clip.text) == ("valid", None, "hello")


@pytest.mark.parametrize("source", ["data", "data/audio"])
def test_the_users_own_files_in_the_output_are_never_replaced(source):
    sound("data/audio/a.flac"), sound("data/a.wav", gain=0.5)
    original = Path("data/audio/a.flac").read_bytes()
    assert prepare("audio", source=source, output="data") == prepare(
        "audio", source=source, output="data"
    )
    assert Path("data/audio/a.flac").read_bytes() == original


def test_the_share_of_mouths_is_reported_and_shown(capsys):
    video("in/a.mp4", 100), video("in/b.mp4", 200, missing=4), video("in/c.mp4", missing=6)
    assert set(prepare()) == {"a", "b"}
    said = capsys.readouterr().out
    assert "too few frames with a mouth: 1 (first: c, 4 of 10)" in said
    assert "80.0% of their frames show a mouth" in said
    sheet = cv2.imread("out/contact_sheet.jpg", cv2.IMREAD_GRAYSCALE)
    assert sheet[[60, 60, 180], [40, 900, 40]] == pytest.approx([0, 200, 100], abs=3)
    assert set(prepare("videos", "--min-mouth-share=0.3")) == {"a", "b", "c"}


@pytest.mark.skipif(sys.platform != "linux", reason="other systems refuse such a name")
def test_a_file_name_that_is_not_utf8_costs_only_its_clip(capsys):
    sound("in/a.wav")
    shutil.copy("in/a.wav", os.fsdecode(b"in/caf\xe9.wav"))
    assert list(prepare("audio")) == ["a"]
    assert "file name is not UTF-8: 1" in capsys.readouterr().out


def test_an_unforeseen_failure_costs_only_its_clip_and_a_second_job_is_refused():
    def good():
        with pytest.raises(InputError, match="another process is working"):
            run_tasks([], Path("out"), {})
        yield Kept("all", Clip(id="a", audio="/a.wav", seconds=1))

    summary = run_tasks([Task("1", lambda: [1 / 0], "bad"), Task("2", good)], Path("out"), {})
    assert (summary.kept, summary.skipped) == ({"all": 1}, {"failed with ZeroDivisionError": 1})


def test_workers_end_when_their_parent_is_killed():
    Path("job.py").write_text(
        "import os, time\n"
        "from avste.data.tasks import Task, run_all\n"
        "def wait():\n"
        "    os.write(1, b'%d\\n' % os.getpid())\n"
        "    time.sleep(600)\n"
        "if __name__ == '__main__':\n"
        "    list(run_all([Task('a', wait), Task('b', wait)], workers=2))\n"
    )
    with subprocess.Popen([sys.executable, "job.py"], stdout=subprocess.PIPE) as parent:
        workers = [psutil.Process(int(parent.stdout.readline())) for _ in range(2)]
        parent.kill()
        try:
            # The workers share the parent's output, which closes once the last of them has ended.
            assert parent.communicate(timeout=60)[0] == b""
        except subprocess.TimeoutExpired:
            for worker in workers:
                worker.kill()
            raise


@pytest.fixture
def mix():
    """The command that mixes one clip with one noise."""
    for name in ("clips", "noise"):
        sound(f"{name}.wav", rate=16000)
        Path(f"{name}.jsonl").write_text(json.dumps({"audio": f"{name}.wav"}))
    inputs = ["data.test=clips.jsonl", "noise.sources.noise.test=noise.jsonl"]
    grid = ["conditions.sources=[noise]", "conditions.snr_db=[0]"]
    return ["mix", "data=own", *inputs, *grid, "output=sets"]


@pytest.mark.parametrize("max_read_bytes", [0, 2**20])
@pytest.mark.parametrize("changed", ["clips.wav", "noise.wav", "noise.jsonl"])
def test_mixing_again_from_changed_inputs_is_refused(mix, changed, max_read_bytes, monkeypatch):
    monkeypatch.setattr(fingerprints, "MAX_READ_BYTES", max_read_bytes)
    avste(*mix)
    avste(*mix)
    if changed.endswith(".wav"):
        sound(changed, gain=0.5, rate=16000)
    else:
        Path(changed).write_text(json.dumps({"id": "other", "audio": "clips.wav"}))
    assert f"{Path(changed).stem} has changed" in refusal(*mix)


def test_deleted_mixtures_are_made_again(mix):
    avste(*mix)
    path = Path(read_manifest("sets/test.jsonl")[-1].audio)
    mixture = path.read_bytes()
    path.unlink()
    avste(*mix)
    assert path.read_bytes() == mixture


def test_mixtures_of_the_first_release_are_kept_but_not_handed_back(mix, capsys):
    avste(*mix)
    settings = json.loads(Path("sets/.journal/settings.json").read_text())
    for added in ("version", "media", "inputs", "code", "accept_other_code"):
        del settings[added]
    del settings["noise"]["silent_rms"]
    as_version_1("sets", settings | {"clips": "a digest"})
    assert "finished by other code" in refusal(*mix)
    capsys.readouterr()
    avste(*mix, "accept_other_code=true")
    assert "Kept 2 clips" in capsys.readouterr().out
