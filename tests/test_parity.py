"""Against the outputs of AV-HuBERT's and the AV-STE authors' own code."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from helpers import CODEBOOKS

import avste
from avste.codec.logits import token_logits
from avste.evaluation import authors
from avste.media.resample import resample
from avste.model import checkpoint
from avste.model.filterbank import Filterbank
from avste.model.initialise import initialise
from avste.model.inputs import Inputs, MimiOutput
from avste.model.network import Network
from avste.streaming import State


def close(ours, reference):
    np.testing.assert_allclose(ours[0].detach().numpy(), reference, atol=1e-4, rtol=0)


def as_inputs(io, frames=50, logits=None):
    audio = torch.from_numpy(io["wav"] / np.float32(32768))[None]
    logits = (
        torch.zeros(1, 25, 2048) if logits is None else torch.from_numpy(logits).float()[None, 1::2]
    )
    codes = torch.zeros(1, logits.shape[1], 8, dtype=torch.int64)
    mouth, present = (
        torch.from_numpy(io["frames"])[None, :frames],
        torch.ones(1, frames, dtype=bool),
    )
    return Inputs(
        audio,
        mouth,
        present,
        MimiOutput(codes, torch.zeros(1, logits.shape[1], 256), logits, CODEBOOKS),
    )


def taps(**modules):
    """What each module returns, by name."""
    seen = {}
    for name, module in modules.items():
        module.register_forward_hook(lambda _, __, out, name=name: seen.update({name: out}))
    return seen


def test_filterbanks(vectors):
    io = vectors["avhubert_tiny_io"]
    close(Filterbank()(as_inputs(io).audio, None, State(final=True)), io["audio_feats"])
    edge = torch.from_numpy(io["edge_wav"] / np.float32(32768))[None]
    padded = torch.nn.functional.pad(edge, (0, 6400 - 5003))
    close(Filterbank()(edge, None, State(final=True)), io["edge_audio_feats"][:8])
    close(Filterbank()(padded, torch.tensor([5003]), State(final=True)), io["edge_audio_feats"])


@pytest.mark.parametrize(
    ("modalities", "key"), [("both", "out_av"), ("audio", "out_a"), ("video", "out_v")]
)
@torch.no_grad()
def test_avhubert(vectors, modalities, key):
    io, path = vectors["avhubert_tiny_io"], vectors["avhubert_tiny.pt"]
    model = Network(replace(checkpoint.read(path)[0], modalities=modalities)).eval()
    initialise(model, path)
    encoder = model.encoder
    seen = taps(trunk=encoder.video.blocks[-1], joined=encoder.join, positioned=encoder.position)
    close(encoder(as_inputs(io), State(final=True), None)[0], io[key])
    if modalities == "both":
        close(seen["trunk"].mean((2, 3))[None], io["resnet_out"])
        close(seen["joined"], io["encoder_in"])
        close(seen["positioned"] - seen["joined"], io["pos_conv_out"])


@pytest.mark.parametrize(
    ("case", "frames", "logits", "modalities"),
    [
        ("even", 50, "noisy_logits", "both"),
        ("odd", 37, "noisy_logits", "both"),
        ("cosine", 50, "cosine_logits", "both"),
        ("audio_only", 50, "noisy_logits", "audio"),
        ("video_only", 50, "noisy_logits", "video"),
    ],
)
@torch.no_grad()
def test_avste(vectors, case, frames, logits, modalities):
    io, model = vectors["avste_tiny_io"], checkpoint.load(vectors["avste_tiny.pt"])
    model.config.modalities = modalities
    # The authors drop an odd last frame before fusion, where we make one more token of it.
    model.downsample.register_forward_hook(lambda _, __, out: out[:, : frames // 2])
    fusion = model.fusion
    seen = taps(
        backbone=model.encoder,
        downsampled=model.downsample,
        token_embed=fusion.project,
        cross_attended=fusion.norm,
        fusion=fusion,
        learned=fusion.gate_out,
    )
    outputs = model(as_inputs(io, frames, io[logits][:frames]))
    prior = (outputs.gate.logit() - seen["learned"][..., 0]) / fusion.prior_weight
    seen |= {"fused": seen["fusion"].features, "logits_12p5": outputs.logits}
    seen |= {"gate": outputs.gate, "entropy_prior": prior, "backbone": seen["backbone"][0]}
    for key in (key for key in io if key.startswith(f"{case}_") and key != logits):
        name = key.removeprefix(f"{case}_")
        if name == "tokens_25hz":
            assert outputs.logits[0].argmax(-1).tolist() == io[key][::2][: frames // 2].tolist()
        else:
            close(seen[name], io[key].reshape(seen[name].shape[1:]))


@torch.no_grad()
def test_cut_to_its_video_an_odd_clip_gives_the_tokens_that_the_authors_score(vectors):
    io, model = vectors["avste_tiny_io"], checkpoint.load(vectors["avste_tiny.pt"])
    inputs = as_inputs(io, logits=io["noisy_logits"])
    inputs.video_frames = torch.tensor([37])
    logits = model(inputs).logits
    close(logits[:, :18], io["odd_logits_12p5"])
    tokens = authors.semantic_tokens(logits[0].argmax(-1), 37)
    assert tokens.tolist() == io["odd_tokens_25hz"][::2].tolist()


def test_from_raw_input_to_the_authors_tokens(vectors, mimi):
    io, enhancer = vectors["avste_tiny_end_to_end"], avste.load(vectors["avste_tiny.pt"])
    audio, seen = io["wav"] / np.float32(32768), taps(head=enhancer.network.head)
    codes = enhancer.enhance(audio, 16000, io["frames"])
    assert codes[0].tolist() == io["tokens"].tolist()
    close(seen["head"].logits, io["logits"])
    assert enhancer.lookahead_ms == 3 * 4 * 40 - 40 + 15 + 12

    encoded = mimi.encode(torch.from_numpy(resample(audio, 16000, 24000))[None])
    assert torch.equal(codes[1:], encoded.codes[0, 1:])
    released = token_logits("release", encoded.conv_latent, mimi.codebooks, State())
    # Both are rounded to fp16, so a value on the edge may differ by one of its steps.
    np.testing.assert_allclose(released[0], io["mimi_logits"][:36], atol=1e-4, rtol=2**-10)


def test_the_authors_model_streams_exactly(vectors):
    io, enhancer = vectors["avste_tiny_end_to_end"], avste.load(vectors["avste_tiny.pt"])
    stream = enhancer.stream(16000)
    pieces = zip(np.split(io["wav"], 12), np.split(io["frames"], 12), strict=True)
    codes = torch.cat([*(stream.push(*piece) for piece in pieces), stream.flush()], dim=1)
    assert codes[0].tolist() == io["tokens"].tolist()
