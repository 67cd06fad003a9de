"""Files as people have them give the clean file's result, or one line that names the cause."""

import json
from fractions import Fraction
from pathlib import Path

import cv2
import numpy as np
import pytest
import soundfile
from helpers import ROOT, avste, refusal, write_recording, write_video

import avste as package
from avste.errors import UnusableClip
from avste.media.audio import read_audio
from avste.media.mouths import find_mouths
from avste.media.resample import resample
from avste.media.video import Mouths, read_frames, read_mouths

SHIPPED = ROOT / "checkpoints/grid.safetensors"
H264 = ("libx264", "aac")


def enhance(path, *options):
    avste("enhance", path, "--checkpoint", SHIPPED, "--output", "a.json", "--overwrite", *options)
    return np.array(json.loads(Path("a.json").read_text())["codes"])


def refused(path, *options):
    message = refusal("enhance", path, "--checkpoint", SHIPPED, "--output", "a.json", *options)
    assert not list(Path().glob("*a.json")) + list(Path().glob(".partial*"))
    return message


def clap(rate=48000):
    """Two seconds in which a flash and a click come at the same moment, after one."""
    audio = np.zeros(2 * rate, np.float32)
    audio[rate : rate + 200] = 0.8
    return audio


@pytest.mark.parametrize(
    ("name", "codecs", "fps", "pixels"),
    [
        ("a.mp4", H264, 30, "yuv420p"),
        ("a b é.MOV", H264, Fraction(30000, 1001), "yuv420p"),
        ("a.mp4", H264, 60, "yuv420p10le"),
        ("a.mov", ("libx265", "aac"), 24, "yuv420p10le"),
        ("a.mkv", ("libx264", "libopus"), 25, "yuv420p"),
        ("a.webm", ("libvpx-vp9", "libopus"), 30, "yuv420p"),
        ("a.mpg", ("mpeg1video", "mp2"), 25, "yuv420p"),
    ],
)
def test_each_container_keeps_grey_levels_and_sound_in_step(name, codecs, fps, pixels):
    frames = [
        np.full((96, 96), 200 if n / fps >= 0.99 else 60, np.uint8) for n in range(int(2 * fps))
    ]
    write_recording(name, frames, clap(), codecs, fps, pixels)
    mouths, audio = read_mouths(name, own_audio=True), read_audio(name)
    levels = mouths.frames.mean(axis=(1, 2))
    assert (levels[10], levels[40]) == pytest.approx((60, 200), abs=2)
    assert (levels > 130).argmax() / 25 == pytest.approx((audio > 0.3).argmax() / 16000, abs=0.03)
    assert enhance(name).shape[1] in (25, 26)


