from collections import Counter
from dataclasses import replace

import numpy as np
import pytest
from helpers import avste, refusal
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from avste.data.config import NoiseConfig, SourceConfig
from avste.data.manifest import Clip, read_manifest, write_manifest
from avste.data.mixing import Condition, Mixer, rms
from avste.data.reader import Reader
from avste.data.sampling import Sampler
from avste.errors import InputError, UnusableClip
from avste.media.audio import read_audio, write_audio


def snr_db(audio, target):
    return 20 * np.log10(rms(target) / rms(audio - target))


@pytest.fixture
def make(tmp_path):
    def make_clip(id, seconds=0.5, level=0.1, speaker=None):
        audio = np.random.default_rng(list(id.encode())).normal(0, level, int(seconds * 16000))
        write_audio(tmp_path / f"{id}.wav", audio, 16000)
        return Clip(id=id, audio=str(tmp_path / f"{id}.wav"), seconds=seconds, speaker=speaker)

    return make_clip


@pytest.fixture
def mixer_of(tmp_path):
    def build(pool, most=1, memory_mb=0, seed=0):
        write_manifest(tmp_path / "pool.jsonl", pool)
        source = SourceConfig(share=0.4, train=str(tmp_path / "pool.jsonl"), max_clips=most)
        config = NoiseConfig(seed=seed, sources={"noise": source, "talkers": source})
        mixer = Mixer(config, "train", Reader(memory_mb))
        mixer.open()
        return mixer

    return build


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(snr=st.integers(-20, 20), level=st.sampled_from([0.001, 0.1, 0.3]), seed=st.integers(0, 99))
def test_the_snr_is_exact_and_nothing_clips(make, mixer_of, snr, level, seed):
    mixer = mixer_of([make("hum")], seed=seed)
    mixed, target, _, gain, _ = mixer.mix(make("target", level=level), 0, Condition("noise", snr))
    assert snr_db(mixed, target) == pytest.approx(snr, abs=1e-3)
    assert np.abs(mixed).max() <= 1
    assert gain == 1 or np.abs(mixed).max() > 0.5


def test_zero_db_means_zero_and_the_target_has_the_mixtures_level(make, mixer_of):
    mixture = mixer_of([make("hum")]).mix(make("loud", level=0.3), condition=Condition("noise", 0))
    assert mixture.gain < 1
    assert snr_db(mixture.audio, mixture.target) == pytest.approx(0, abs=1e-3)


def test_the_papers_shares_and_snr_range(make, mixer_of):
    mixer, clip = mixer_of([make("hum")]), make("target")
    drawn = [mixer.draw_condition(clip, epoch) for epoch in range(3000)]
    shares = {name: count / 3000 for name, count in Counter(c.source for c in drawn).items()}
    assert shares == pytest.approx({"clean": 0.2, "noise": 0.4, "talkers": 0.4}, abs=0.03)
    quartiles = np.percentile(
        [c.snr_db for c in drawn if c.source != "clean"], [0, 25, 50, 75, 100]
    )
    assert quartiles == pytest.approx([-10, -5, 0, 5, 10], abs=0.6)


def test_a_mixture_depends_on_seed_clip_and_epoch_alone(make, mixer_of):
    pool, clip = [make(f"n{n}", seconds) for n, seconds in enumerate([0.1, 2, 21])], make("target")

    def mix(mixer, epoch):
        return mixer.mix(clip, epoch, Condition("noise", 0)).audio

    forwards = [mix(mixer_of(pool, 3), epoch) for epoch in range(6)]
    remembering = mixer_of(pool, 3, memory_mb=10)
    assert np.array_equal([mix(remembering, epoch) for epoch in reversed(range(6))], forwards[::-1])
    assert not np.array_equal(forwards[0], forwards[1])
    assert not np.array_equal(forwards[0], mix(mixer_of(pool, 3, seed=1), 0))


@pytest.mark.parametrize("speakers", ["aaaaa", "aabcd", "a" * 60 + "b"])
def test_never_the_target_and_where_possible_never_its_speaker(make, mixer_of, speakers):
    pool = [make(f"c{n}", 0.05, speaker=speaker) for n, speaker in enumerate(speakers)]
    mixer = mixer_of(pool, most=4)
    drawn = [mixer.mix(pool[0], epoch, Condition("talkers", 0)).interferers for epoch in range(40)]
    allowed = {c.id for c in pool[1:] if c.speaker != "a"} or {c.id for c in pool[1:]}
    assert set().union(*drawn) == allowed
    assert set(map(len, drawn)) == set(range(1, min(4, len(allowed)) + 1))


def test_short_noise_loops_and_silent_or_broken_noise_is_drawn_again(make, mixer_of):
    broken = replace(make("broken"), audio="nowhere.wav")
    mixer, clip = mixer_of([make("silent", level=0), broken, make("short", 0.1)]), make("target")
    for epoch in range(5):
        mixture = mixer.mix(clip, epoch, Condition("noise", 3))
        noise = mixture.audio - mixture.target
        np.testing.assert_allclose(noise[:1600], noise[1600:3200], atol=1e-6)
        assert snr_db(mixture.audio, mixture.target) == pytest.approx(3, abs=1e-3)


def test_a_source_of_silence_or_a_silent_target_is_named(make, mixer_of):
    with pytest.raises(InputError, match="'noise' has no noise for target"):
        mixer_of([make("silent", level=0)]).mix(make("target"), 0, Condition("noise", 0))
    with pytest.raises(UnusableClip, match="silent"):
        mixer_of([make("hum")]).mix(make("mute", level=0), 0, Condition("noise", 0))


@given(frames=st.lists(st.integers(1, 50), min_size=1, max_size=40), start=st.integers(0, 30))
def test_an_epoch_has_each_clip_once_within_the_budget_and_resumes_anywhere(frames, start):
    sampler = Sampler(frames, 100, seed=0)
    epoch = [indices for _, indices in sampler.steps(0, sampler.steps_per_epoch)]
    assert sorted(index for batch in epoch for index in batch) == list(range(len(frames)))
    assert all(len(batch) * max(frames[index] for index in batch) <= 100 for batch in epoch)
    assert list(sampler.steps(start, 40)) == list(sampler.steps(0, 40))[start:]


def test_avste_mix_writes_each_condition_at_its_snr(own, tmp_path):
    avste("mix", *own, "conditions.snr_db=[5,-10]", "output=sets")
    clips = read_manifest(tmp_path / "sets/test.jsonl")
    assert len(clips) == 3 * (1 + 3 * 2)
    for clip in (clip for clip in clips if clip.condition != "clean"):
        measured = snr_db(read_audio(clip.audio), clip.gain * read_audio(clip.clean))
        assert measured == pytest.approx(clip.snr_db, abs=0.01)
    assert "snr_db was" in refusal("mix", *own, "conditions.snr_db=[0]", "output=sets")
