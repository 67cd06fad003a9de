from dataclasses import replace

import numpy as np
import pytest
from helpers import configure
from hypothesis import given, settings
from hypothesis import strategies as st

from avste.data.augmentation import AUGMENTATIONS
from avste.data.config import VarietyConfig
from avste.data.examples import Examples
from avste.data.lip_cue import frame_levels_db
from avste.data.manifest import Clip, write_manifest
from avste.data.mixing import Condition, Mixer, rms
from avste.data.reader import Reader
from avste.media.audio import write_audio

NOISY = Condition("noise", 10)
DRAWING = ("room", "faint_noise", "second_noise")  # from a manifest


@pytest.fixture(scope="module")
def examples(own):
    """Builds `Examples` on a reader that keeps its arrays, so that a change to one would show."""
    config, reader = configure(*own), Reader(memory_mb=100)
    mixer, clips = Mixer(config.noise, "train", reader), reader.manifest(config.data.train)
    mixer.open()
    return lambda fixed=None, **variety: (
        Examples(clips, mixer, VarietyConfig(**variety), fixed),
        clips[0],
    )


def contents(mixed):
    example = mixed.example
    rest = [np.nan_to_num(example.simulated_cue, nan=-1), example.keep_audio, example.keep_mimi]
    return [mixed.mixture, mixed.target, *example.mouths, example.cue, *rest]


def same(first, second):
    return all(map(np.array_equal, contents(first), contents(second)))


@pytest.mark.parametrize("name", AUGMENTATIONS)
@settings(max_examples=6)
@given(frames=st.integers(1, 40), epoch=st.integers(0, 9))
def test_each_augmentation_repeats_keeps_lengths_and_changes_only_a_copy(
    examples, corpus, name, frames, epoch
):
    options = {"manifest": str(corpus / "data/noise/train.jsonl")} if name in DRAWING else {}
    earlier = {"missing": 1.0} if name in ("simulated_cue", "missed_speech") else {}
    if name == "missed_speech":
        earlier, options = earlier | {"simulated_cue": 1.0}, {"threshold": [-4, -4]}
    if name == "slow_camera":
        options = {"fps": [10, 15]}
    (plain, clip), (augmented, _) = (
        examples(video=earlier),
        examples(video=earlier | {name: options}),
    )
    clip = replace(clip, start_s=0.6, seconds=frames / 25)
    before = plain.make(clip, epoch, NOISY)
    kept = [np.copy(part) for part in contents(before)]
    after = augmented.make(clip, epoch, NOISY)
    assert same(after, augmented.make(clip, epoch, NOISY))
    assert all(map(np.array_equal, kept, contents(plain.make(clip, epoch, NOISY))))
    assert [len(part) for part in contents(after)[:6]] == [640 * frames] * 2 + [frames] * 4
    assert after.mixture.dtype == after.target.dtype == np.float32
    assert frames < 10 or not same(before, after)


def test_the_level_falls_and_the_noise_weakens_and_pauses(examples):
    quiet, clip = examples(audio={"quiet": 1.0, "mild_noise": 1.0})
    mixed = [quiet.make(clip, epoch, NOISY) for epoch in range(20)]
    speech = rms(quiet.mixer.reader.audio(clip))
    assert {round(rms(m.target) / speech, 3) for m in mixed} == {0.5, 0.25, 0.125}
    snrs = [20 * np.log10(rms(m.target) / rms(m.mixture - m.target)) for m in mixed]
    assert 10 < min(snrs) < 15 and 25 < max(snrs) < 30
    bursts = [examples(audio={"noise_burst": 1.0})[0].make(clip, n, NOISY) for n in range(20)]
    assert 0.2 < np.mean([m.mixture == m.target for m in bursts]) < 0.8


def test_a_share_is_kept_whatever_else_is_on(examples):
    (alone, clip), (both, _) = (
        examples(video={"missing": 0.3}),
        examples(video={"frozen": 0.5, "missing": 0.3}),
    )
    missing = [
        [not x.make(clip, epoch, Condition()).example.mouths.present.any() for epoch in range(200)]
        for x in (alone, both)
    ]
    assert missing[0] == missing[1]
    assert np.mean(missing[0]) == pytest.approx(0.3, abs=0.08)


