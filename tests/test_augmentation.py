from dataclasses import replace

import numpy as np
import pytest
from helpers import configure
from hypothesis import given, settings
from hypothesis import strategies as st

from avste.data.augmentation import AUGMENTATIONS
from avste.data.config import VarietyConfig
from avste.data.examples import Examples
from avste.data.mixing import Condition, Mixer, rms
from avste.data.reader import Reader

NOISY = Condition("noise", 10)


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
    return [mixed.mixture, mixed.target, *example.mouths, example.keep_audio, example.keep_mimi]


def same(first, second):
    return all(map(np.array_equal, contents(first), contents(second)))


@pytest.mark.parametrize("name", AUGMENTATIONS)
@settings(max_examples=6)
@given(frames=st.integers(1, 40), epoch=st.integers(0, 9))
def test_each_augmentation_repeats_keeps_lengths_and_changes_only_a_copy(
    examples, name, frames, epoch
):
    (plain, clip), (augmented, _) = examples(), examples(video={name: 1.0})
    clip = replace(clip, start_s=0.6, seconds=frames / 25)
    before = plain.make(clip, epoch, NOISY)
    kept = [np.copy(part) for part in contents(before)]
    after = augmented.make(clip, epoch, NOISY)
    assert same(after, augmented.make(clip, epoch, NOISY))
    assert all(map(np.array_equal, kept, contents(plain.make(clip, epoch, NOISY))))
    assert [len(part) for part in contents(after)[:4]] == [640 * frames] * 2 + [frames] * 2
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
