"""A file is read as a player plays it, however it was saved and whatever it is called."""

import json
from fractions import Fraction
from pathlib import Path

import av
import cv2
import numpy as np
import pytest
import soundfile
from helpers import ROOT, avste
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from saving import HLG, LOSSLESS, PQ, hdr_frame, join, save, sweep

from avste.errors import UnusableClip
from avste.media.audio import audio_seconds, decode_audio, read_audio, read_whole
from avste.media.container import has_track
from avste.media.video import read_frames, read_mouths

REORDERED = {"qp": "4", "x264-params": "bframes=3:b-adapt=0:scenecut=0:keyint=12"}
SOUND = sweep(3)


def pictures(count):
    """Smooth pictures that no turn or mirror leaves as they are; brightness tells the frame."""
    rows, columns = np.mgrid[:112, :128]
    return [(20 + rows * 0.5 + columns * 0.25 + 3 * n % 140).astype(np.uint8) for n in range(count)]


def assert_shows(path, expected, **options):
    shown = np.array(list(read_frames(path, own_audio=True, **options)), int)
    assert shown.shape == np.shape(expected)
    assert np.abs(shown - expected).mean(axis=(1, 2)).max() < 1.5


def enhance(path):
    checkpoint = ROOT / "checkpoints/grid.safetensors"
    avste("enhance", path, "--checkpoint", checkpoint, "--output", "a.json", "--overwrite")
    return np.array(json.loads(Path("a.json").read_text())["codes"])


