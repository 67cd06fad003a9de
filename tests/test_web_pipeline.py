"""What the live page's server computes, without a connection."""

import io
import math
from dataclasses import replace

import numpy as np
import pytest
import sentencepiece
import torch
from benchmarks.dialogue import write_random_moshi
from helpers import MASKED, PAPER, RESTORING, network

import avste
from avste.dialogue.interface import converse
from avste.duplex import checkpoint
from avste.duplex.config import DuplexConfig
from avste.live.enhancer import Enhancer
from avste.media.audio import to_int16
from avste.media.resample import resample
from avste.media.video import Mouths
from avste.web import sounds
from avste.web.conversation import load_duplex, load_moshi
from avste.web.inbox import MAX_WAITING_BLOCKS, VIDEO_WAIT_S, Inbox
from avste.web.pipeline import Block, Pipeline
from avste.web.protocol import Talk
from avste.web.spectrogram import BAND_HZ, Spectrogram

CPU = torch.device("cpu")
BLOCKS = 8
ROUNDING = 64  # of 16-bit samples, whose sound here reaches thousands
AUDIO = 0.3 * (sounds.generate("voice")[:16000] + 0.3 * sounds.generate("fan")[:16000])
AUDIO = resample(AUDIO, 16000, 24000)[: BLOCKS * 1920]
FRAMES = np.random.default_rng(0).integers(256, size=(2 * BLOCKS, 96, 96), dtype=np.uint8)


@pytest.fixture(scope="module")
def tiny():
    return Enhancer(network(MASKED))


def blocks(audio=AUDIO, **talk):
    pairs = zip(np.split(audio, BLOCKS), np.split(FRAMES, BLOCKS), strict=True)
    return [Block(part, Mouths.collect(frames), Talk(**talk)) for part, frames in pairs]


def run(pipeline, blocks, name="a"):
    pipeline.join(name)
    steps = [pipeline.step({name: block})[name] for block in blocks]
    pipeline.leave(name)
    return steps


def channel(steps, index):
    parts = [np.frombuffer(step.payload, np.int16, 1920, 2 * 1920 * index) for step in steps]
    return np.concatenate(parts).astype(int)


def codes(steps):
    return torch.tensor([step.header["codes"] for step in steps]).T