def test_fixed_mixtures_repeat_for_mimi_while_the_encoder_gets_fresh_noise(examples):
    fixed, clip = examples(2, fresh_share=1.0, audio={"quiet": 1.0}, video={"crop_flip": 1.0})
    first, again = (fixed.make(clip, epoch, NOISY) for epoch in (1, 3))
    assert np.array_equal(first.mixture, again.mixture)
    assert np.array_equal(first.encoder_audio, first.mixture)
    assert not np.array_equal(again.encoder_audio, again.mixture)
    assert not np.array_equal(first.example.mouths.frames, again.example.mouths.frames)
    noise = again.encoder_audio - again.target
    assert 20 * np.log10(rms(again.target) / rms(noise)) == pytest.approx(10, abs=0.01)


@given(seed=st.integers(0, 1000))
def test_a_time_shift_keeps_the_video_within_half_a_frame_of_its_sound(examples, seed):
    shifting, clip = examples(audio={"time_shift": {"max_ms": 100}})
    example = examples()[0].make(clip, 0, Condition()).example
    example.speech = np.arange(len(example.speech), dtype=np.float32)
    frames = example.mouths.frames
    shifting.augmentations["audio"]["time_shift"].apply(example, np.random.default_rng(seed))
    heard = example.speech[6400]  # the sample that frame 10 now starts with
    assert abs(heard - 6400) <= 1600
    assert np.array_equal(example.mouths.frames[10], frames[round(heard / 640)])
    assert example.mouths.present.all()


def decibels(audio, against):
    return 20 * np.log10(rms(audio) / rms(against))


def test_the_recording_is_part_of_the_target_so_that_clean_input_equals_it(examples, corpus):
    noise = {"manifest": str(corpus / "data/noise/train.jsonl")}
    names = {"mute": 1, "room": noise, "microphone": 1, "hum": 1, "faint_noise": noise, "level": 1}
    recorded, clip = examples(audio=names, noise={"clipping": 1, "second_noise": noise})
    for epoch in range(10):
        mixed = recorded.make(clip, epoch, Condition())
        assert np.array_equal(mixed.mixture, mixed.target)
        assert np.abs(mixed.mixture).max() <= 1
    assert not recorded.targets_recur


def test_levels_and_hum_are_as_asked_and_keep_the_snr(examples):
    (plain, clip), full_scale = examples(), np.ones(1)
    speech = plain.make(clip, 0, Condition()).target
    mixed = examples(audio={"level": {"dbfs": [-55, -55]}})[0].make(clip, 0, NOISY)
    assert decibels(mixed.target, full_scale) == pytest.approx(-55, abs=0.01)
    assert decibels(mixed.target, mixed.mixture - mixed.target) == pytest.approx(10, abs=0.01)
    hummed = examples(audio={"hum": {"snr_db": [20, 20]}})[0].make(clip, 0, Condition()).target
    assert decibels(speech, hummed - speech) == pytest.approx(20, abs=0.01)


def test_a_room_adds_its_echo_and_no_delay(examples, tmp_path):
    response = np.zeros(2000, np.float32)
    response[[300, 1100]] = 0.8, 0.4
    write_audio(tmp_path / "room.wav", response, 16000)
    write_manifest(
        tmp_path / "r.jsonl", [Clip(id="a", audio=f"{tmp_path}/room.wav", seconds=0.125)]
    )
    room, clip = examples(audio={"room": {"manifest": f"{tmp_path}/r.jsonl", "echo_db": [0, 0]}})
    dry = room.mixer.reader.audio(clip)
    wet = dry + 0.5 * np.pad(dry, (800, 0))[:-800]
    expected = wet * rms(dry) / rms(wet)
    np.testing.assert_allclose(room.make(clip, 0, Condition()).target, expected, atol=1e-4)


def test_muted_speech_leaves_the_lips_and_their_cue_as_they_were(examples):
    (plain, clip), (mute, _) = examples(), examples(audio={"mute": 1.0})
    before, after = (x.make(clip, 1, Condition()) for x in (plain, mute))
    assert rms(after.target) < rms(before.target)
    assert all(map(np.array_equal, contents(before)[2:], contents(after)[2:]))


@pytest.mark.parametrize("late", [0, 1])
def test_a_shift_moves_the_cue_with_the_picture(examples, late):
    shift = {"min_frames": 3, "max_frames": 3, "late_share": late}
    (plain, clip), (shifted, _) = examples(), examples(video={"shifted": shift})
    before, after = (x.make(clip, 0, Condition()).example for x in (plain, shifted))
    now, then = (slice(3, None), slice(-3)) if late else (slice(-3), slice(3, None))
    assert np.array_equal(after.mouths.frames[now], before.mouths.frames[then])
    assert np.array_equal(after.cue[now], before.cue[then])
    assert after.mouths.present.sum() == after.mouths.present[now].sum() == len(before.cue) - 3