@settings(max_examples=60, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(data=st.data(), format=st.sampled_from(["matroska", "mov", "mp4", "avi"]))
def test_a_clip_saved_in_any_way_gives_the_same_frames_and_samples(data, format):
    def draw(*choices):
        return data.draw(st.sampled_from(choices))

    plain, sound, tagged = pictures(40), SOUND[:25600], format != "avi"
    turns, mirror = (draw(0, 1, 2, 3), draw(False, True)) if tagged else (0, False)
    aspect = draw(Fraction(1), Fraction(2), Fraction(9, 16), Fraction(4, 3))
    stored = [np.rot90(np.fliplr(image) if mirror else image, -turns) for image in plain]
    height, width = stored[0].shape
    width = 2 * round(width / aspect / 2)
    codecs = {"matroska": ["flac"], "mov": ["pcm_s24be"], "mp4": ["flac", "alac"], "avi": []}
    options = draw(LOSSLESS, REORDERED)
    path = save(
        "clip" + draw(".mp4", ".wav", ".MKV", " é.txt", ""),
        format,
        draw(sound, np.stack([sound, sound], 1), np.stack([sound, -sound], 1)),
        [cv2.resize(image, (width, height)) for image in stored],
        audio_codec=draw("pcm_s16le", "pcm_f32le", *codecs[format]),
        packet_samples=draw(160, 333, 4096),
        decoy=tagged and draw(False, True),
        video_options=options,
        aspect=Fraction(stored[0].shape[1], width),
        rotation=90 * turns,
        mirror=mirror,
        start_s=draw(0, 2, 3600) if format == "matroska" else 0,
        decoding_stamps=draw(False, True),
        piped=format == "matroska" and draw(False, True),
    )
    first = draw(1, 13, 31)
    assert_shows(path, plain)
    assert_shows(path, plain[first:], start_s=first / 25)
    assert np.array_equal(read_audio(path), sound)
    assert np.array_equal(read_audio(path, first / 25, 0.2), sound[first * 640 :][:3200])


@pytest.mark.parametrize(
    ("name", "format", "options"),
    [
        ("piped.flac", "flac", {"audio_codec": "flac", "piped": True}),
        ("piped.wav", "wav", {"piped": True}),
        ("voice.webm", "webm", {"audio_codec": "libopus", "piped": True}),
        ("voice.mp4", "mp4", {"audio_codec": "aac"}),
        ("voice.aif", "aiff", {"audio_codec": "pcm_s16be"}),
        ("voice.caf", "caf", {}),
        ("really_an_mp3.wav", "mp3", {"audio_codec": "libmp3lame"}),
    ],
)
def test_sound_alone_gives_all_of_its_tokens(name, format, options):
    path = save(name, format, SOUND, **options)
    assert np.corrcoef(read_audio(path)[:47000], SOUND[:47000])[0, 1] > 0.95
    assert enhance(path).shape == (8, 38)


def test_a_wav_whose_header_says_that_it_is_empty():
    soundfile.write("a.wav", SOUND, 16000)
    data = bytearray(Path("a.wav").read_bytes())
    data[4:8] = data[40:44] = bytes(4)
    Path("a.wav").write_bytes(data)
    assert np.array_equal(read_audio("a.wav"), SOUND)
    assert audio_seconds("a.wav") == 3


@pytest.mark.parametrize("loud_first", [True, False])
def test_an_mp3_of_variable_rate_without_a_header_is_whole(loud_first):
    noise = np.random.default_rng(0).normal(0, 0.2, 16000).astype(np.float32)
    audio = np.concatenate([noise, np.zeros(9 * 16000, np.float32)][:: 1 if loud_first else -1])
    variable = {"flags": "+qscale", "global_quality": "236"}
    path = save("a.mp3", "mp3", audio, audio_codec="libmp3lame", audio_options=variable, piped=True)
    with av.open(str(path)) as container:
        assert abs(container.duration / 1e6 - 10) > 1  # FFmpeg's own guess
    assert audio_seconds(path) == pytest.approx(10, abs=0.12)
    assert len(read_whole(path, limit_s=11)) / 16000 == audio_seconds(path)
    with pytest.raises(UnusableClip, match="longer than"):
        read_whole(path, limit_s=9)


@pytest.mark.parametrize(
    ("format", "codec", "second_rate", "second_channels"),
    [
        ("mp3", "libmp3lame", 16000, 1),
        ("ogg", "libopus", 16000, 1),
        ("ogg", "libvorbis", 16000, 1),
        ("adts", "aac", 16000, 2),
        ("adts", "aac", 44100, 1),
        ("mp3", "libmp3lame", 44100, 2),
        ("mpegts", "mp2", 48000, 2),
    ],
)
def test_joined_files_are_whole_even_if_their_format_changes(
    format, codec, second_rate, second_channels
):
    second = 0.5 * np.stack([sweep(3, second_rate)] * second_channels, 1).squeeze()
    for name, audio, rate in (("1", SOUND, 16000), ("2", second, second_rate)):
        if codec == "libvorbis":
            soundfile.write(name, audio, rate, format="OGG")
        else:
            save(name, format, audio, audio_codec=codec, rate=rate)
    Path("in").mkdir()
    path = join("in/joined.mp3", "1", "2")
    audio = read_audio(path)
    assert len(audio) / 16000 == pytest.approx(6, abs=0.25)
    levels = [audio[start : start + 32000].std() for start in (8000, 56000)]
    assert levels == pytest.approx([SOUND.std(), SOUND.std() / 2], rel=0.1)
    # A stretch lies where it does in the whole, within the tolerance for time stamps.
    match = np.correlate(audio[64000:96000], read_audio(path, 4.5, 1)).argmax()
    assert match == pytest.approx(8000, abs=480)
    avste("prepare", "audio", "in", "out")
    assert (
        json.loads(Path("out/all.jsonl").read_text().split("\n")[1])["seconds"]
        == len(audio) / 16000
    )


def test_joined_videos_keep_sound_and_picture_in_step():
    flash = [np.full((96, 96), 200 if n >= 25 else 60, np.uint8) for n in range(50)]
    click = np.zeros(96000, np.float32)
    click[48000:48200] = 0.8
    part = save("1", "mpegts", click, flash, audio_codec="mp2", rate=48000, video_options=REORDERED)
    path = join("a.ts", part, part)
    bright = read_mouths(path, own_audio=True).frames.mean(axis=(1, 2)) > 130
    flash_s, click_s = 60 + bright[60:].argmax(), 40000 + (read_audio(path)[40000:] > 0.3).argmax()
    assert flash_s / 25 == pytest.approx(click_s / 16000, abs=0.03)
    assert flash_s == pytest.approx(75, abs=3)


def test_a_gap_in_the_sound_keeps_its_length():
    path = save(
        "a.mkv", "matroska", SOUND, [np.full((96, 96), 99, np.uint8)] * 75, lost_s=(1, 1.39)
    )
    expected = np.concatenate([SOUND[:16000], np.zeros(6400), SOUND[22400:]])
    assert np.array_equal(read_audio(path), expected)
    assert np.array_equal(read_audio(path, 1.1, 0.1), np.zeros(1600))
    assert enhance(path).shape == (8, 38)


def test_channels_that_cancel_give_the_plain_files_codes():
    soundfile.write("plain.wav", SOUND[:16000], 16000)
    soundfile.write("opposite.wav", np.stack([SOUND, -SOUND], 1)[:16000], 16000)
    assert np.array_equal(enhance("opposite.wav"), enhance("plain.wav"))


@pytest.mark.parametrize("channels", [2, 3, 6, 16])
def test_one_live_channel_among_silent_ones_is_still_averaged(channels):
    soundfile.write("a.wav", np.pad(SOUND[:, None], ((0, 0), (channels - 1, 0))), 16000)
    np.testing.assert_allclose(read_audio("a.wav"), SOUND / channels, atol=1e-6)


@pytest.mark.parametrize("suffix", ["wav", "flac", "ogg", "mp3", "aiff"])
def test_a_stretch_of_a_long_file_is_the_same_as_in_the_whole(suffix):
    random = np.random.default_rng(0)
    bursts = np.repeat(random.random(200) < 0.5, 800)  # so that Vorbis changes its block size
    soundfile.write(f"a.{suffix}", random.normal(0, 0.1, 160000) * bursts, 16000)
    whole, _ = decode_audio(f"a.{suffix}")
    for start in [16100, *random.integers(150000, size=25)]:
        stretch, _ = decode_audio(f"a.{suffix}", start / 16000, 0.25)
        np.testing.assert_allclose(stretch, whole[start : start + 4000], atol=1e-5)


def test_an_albums_cover_is_no_video():
    with av.open("a.mp3", "w") as container:
        sound = container.add_stream("libmp3lame", 16000, layout="mono")
        cover = container.add_stream("png", width=64, height=64, pix_fmt="rgb24")
        cover.disposition = av.stream.Disposition.attached_pic
        container.mux(cover.encode(av.VideoFrame(64, 64, "rgb24")) + cover.encode(None))
        block = av.AudioFrame.from_ndarray(SOUND[None], format="flt", layout="mono")
        block.sample_rate = 16000
        container.mux(sound.encode(block) + sound.encode(None))
    assert (has_track("a.mp3", "audio"), has_track("a.mp3", "video")) == (True, False)


@pytest.mark.parametrize(
    ("codec", "options"), [("libx264", REORDERED), ("mpeg4", {"bf": "2", "qmax": "2"})]
)
def test_reordered_frames_in_an_avi_are_all_kept(codec, options):
    frames = pictures(75)
    assert_shows(
        save("a.avi", "avi", SOUND, frames, video_codec=codec, video_options=options), frames
    )


def test_a_mouth_crop_keeps_its_size_whatever_pixel_aspect_it_inherited():
    frames = [image[:96, :96] for image in pictures(3)]
    path = save("a.mp4", "mp4", None, frames, aspect=Fraction(5, 4))
    assert read_mouths(path).frames.shape == (3, 96, 96)


@pytest.mark.parametrize("transfer", [PQ, HLG])
def test_hdr_gives_the_grey_levels_of_the_same_scene_in_sdr(transfer):
    scene = np.tile(np.linspace(0, 250, 128).astype(np.uint8), (112, 1))
    assert_shows(save("a.mov", "mov", None, [hdr_frame(scene, transfer)]), [scene])


def test_a_picture_that_changes_its_size_midway_is_whole():
    small, large = pictures(25), [cv2.resize(image, (256, 224)) for image in pictures(25)]
    parts = [save(name, "mpegts", None, f) for name, f in (("1", small), ("2", large))]
    shapes = [image.shape for image in read_frames(join("a.ts", *parts))]
    assert shapes == [(112, 128)] * 25 + [(224, 256)] * 25