@pytest.mark.parametrize("rotation", [90, 180, -90])
def test_a_phones_rotation_tag_gives_the_upright_picture(rotation):
    upright = np.zeros((160, 96), np.uint8)
    upright[:40, :32] = 220
    stored = np.ascontiguousarray(np.rot90(upright, -rotation // 90))
    write_recording("a.mov", [stored] * 50, clap(), H264, rotation=rotation)
    assert np.abs(next(read_frames("a.mov")).astype(int) - upright).mean() < 2


def test_a_face_in_4k_or_in_96_pixels_gives_the_same_mouth(shared):
    face = next(read_frames(shared / "data/raw/grid/s1/bbbm1s.mpg"))
    reference = read_mouths(shared / "data/grid/video/s1/bbbm1s.mp4").frames[0]
    large = np.pad(cv2.resize(face, (2700, 2160)), ((0, 0), (570, 570)))
    small = cv2.resize(face[60:280, 50:270], (96, 96), interpolation=cv2.INTER_AREA)
    for picture in (large, small):
        path = write_recording(Path("a.mp4"), [picture] * 2, clap()[:3840], H264)
        crop = Mouths.collect(find_mouths(path)).frames[0]
        assert cv2.matchTemplate(reference, crop[8:88, 8:88], cv2.TM_CCOEFF_NORMED).max() > 0.85


def test_a_mouth_of_another_size_or_a_face_in_a_manifest_is_named(clip, own, trained):
    larger = [cv2.resize(frame, (128, 128)) for frame in clip["mouth"]]
    write_video(Path("a.mkv"), larger, audio=clip["audio"][None])
    assert "a ready mouth crop must be 96x96" in refused("a.mkv")
    Path("m.jsonl").write_text(json.dumps({"audio": str(clip["wav"]), "video": "a.mkv"}))
    command = ["eval", "tokens", *own, f"checkpoint={trained}", "conditions.sources=[]"]
    assert "not a 96x96 mouth crop" in refusal(*command, "data.test=m.jsonl")


def test_m4a_gives_the_same_audio(clip):
    write_recording("a.m4a", [], resample(clip["audio"], 16000, 48000), H264)
    audio = read_audio("a.m4a")[: len(clip["audio"])]
    assert np.corrcoef(audio, clip["audio"])[0, 1] > 0.98


@pytest.mark.parametrize(("samples", "tokens"), [(1, 1), (1000, 1), (16000, 13)])
def test_silence_and_less_than_a_token(samples, tokens):
    soundfile.write("a.wav", np.zeros(samples), 16000)
    assert enhance("a.wav").shape == (8, tokens)


@pytest.mark.parametrize("frames", [20, 60])
def test_the_audio_sets_the_length_whether_its_video_is_shorter_or_longer(clip, frames):
    soundfile.write("a.wav", clip["audio"][:25600], 16000)
    write_video(Path("a.mkv"), list(clip["mouth"][:frames]))
    mouths = read_mouths("a.mkv").fit(40)
    expected = package.load(SHIPPED).enhance(read_audio("a.wav"), 16000, *mouths)
    assert enhance("a.mkv", "--audio", "a.wav").tolist() == expected.tolist()


@pytest.mark.parametrize("name", ["a.wav", "a.aiff", "a.flac", "a.ogg", "a.mp3"])
def test_audio_that_was_cut_short(clip, name):
    soundfile.write(name, np.tile(clip["audio"], 4), 16000)
    Path(name).write_bytes(Path(name).read_bytes()[: Path(name).stat().st_size * 2 // 3])
    with pytest.raises(UnusableClip, match=r"cut short|unreadable file"):
        read_audio(name)


def test_a_wav_that_went_through_a_pipe_is_whole(clip):
    data = bytearray(clip["wav"].read_bytes())
    data[4:8] = data[40:44] = b"\xff" * 4
    Path("a.wav").write_bytes(data)
    assert np.array_equal(read_audio("a.wav"), clip["audio"])


@pytest.mark.parametrize(
    ("name", "options"), [("a.mp4", {}), ("a.mp4", {"movflags": "faststart"}), ("a.mkv", {})]
)
def test_video_that_was_cut_short(clip, name, options):
    write_recording(name, [*clip["mouth"]] * 3, np.tile(clip["audio"], 9), H264, options=options)
    Path(name).write_bytes(Path(name).read_bytes()[: Path(name).stat().st_size * 2 // 3])
    assert any(cause in refused(name) for cause in ("cut short", "unreadable file"))


def test_a_checkpoint_that_is_cut_short_or_is_something_else(clip):
    Path("half.safetensors").write_bytes(SHIPPED.read_bytes()[:1_000_000])
    for checkpoint in ("half.safetensors", clip["wav"]):
        assert "not an avste checkpoint" in refused(clip["wav"], "--checkpoint", checkpoint)
    assert "no checkpoint at" in refused(clip["wav"], "--checkpoint", ".")


def test_an_output_that_cannot_be_written(clip, own, trained, corpus):
    Path("notes").write_text("mine")
    assert "cannot write notes/a.json" in refused(clip["wav"], "--output", "notes/a.json")
    for command in (
        ["prepare", "audio", corpus / "raw/noise", "notes/out"],
        ["mix", *own, "output=notes/out"],
        ["eval", "tokens", *own, f"checkpoint={trained}", "output=notes/out"],
        ["demo", "--output", "notes"],
    ):
        assert "notes is a file, not a folder" in refusal(*command)
    assert Path("notes").read_text() == "mine"
