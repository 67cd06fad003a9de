import socket

import numpy as np
import pytest
import soundfile
from helpers import FRACTIONS, write_video
from hypothesis import given
from hypothesis import strategies as st

from avste.errors import UnusableClip
from avste.media.audio import decode_audio, read_audio
from avste.media.resample import Resampler, resample
from avste.media.video import Mouths, read_frames, read_mouths, write_mouths
from avste.rates import RESAMPLER_MS

RATES = [8000, 11025, 16000, 22050, 24000, 44100, 48000, 96000]


def tone(rate, seconds=1.0):
    return (0.5 * np.sin(2 * np.pi * 440 * np.arange(int(rate * seconds)) / rate)).astype(
        np.float32
    )


@pytest.mark.parametrize("rate", RATES)
@pytest.mark.parametrize("new_rate", [16000, 24000])
def test_the_resampler_reaches_no_further_than_declared(rate, new_rate):
    impulse = np.zeros(rate, np.float32)
    impulse[rate // 2] = 1
    response = resample(impulse, rate, new_rate)
    assert np.abs(response[: new_rate * (500 - RESAMPLER_MS) // 1000]).max() < 1e-6


@given(rate=st.sampled_from([*RATES, 44101]), cuts=st.lists(FRACTIONS, max_size=8))
def test_resampling_in_pieces_equals_the_whole(rate, cuts):
    audio = np.random.default_rng(0).uniform(-1, 1, rate // 3).astype(np.float32)
    resampler = Resampler(rate, 24000)
    pieces = [
        resampler.push(p) for p in np.split(audio, [int(c * len(audio)) for c in sorted(cuts)])
    ]
    streamed = np.concatenate([*pieces, resampler.push(audio[:0], final=True)])
    np.testing.assert_allclose(streamed, resample(audio, rate, 24000), atol=2e-5)


@pytest.mark.parametrize(
    ("name", "rate", "subtype", "tolerance"),
    [
        ("a.wav", 8000, "PCM_16", 1e-3),
        ("a b.WAV", 44100, "PCM_24", 1e-3),
        ("a.wav", 96000, "FLOAT", 1e-3),
        ("a.flac", 48000, "PCM_24", 1e-3),
        ("a.ogg", 22050, "VORBIS", 0.05),
        ("a.mp3", 44100, "MPEG_LAYER_III", 0.05),
    ],
)
def test_stereo_files_give_the_same_audio(name, rate, subtype, tolerance):
    soundfile.write(name, np.stack([1.5 * tone(rate), 0.5 * tone(rate)], axis=1), rate, subtype)
    audio = read_audio(name)
    assert len(audio) == 16000
    np.testing.assert_allclose(audio[2000:-2000], tone(16000)[2000:-2000], atol=tolerance)


def clock_frames(times_s):
    """Frames whose brightness tells their time."""
    return [np.full((96, 96), 40 + round(200 * time_s), np.uint8) for time_s in times_s]


@pytest.mark.parametrize("fps", [24, 25, 29.97, 30, 60, "varying"])
def test_any_frame_rate_gives_the_nearest_picture(fps, tmp_path):
    times = np.arange(0, 1, 1 / fps) if fps != "varying" else np.cumsum([0] + [0.02, 0.04] * 16)
    path = write_video(
        tmp_path / "a.mkv",
        clock_frames(times),
        times,
        audio=np.stack([tone(44100)] * 2),
        rate=44100,
    )
    shown_s = (read_mouths(path).frames.mean(axis=(1, 2)) - 40) / 200
    assert len(shown_s) == 25
    np.testing.assert_allclose(shown_s, np.arange(25) / 25, atol=0.03)
    audio, rate = decode_audio(path, start_s=0.5, seconds=0.25)
    np.testing.assert_allclose(audio, tone(rate)[22050:33075], atol=1e-4)


@pytest.mark.parametrize(("video_start_s", "audio_start_s"), [(0.2, 0), (0, 0.2)])
def test_the_picture_follows_the_sound_tracks_clock(video_start_s, audio_start_s, tmp_path):
    times = video_start_s + np.arange(20) / 25
    path = write_video(
        tmp_path / "a.mkv",
        clock_frames(times),
        times,
        tone(16000)[None],
        audio_start_s=audio_start_s,
    )
    frames, present = read_mouths(path, own_audio=True)
    assert (~present).sum() == round(25 * video_start_s)
    assert (frames[10].mean() - 40) / 200 == pytest.approx(0.4 + audio_start_s, abs=0.01)


def test_missing_frames_and_grey_levels_survive_a_file(clip, tmp_path):
    present = np.arange(60) % 7 > 1
    write_mouths(tmp_path / "a.mp4", Mouths(clip["mouth"], present))
    read = read_mouths(tmp_path / "a.mp4")
    assert np.array_equal(read.present, present)
    assert np.abs(read.frames[present].astype(int) - clip["mouth"][present]).mean() < 1.5


@pytest.mark.parametrize("name", ["a.wav", "a.flac", "a.m4a", "a.mp4"])
@pytest.mark.parametrize("content", [None, b"", b"RIFF\0\0\0\0WAVE"])
def test_missing_and_empty_files_are_named(name, content, tmp_path):
    if content is not None:
        (tmp_path / name).write_bytes(content)
    with pytest.raises(
        UnusableClip, match="missing file" if content is None else "unreadable file"
    ):
        read_audio(tmp_path / name)


def test_a_playlist_or_an_address_opens_no_connection(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as server:
        server.setblocking(False)
        address = f"http://127.0.0.1:{server.getsockname()[1]}/a.ts"
        (tmp_path / "a.m3u8").write_text(
            f"#EXTM3U\n#EXT-X-TARGETDURATION:1\n#EXTINF:1,\n{address}\n#EXT-X-ENDLIST\n"
        )
        for source in (tmp_path / "a.m3u8", address):
            with pytest.raises(UnusableClip):
                list(read_frames(source))
        with pytest.raises(BlockingIOError):
            server.accept()
