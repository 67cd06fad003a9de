"""The mask, from the spectrum to the codes, with real Mimi behind it."""

from dataclasses import replace
from functools import partial

import numpy as np
import pytest
import torch
from helpers import CODEBOOKS, FRACTIONS, MASKED, inputs, network
from hypothesis import given, settings
from hypothesis import strategies as st

from avste.live.enhancer import Enhancer
from avste.media.resample import resample
from avste.model.inputs import EncoderOutputs, MaskEstimate, MimiInput, MimiOutput
from avste.model.network import Network
from avste.model.spectrum import BINS, apply_gains, spectrum
from avste.options.registry import PartConfig
from avste.streaming import State
from avste.training.losses import Targets
from avste.training.mask_losses import (
    EnvelopeLoss,
    LipCueLoss,
    PassGateLoss,
    SpectrumLoss,
    ThroughMimiLoss,
)

LIPS = replace(MASKED, video=PartConfig(name="lips"))


def tone(hertz, samples, rate):
    return 0.2 * torch.sin(2 * torch.pi * hertz * torch.arange(samples).double() / rate).float()


def with_gate(config, passes):
    model = network(config)
    model.mask.clean.bias.data.fill_(1000 if passes else -1000)
    return model


@given(samples=st.integers(1, 6000), gain=st.sampled_from([0.0, 0.3, 1.0]))
def test_one_gain_for_all_bins_scales_the_audio_from_its_first_sample(samples, gain):
    audio = torch.randn(1, samples, generator=torch.Generator().manual_seed(0))
    gains = torch.full((1, 2 * -(-samples // 960), BINS), gain)
    result = apply_gains(audio, gains, State(final=True), "key")
    torch.testing.assert_close(result, gain * audio, atol=0 if gain == 1 else 1e-5, rtol=0)


def test_a_mask_of_the_16_khz_spectrum_removes_the_same_tone_at_24_khz():
    wanted, unwanted = (spectrum(tone(hertz, 16000, 16000)[None]).abs() for hertz in (500, 3000))
    kept, removed = tone(500, 24000, 24000), tone(3000, 24000, 24000)
    above_8_khz = tone(10_000, 24000, 24000)
    gains = ((wanted > unwanted) & (torch.arange(BINS) < 70)).float()
    result = apply_gains((kept + removed + above_8_khz)[None], gains, State(final=True), "key")
    assert (result[0] - kept)[1000:-1000].abs().max() < 1e-3


@pytest.mark.parametrize("rate", [16000, 44100])
def test_what_the_gate_finds_clean_passes_exactly_whatever_the_head_says(rate, mimi, clip):
    audio, model = resample(clip["audio"], 16000, rate), with_gate(MASKED, passes=True)
    model.head.first_guess.bias.data[7] = 1e4
    result = Enhancer(model).enhance_with_confidence(audio, rate, clip["mouth"])
    at_24_khz = torch.from_numpy(resample(audio, rate, 24000))
    assert torch.equal(result.audio, at_24_khz)
    assert torch.equal(result.codes, mimi.encode(at_24_khz[None]).codes[0])
    assert not result.changed.any()
    codes, confidence, gate = result
    assert codes is result.codes and (confidence == 1).all() and (gate == 1).all()


def test_the_acoustic_codes_are_mimis_of_the_cleaned_audio_or_on_request_of_the_noisy(mimi, clip):
    model, given = with_gate(MASKED, passes=False), (clip["audio"], 16000, clip["mouth"])
    result = Enhancer(model).enhance_with_confidence(*given)
    noisy = mimi.encode(torch.from_numpy(resample(clip["audio"], 16000, 24000))[None]).codes[0]
    assert result.changed.all()
    assert torch.equal(result.codes[1:], mimi.encode(result.audio[None]).codes[0, 1:])
    assert not torch.equal(result.codes[1:], noisy[1:])

    stream = Enhancer(model, restore_acoustic=False).stream(16000)
    pieces = zip(np.split(clip["audio"], 3), np.split(clip["mouth"], 3), strict=True)
    semantic_only = torch.cat([*(stream.push(*piece) for piece in pieces), stream.flush()], dim=1)
    assert torch.equal(semantic_only, torch.cat([result.codes[:1], noisy[1:]]))


@settings(max_examples=6)
@given(
    config=st.sampled_from([MASKED, LIPS]),
    lookahead_ms=st.sampled_from([27, 67, 107, 147]),
    cuts=st.lists(FRACTIONS, max_size=4),
)
def test_a_stream_gives_the_cleaned_audio_of_the_whole_clip(clip, config, lookahead_ms, cuts):
    model = with_gate(config, passes=False)
    model.limit_lookahead(lookahead_ms)
    enhancer, audio, mouth = Enhancer(model), clip["audio"][:15_000], clip["mouth"][:24]
    stream, at = enhancer.stream(16000, np.inf), sorted(round(24 * cut) for cut in cuts)
    pieces = zip(np.split(audio, [625 * n for n in at]), np.split(mouth, at), strict=True)
    parts = [*(stream.push_with_confidence(*x) for x in pieces), stream.flush_with_confidence()]
    assert all(len(part.audio) == 1920 * len(part.changed) for part in parts[:-1])
    whole = enhancer.enhance_with_confidence(audio, 16000, mouth).audio
    assert len(whole) == 22_500
    torch.testing.assert_close(torch.cat([part.audio for part in parts]), whole, atol=1e-4, rtol=0)


@torch.no_grad()
def test_a_sure_sign_of_noise_starts_the_mask_and_holds_it_and_only_then_the_head_corrects():
    model, clip = network(MASKED), inputs(64_000, masked=True)
    logits = torch.zeros(1, 200, 1).index_fill(1, torch.tensor([21]), -5)  # elsewhere, unsure
    model.mask.clean.register_forward_hook(lambda *_: logits)
    model.head.first_guess.bias[7] = 1e4
    outputs = model(clip)
    changed = (outputs.audio != clip.mimi.audio)[0].nonzero()[:, 0]
    assert (changed.min() // 480, changed.max() // 480) == (21, 121)  # with a window's overlap
    tokens = model.codes(outputs, CODEBOOKS)[0, :, 0]
    assert tokens[5:31].tolist() == [7] * 26
    assert torch.equal(tokens != 7, outputs.clean_input[0])


@torch.no_grad()
def test_an_untrained_head_returns_mimis_tokens(mimi, clip):
    enhancer = Enhancer(Network(MASKED))
    enhancer.network.mask.clean.bias.fill_(-1000)
    result = enhancer.enhance_with_confidence(clip["audio"], 16000)
    assert torch.equal(result.codes, mimi.encode(result.audio[None]).codes[0])


@torch.no_grad()
def test_lips_ignore_the_light_and_take_a_frozen_picture_for_a_missing_one():
    lips, random = network(LIPS).encoder.video, torch.Generator().manual_seed(0)
    coarse = torch.randint(128, (1, 20, 11, 11), generator=random)
    mouth = (2 * coarse).repeat_interleave(8, 2).repeat_interleave(8, 3).byte()

    def read(frames, present=True, cue=None):
        return lips.read(frames, torch.full((1, 20), present), cue, State(final=True))

    bright, dim = read(mouth), read(mouth // 2 + 30)
    torch.testing.assert_close(dim.cue_logits[:, 1:], bright.cue_logits[:, 1:], atol=0.03, rtol=0)
    frozen = read(mouth[:, torch.arange(20).clamp(max=9)])
    assert frozen.features[0].any(-1).tolist() == [False] + [True] * 13 + [False] * 6
    simulated = read(mouth, present=False, cue=bright.cue_logits.sigmoid())
    torch.testing.assert_close(simulated.features, bright.features)


def scored(term, noisy, clean, gain_logit=0.0, clean_logit=0.0, **options):
    steps = spectrum(noisy[None])
    estimate = MaskEstimate(
        steps, torch.full(steps.shape, gain_logit), torch.zeros(steps.shape[:2]) + clean_logit
    )
    mask = torch.ones(1, len(noisy) // 1280, dtype=torch.bool)
    targets = Targets(None, mask, None, None, audio=clean[None])
    outputs = EncoderOutputs(features=None, mask=estimate)
    return term(term.Options(**options), MASKED)(outputs, targets)[0]


def test_the_spectrum_loss_is_zero_at_the_true_gain_and_the_same_at_any_level():
    speech = 0.1 * torch.randn(6400, generator=torch.Generator().manual_seed(0))
    assert scored(SpectrumLoss, 2 * speech, speech).abs().max() < 1e-5
    loud, quiet = (scored(SpectrumLoss, x, x) for x in (speech, speech / 100))
    torch.testing.assert_close(loud, quiet, rtol=1e-3, atol=0)
    # With an exponent of 1, a gain of a half loses a quarter of the power, and that counts twice.
    assert scored(SpectrumLoss, speech, speech, exponent=1).mean() == pytest.approx(0.5, rel=1e-3)
    opposite = scored(SpectrumLoss, -2 * speech, speech, exponent=1).mean()
    assert opposite == pytest.approx(
        0.3 * 1.0, rel=1e-3
    )  # the phase's share of |-x - x|^2 / |2x|^2


def test_the_gate_is_taught_where_the_noise_is_and_most_of_all_on_clean_clips():
    speech, noise = tone(300, 12_800, 16000), tone(1000, 12_800, 16000)
    noise[:7000] = 0
    half_noisy = scored(PassGateLoss, speech + noise, speech, clean_logit=-10.0)
    assert half_noisy[[0, 4, 6, 9]].tolist() == pytest.approx([10, 10, 0, 0], abs=1e-3)
    all_clean = scored(PassGateLoss, speech, speech, clean_logit=-10.0, worst_step_weight=0)
    assert all_clean.tolist() == pytest.approx([60] * 10, abs=1e-2)


def test_one_false_alarm_in_a_clean_clip_costs_every_token():
    speech, logits = tone(300, 12_800, 16000), torch.full((40,), 20.0)
    logits[8:12] = -10
    losses = scored(PassGateLoss, speech, speech, clean_logit=logits)
    assert losses.tolist() == pytest.approx([30, 30, 90] + [30] * 7, abs=1e-2)


def test_the_envelope_loss_counts_noise_within_speech_whatever_the_gain_and_the_level():
    random, time_s = torch.Generator().manual_seed(0), torch.arange(32_000) / 16000
    speech, noise = 0.1 * torch.randn(2, 32_000, generator=random)
    speech = speech * (1 + torch.sin(25 * time_s)) * (time_s < 1)
    noise = noise * (1 + torch.cos(35 * time_s))
    assert scored(EnvelopeLoss, speech, speech, gain_logit=-1.0).abs().max() < 1e-3
    weak, strong = (scored(EnvelopeLoss, speech + gain * noise, speech) for gain in (0.3, 3))
    assert 0 < weak[5:12].max() < 0.2 < 0.5 < strong[5:12].min()
    assert not strong[18:].any()  # a pause
    quiet = scored(EnvelopeLoss, (speech + 3 * noise) / 100, speech / 100, gain_logit=-1.0)
    torch.testing.assert_close(quiet, strong, atol=1e-2, rtol=0)


def test_the_cue_is_scored_only_where_a_mouth_is_shown():
    logits = torch.tensor([[[0.0, 0.0], [torch.nan, torch.nan], [torch.nan, torch.nan]]])
    targets = Targets(None, None, None, None, cue=torch.ones(1, 3, 2))
    loss = LipCueLoss(LipCueLoss.Options(), LIPS)
    value = loss(EncoderOutputs(features=None, cue_logits=logits), targets)
    assert value[0].tolist() == pytest.approx([(2 + 1) * np.log(2) / 2, 0])  # speaking counts twice


def test_a_loss_can_reach_the_mask_through_mimi(mimi):
    model, clip = with_gate(MASKED, passes=False), inputs(3840, masked=True)
    clip.mimi = MimiInput(clip.mimi.audio, partial(MimiOutput.encode, mimi, "distance"))
    targets = Targets(None, None, None, None, latent=torch.zeros(1, 3, 256))
    ThroughMimiLoss(ThroughMimiLoss.Options(), MASKED)(model(clip), targets).sum().backward()
    assert model.mask.fine_gains.weight.grad.abs().sum() > 0
    assert all(parameter.grad is None for parameter in mimi.parameters())


@pytest.mark.parametrize("latents", [True, False])
def test_without_mimis_latents_the_first_guess_decides(latents):
    head = PartConfig(name="correcting", options={"mimi_latents": latents})
    outputs = network(replace(MASKED, head=head))(inputs(4000, masked=True))
    assert torch.equal(outputs.logits, outputs.first_guess) != latents