@pytest.mark.parametrize(
    "load",
    [
        avste.load,
        lambda: avste.load(lookahead_ms=110),
        lambda: Enhancer(network(RESTORING)),
        lambda: Enhancer(network(PAPER)),
    ],
    ids=["general", "shorter", "without a mask", "paper"],
)
def test_each_block_gives_the_next_token_of_the_whole_clip(load):
    enhancer = load()
    steps = run(Pipeline(enhancer), blocks())
    audio = np.pad(AUDIO, (round(enhancer.lookahead_ms * 24), 0))
    mouths = Mouths.collect([*[None] * int(enhancer.lookahead_ms // 40), *FRAMES])
    whole = enhancer.enhance_with_confidence(audio, 24000, *mouths)
    sound = whole.audio if len(whole.audio) else enhancer.decode(codes(steps))
    assert torch.equal(codes(steps)[0], whole.codes[0, :BLOCKS])
    assert np.array_equal(channel(steps, 0), to_int16(audio[: len(AUDIO)]))
    assert np.abs(channel(steps, 1) - to_int16(sound[: len(AUDIO)].numpy())).max() <= ROUNDING


def test_a_model_without_a_bound_on_its_look_ahead_is_refused():
    enhancer = Enhancer(network(replace(PAPER, lookahead_frames=None)))
    assert math.isinf(enhancer.lookahead_ms)
    with pytest.raises(avste.InputError, match="cannot run live"):
        Pipeline(enhancer)


def test_streams_in_one_pass_get_what_they_get_alone_and_a_refusal_is_ones_own(tiny):
    pipeline, inputs = Pipeline(tiny), {"a": blocks(), "b": blocks(AUDIO[::-1].copy())}
    alone = {name: run(pipeline, inputs[name]) for name in inputs}
    for name in "abc":
        pipeline.join(name)
    passes = [{name: inputs[name][index] for name in inputs} for index in range(BLOCKS)]
    passes[3]["c"] = inputs["a"][0]._replace(audio=np.full(1920, np.nan, np.float32))
    results = [pipeline.step(each) for each in passes]
    assert isinstance(results[3]["c"], avste.InputError)
    for name in inputs:
        together = [result[name] for result in results]
        assert np.abs(channel(together, 1) - channel(alone[name], 1)).max() <= ROUNDING


@pytest.fixture(scope="module")
def moshi(tmp_path_factory):
    folder, model = tmp_path_factory.mktemp("moshi"), io.BytesIO()
    write_random_moshi(folder, width=32, layers=2)
    letters = np.random.default_rng(0).choice(list("abcdefgh  "), (200, 30))
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=map("".join, letters), model_writer=model, vocab_size=64, minloglevel=2
    )
    (folder / "tokenizer_spm.model").write_bytes(model.getvalue())
    return load_moshi(str(folder), CPU)


@pytest.fixture(scope="module")
def duplex_model(llms, tmp_path_factory):
    """Untrained, and quick to speak. Its LLM has room for 64 steps."""
    torch.manual_seed(0)
    turns = {"start_probability": 0.01, "stop_probability": 0.999}
    config = DuplexConfig(llm=str(llms["gpt2"]), adapter_width=32, **turns)
    path = tmp_path_factory.mktemp("duplex") / "model.safetensors"
    checkpoint.save(checkpoint.from_llm(config, torch.zeros(4)), path, {})
    return load_duplex(str(path), None, CPU)


@pytest.mark.parametrize("enhanced", [True, False])
@pytest.mark.parametrize("kind", ["moshi", "duplex_model"])
def test_a_dialogue_model_hears_the_enhancer_or_plain_mimi(request, tiny, mimi, kind, enhanced):
    partner = request.getfixturevalue(kind)
    steps = run(Pipeline(tiny, partner), blocks(on=True, enhanced=enhanced))
    plain = mimi.encode(torch.from_numpy(AUDIO)[None]).codes[0]
    assert not torch.equal(plain, codes(steps))
    (reply,) = converse(partner.model, [codes(steps) if enhanced else plain], seed=0)
    sound = to_int16(mimi.decode(reply.codes.T[None])[0].numpy())
    assert np.abs(channel(steps, 2) - sound).max() <= ROUNDING
    assert steps[-1].header["caption"] == partner.spell(reply.text[~reply.silent]) != ""


def test_one_tab_talks_at_a_time(tiny, moshi):
    pipeline, talking, quiet = Pipeline(tiny, moshi), blocks(on=True)[0], blocks()[0]

    def step(**own):
        headers = {name: step.header for name, step in pipeline.step(own).items()}
        return {name: h["talk_refusal"] or h["channels"] for name, h in headers.items()}

    for name in "ab":
        pipeline.join(name)
    assert step(a=talking, b=talking) == {"a": 3, "b": "another tab is talking to it"}
    pipeline.leave("a")
    assert step(b=quiet) == {"b": 2}
    assert step(b=talking) == {"b": 3}
    pipeline.leave("b")
    assert torch.is_grad_enabled()


def test_a_dialogue_ends_at_its_llms_limit_and_the_enhancer_goes_on(
    tiny, duplex_model, monkeypatch
):
    monkeypatch.setattr(type(duplex_model.model.model), "max_steps", 3)
    steps = run(Pipeline(tiny, duplex_model), blocks(on=True)[:5])
    assert [step.header["channels"] for step in steps] == [3, 3, 3, 2, 2]
    assert "takes at most" in steps[-1].header["talk_refusal"]


def test_frames_stay_with_their_sound_when_old_blocks_are_skipped(tiny):
    inbox = Inbox(Pipeline(tiny).frame_offsets)
    for index in range(24):  # at 30 fps
        inbox.add_crop(800 * index, np.full((96, 96), index, np.uint8))
    for index in range(10):
        inbox.add_block(1920 * index, AUDIO[:1920], now_s=0)
    assert inbox.skipped == 10 - MAX_WAITING_BLOCKS
    time, block = inbox.take()
    # The block starts at 560 ms, and its frames are those for 533 and 573 ms.
    assert (time, block.mouths.frames[:, 0, 0].tolist()) == (7 * 1920, [16, 17])


@pytest.mark.parametrize(
    ("age_ms", "face", "waits", "present"),
    [
        (0, True, False, True),
        (50, True, True, True),
        (50, False, False, False),
        (400, True, False, False),
    ],
)
def test_a_block_waits_only_for_a_mouth_that_is_about_to_come(age_ms, face, waits, present):
    inbox = Inbox([-960, 0])
    assert inbox.due_s is None
    inbox.add_crop(24000 - 24 * age_ms, FRAMES[0] if face else None)
    inbox.add_block(24000, AUDIO[:1920], now_s=5)
    assert inbox.due_s == 5 + waits * VIDEO_WAIT_S
    assert inbox.take()[1].mouths.present.tolist() == [present] * 2


def test_a_spectrogram_shows_a_tone_at_its_pitch_and_level():
    tone = 10 ** (-57.5 / 20) * np.sin(2 * np.pi * 1000 * np.arange(1920) / 24000)
    levels = Spectrogram(2).push(np.stack([tone, 0 * tone]))[:, -1]
    assert BAND_HZ[levels[0].argmax()] == pytest.approx(1000, abs=30)
    assert (levels[0].max(), levels[1].max()) == (pytest.approx(127, abs=2), 0)
