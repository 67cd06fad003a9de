from dataclasses import replace

import numpy as np
import pytest
import torch
from helpers import FRACTIONS, PAPER, RESTORING, VARIANTS, network
from hypothesis import given, settings
from hypothesis import strategies as st

from avste.errors import InputError
from avste.live.enhancer import Enhancer
from avste.media.resample import resample

NO_AUDIO, NOT_YET = np.zeros(0, np.float32), np.zeros((0, 96, 96), np.uint8)


@pytest.fixture(scope="module")
def enhancer():
    return Enhancer(network(RESTORING).for_inference())


def recording(seconds, rate=16000, seed=0):
    random = np.random.default_rng(seed)
    audio = random.normal(0, 0.1, round(seconds * 16000)).astype(np.float32)
    mouth = random.integers(256, size=(int(np.ceil(seconds * 25)), 96, 96), dtype=np.uint8)
    return resample(audio, 16000, rate), mouth


def assert_same(parts, expected):
    """Rounding differs with the size of a piece, and can tip a tie between two deep codewords."""
    codes = torch.cat(parts, dim=1)
    assert torch.equal(codes[0], expected[0])
    assert (codes == expected).float().mean() >= 0.98


def cut(array, fractions):
    return np.split(array, [round(f * len(array)) for f in sorted(fractions)])