def test_a_simulated_cue_follows_the_speech_as_closely_as_asked(examples):
    def correlation(wanted):
        options = {"loudness_correlation": [wanted] * 2, "restless_share": 1, "margin": [9, 9]}
        simulated, clip = examples(video={"missing": 1.0, "simulated_cue": options})
        made = [simulated.make(clip, epoch, Condition()).example for epoch in range(20)]
        return np.mean([np.corrcoef(x.cue[:, 1], x.simulated_cue[:, 1])[0, 1] for x in made])

    assert abs(correlation(0.0)) < 0.15
    assert correlation(0.95) > 0.75
    with_video, clip = examples(video={"simulated_cue": 1.0})
    assert np.isnan(with_video.make(clip, 0, Condition()).example.simulated_cue).all()


def test_missed_speech_only_lowers_a_simulated_cue(examples):
    video = {"missing": 1.0, "simulated_cue": 1.0}
    (plain, clip), (missed, _) = examples(video=video), examples(video=video | {"missed_speech": 1})
    before, after = (
        np.concatenate([x.make(clip, n, Condition()).example.simulated_cue for n in range(20)])
        for x in (plain, missed)
    )
    assert (after >= 0).all() and (after <= before + 1e-6).all()
    assert 0.02 < (after[before[:, 0] > 0.5, 0] < 0.5).mean() < 0.4


def test_synthetic_noise_keeps_the_snr_and_has_the_colour_asked_for(examples):
    def high_share(slope):
        steady = {"steady_share": 1, "tone_share": 0, "max_deviation_db": 0}
        made, clip = examples(
            noise={"synthetic_noise": steady | {"slope_db_per_octave": [slope] * 2}}
        )
        mixed = made.make(clip, 0, NOISY)
        noise = mixed.mixture - mixed.target
        assert 20 * np.log10(rms(mixed.target) / rms(noise)) == pytest.approx(10, abs=0.01)
        power = np.abs(np.fft.rfft(noise)) ** 2
        return power[len(power) // 2 :].sum() / power.sum()

    assert high_share(0) == pytest.approx(0.5, abs=0.03) and high_share(-6) < 0.02


def test_a_synthetic_room_adds_no_delay_and_a_tail_of_the_energy_asked_for(examples):
    room, clip = examples(audio={"synthetic_room": {"tail_db": [-6, -6], "echo_db": [-99, -99]}})
    click = np.zeros(40_000, np.float32)
    click[100] = 1
    example = replace(room.make(clip, 0, Condition()).example, speech=click)
    room.augmentations["audio"]["synthetic_room"].apply(example, np.random.default_rng(0))
    direct, tail = example.speech[100], example.speech[101:]
    assert np.abs(example.speech).argmax() == 100 and np.abs(example.speech[:100]).max() < 1e-6
    assert 10 * np.log10(np.square(tail).sum() / direct**2) == pytest.approx(-6, abs=0.1)


def test_a_compressor_narrows_the_range_of_levels_and_keeps_their_mean(examples):
    compressor, clip = examples(audio={"compressor": {"threshold_db": [-18, -18], "ratio": [4, 4]}})
    before, after = (
        compressor.mixer.reader.audio(clip),
        compressor.make(clip, 0, Condition()).target,
    )
    assert rms(after) == pytest.approx(rms(before), rel=1e-3)
    before_db, after_db = frame_levels_db(before), frame_levels_db(after)
    speech = before_db > before_db.max() - 20
    assert after_db[speech].std() < 0.8 * before_db[speech].std()


def test_a_slow_camera_repeats_pictures_and_slight_motion_scales_their_changes(examples):
    def frames(**video):
        made, clip = examples(video=video)
        return made.make(clip, 0, Condition()).example.mouths.frames.astype(float)

    plain = frames()
    assert np.array_equal(
        frames(slow_camera={"fps": [12.5, 12.5]}), plain[::2].repeat(2, 0)[: len(plain)]
    )
    halved = frames(slight_motion={"motion": [0.5, 0.5], "mean_rate": 0})
    np.testing.assert_allclose(halved, (plain + plain[0]) / 2, atol=0.5)