@settings(max_examples=12)
@given(
    seconds=st.integers(1, 1500).map(lambda ms: ms / 1000),
    rate=st.sampled_from([8000, 16000, 22050, 24000, 44100, 48000]),
    cuts=st.lists(st.tuples(FRACTIONS, FRACTIONS), max_size=5),
)
def test_any_chunking_equals_the_whole_clip(enhancer, seconds, rate, cuts):
    audio, mouth = recording(seconds, rate)
    stream = enhancer.stream(rate, video_wait_ms=2000)
    pieces = zip(cut(audio, [a for a, _ in cuts]), cut(mouth, [v for _, v in cuts]), strict=True)
    whole = enhancer.enhance(audio, rate, mouth)
    assert (whole.shape, whole.dtype) == ((8, -(-len(audio) * 25 // (2 * rate))), torch.int64)
    assert_same([*(stream.push(*piece) for piece in pieces), stream.flush()], whole)


def test_past_both_windows_the_codes_agree_and_the_state_stops_growing(enhancer):
    audio, mouth = recording(12)
    stream, parts, layouts = enhancer.stream(16000), [], set()
    for piece in zip(np.split(audio, 15), np.split(mouth, 15), strict=True):
        parts.append(stream.push(*piece))
        layouts.add(stream._batch._groups[0].state.layout)
    assert len(layouts) == 1
    assert_same([*parts, stream.flush()], enhancer.enhance(audio, 16000, mouth))


@pytest.mark.parametrize(
    "variant", ["avste", "avste_in_first_layer", "paper", "paper_causal", "paper_total", "reversed"]
)
@pytest.mark.parametrize("rate", [8000, 44100])
def test_tokens_are_out_within_the_lookahead_and_never_depend_on_more(variant, rate):
    enhancer = Enhancer(network(VARIANTS[variant]))
    (audio, mouth), (other_audio, other_mouth) = recording(1, rate), recording(1, rate, seed=1)
    now_ms = 5 * 80 + enhancer.lookahead_ms
    samples, frames = -int(-now_ms * rate // 1000), int(now_ms // 40)
    assert enhancer.stream(rate).push(audio[:samples], mouth[:frames]).shape == (8, 5)

    before = enhancer.enhance_with_confidence(audio, rate, mouth)
    audio[samples:], mouth[frames:] = other_audio[samples:], other_mouth[frames:]
    after = enhancer.enhance_with_confidence(audio, rate, mouth)
    assert torch.equal(before.codes[:, :5], after.codes[:, :5])
    change = (before.confidence / after.confidence).log().abs()
    assert change[:5].max() < 1e-3 < change[5:].max()


@pytest.mark.parametrize("limit_ms", [27, 67, 107, 147])
def test_each_chosen_lookahead_is_kept_live(limit_ms):
    model = network(RESTORING)
    model.limit_lookahead(limit_ms)
    stream, (audio, mouth), out = Enhancer(model).stream(16000), recording(0.6), 0
    for ms in range(10, 601, 10):
        out += stream.push(audio[16 * ms - 160 : 16 * ms], mouth[(ms - 10) // 40 : ms // 40]).shape[
            1
        ]
        assert out >= (ms - limit_ms) // 80


def test_without_video_the_audio_does_not_wait(enhancer):
    audio, _ = recording(1)
    stream = enhancer.stream(16000)
    first = stream.push(audio)
    assert first.shape[1] == (1000 - 147) // 80
    assert_same([first, stream.flush()], enhancer.enhance(audio, 16000))


def test_late_video_counts_as_missing_and_then_falls_back_in_step(enhancer):
    audio, mouth = recording(2)
    stream = enhancer.stream(16000, video_wait_ms=200)
    parts = [stream.push(audio[:16000], NOT_YET)]
    assert parts[0].shape[1] == (1000 - 200 - 120) // 80
    parts += [
        stream.push(NO_AUDIO, mouth[:25]),
        stream.push(audio[16000:], mouth[25:]),
        stream.flush(),
    ]
    assert_same(parts, enhancer.enhance(audio, 16000, mouth, present=np.arange(50) >= 20))


@settings(max_examples=5)
@given(schedule=st.lists(st.tuples(*[st.integers(0, 4)] * 3), min_size=4, max_size=7))
def test_a_stream_alone_equals_that_stream_in_a_batch(enhancer, schedule):
    """Each round gives each stream 0 to 4 frames. They join a round apart, and one leaves early."""
    rates, batch = [16000, 48000, 16000], enhancer.batch()
    sources = [recording(1.2, rate, seed) for seed, rate in enumerate(rates)]
    sent, parts, live = [0, 0, 0], [[], [], []], []
    for turn, sizes in enumerate(schedule):
        if turn < 3:
            batch.join(turn, rates[turn])
            live.append(turn)
        pieces = {}
        for name in live:
            start, sent[name] = sent[name], sent[name] + sizes[name]
            (audio, mouth), size = sources[name], rates[name] // 25
            pieces[name] = audio[start * size : sent[name] * size], mouth[start : sent[name]]
        for name, enhanced in batch.push(pieces).items():
            parts[name].append(enhanced.codes)
        if turn == 3:
            parts[0].append(batch.leave(live.pop(0)).codes)
    for name in live:
        parts[name].append(batch.leave(name).codes)
    for (audio, mouth), rate, frames, found in zip(sources, rates, sent, parts, strict=True):
        if frames:
            assert_same(found, enhancer.enhance(audio[: frames * rate // 25], rate, mouth[:frames]))


def test_streams_of_different_ages_and_rates_share_one_pass(enhancer):
    batch, results = enhancer.batch(), {16000: [], 44100: []}
    sources = {
        rate: list(zip(*(np.split(x, 10) for x in recording(0.8, rate, rate)), strict=True))
        for rate in results
    }
    for turn in range(10):
        if turn in (0, 3):
            batch.join(*[44100 if turn else 16000] * 2)
        pieces = {16000: sources[16000][turn]} | (
            {44100: sources[44100][turn - 3]} if turn >= 3 else {}
        )
        for rate, enhanced in batch.push(pieces).items():
            results[rate].append(enhanced.codes)
    assert len(batch._groups) == 1
    audio, mouth = recording(0.8, 44100, 44100)
    alone = enhancer.enhance(audio[: 7 * 3528], 44100, mouth[:14])
    assert_same([*results[44100], batch.leave(44100).codes], alone)


def test_an_unbounded_past_has_a_stated_limit():
    stream = Enhancer(network(PAPER)).stream(8000)
    with pytest.raises(InputError, match="longer than 10 minutes"):
        stream.push(np.zeros(8000 * 601, np.float32))


def test_an_unbounded_lookahead_gives_all_at_the_end():
    enhancer = Enhancer(network(replace(PAPER, lookahead_frames=None)))
    stream, (audio, mouth) = enhancer.stream(16000), recording(0.5)
    assert stream.push(audio, mouth).shape == (8, 0)
    assert_same([stream.flush()], enhancer.enhance(audio, 16000, mouth))


def test_a_flushed_stream_takes_no_more(enhancer):
    stream = enhancer.stream(16000)
    assert stream.flush().shape == (8, 0)
    with pytest.raises(InputError, match="has ended"):
        stream.push(NO_AUDIO)


def test_other_types_of_array_are_read_rightly(enhancer):
    audio, mouth = recording(0.4)
    whole = (audio * 32768).astype(np.int16)
    expected = enhancer.enhance(whole / 32768, 16000, mouth)
    for form in (whole, torch.from_numpy(whole / 32768)[None], (whole / 32768).tolist()):
        assert torch.equal(enhancer.enhance(form, 16000.0, torch.from_numpy(mouth)), expected)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"audio": np.zeros((50, 26))}, r"mono waveform \[samples\], not \[50, 26\]"),
        ({"audio": np.zeros(99, np.int32)}, "float in"),
        ({"audio": np.full(99, np.nan)}, "reaches nan"),
        ({"audio": np.full(99, 3000.0)}, "reaches 3000"),
        ({"sample_rate": 16}, "sample_rate must be"),
        (
            {"mouth": np.zeros((2, 88, 88), np.uint8)},
            r"\[frames, 96, 96\], not uint8 \[2, 88, 88\]",
        ),
        ({"mouth": np.zeros((2, 96, 96))}, "not float64"),
        ({"present": [True]}, "2 booleans"),
    ],
)
def test_what_could_be_misread_is_refused(enhancer, change, message):
    good = {"audio": np.zeros(99), "sample_rate": 16000, "mouth": np.zeros((2, 96, 96), np.uint8)}
    with pytest.raises(InputError, match=message):
        enhancer.enhance(**good | change)
