"""A model that is packed for fast inference is still an ordinary torch module."""

import copy
import pickle
import re
from dataclasses import replace
from pathlib import Path

import pytest
import torch
from helpers import CODEBOOKS, PAPER, RESTORING, ROOT, inputs, network

import avste
from avste.codec.quantizer import distances
from avste.model import checkpoint
from avste.nn import kernels
from avste.runtime.hardware import has_int8
from avste.streaming import State

PRECISIONS = ["fp32", "bf16", *["int8"] * has_int8(torch.device("cpu"))]
WIDE = replace(PAPER, size=replace(PAPER.size, video_channels=32))  # with packed convolutions


@pytest.fixture(params=["private", "plain"])
def operators(request, monkeypatch):
    """With torch's private operators, and as on a torch that has none."""
    kernels._works.cache_clear()
    if request.param == "plain":
        for namespace in ("mkldnn", "onednn"):
            monkeypatch.setattr(torch.ops, namespace, object())
    yield
    kernels._works.cache_clear()


@pytest.mark.parametrize("precision", PRECISIONS)
@pytest.mark.parametrize("samples", [1280, 16_000])
@torch.no_grad()
def test_a_packed_model_computes_the_same(operators, precision, samples):
    clip = inputs(samples)
    packed, plain = network(WIDE).for_inference(precision)(clip).logits, network(WIDE)(clip).logits
    torch.testing.assert_close(packed, plain, atol=1e-3 if precision == "fp32" else 0.3, rtol=0)
    assert precision == "fp32" or (packed - plain).abs().max() > 1e-3


@pytest.mark.parametrize("precision", PRECISIONS)
def test_a_loaded_model_shows_its_parameters_and_can_be_copied_and_saved(precision, clip):
    saved = network(RESTORING)
    checkpoint.save(saved, Path("a.safetensors"))
    enhancer = avste.load("a.safetensors", precision=precision)
    torch.testing.assert_close(
        dict(enhancer.network.named_parameters()), dict(saved.named_parameters())
    )
    checkpoint.save(enhancer.network, Path("b.safetensors"))
    assert Path("b.safetensors").read_bytes() == Path("a.safetensors").read_bytes()
    with torch.no_grad():
        expected = enhancer.network(inputs(4000)).logits
        for twin in (copy.deepcopy(enhancer.network), pickle.loads(pickle.dumps(enhancer.network))):
            assert torch.equal(twin(inputs(4000)).logits, expected)


def test_a_packed_model_has_the_plain_ones_gradients():
    models = network(WIDE).for_inference("bf16"), network(WIDE)
    for model in models:
        model(inputs(4000)).logits.square().sum().backward()
    torch.testing.assert_close(*([p.grad for p in model.parameters()] for model in models))


@pytest.mark.parametrize("how", ["load_state_dict", "assign", "data"])
@torch.no_grad()
def test_a_packed_model_follows_its_weights(how):
    model, other, clip = network(WIDE).for_inference(), network(WIDE, seed=1), inputs(4000)
    model(clip)
    if how == "data":
        for own, new in zip(model.state_dict().values(), other.state_dict().values(), strict=True):
            own.data.copy_(new)
        model.eval()
    else:
        model.load_state_dict(other.state_dict(), assign=how == "assign")
    torch.testing.assert_close(model(clip).logits, other(clip).logits, atol=1e-3, rtol=0)


def test_distances_to_the_codewords_have_their_true_gradient():
    latent = torch.randn(3, 256, requires_grad=True)
    ours, theirs = distances(latent, CODEBOOKS, 0), (latent[:, None] - CODEBOOKS[0]).norm(dim=-1)
    torch.testing.assert_close(ours, theirs)
    gradients = (torch.autograd.grad(y.mean(-1).sum(), latent) for y in (ours, theirs))
    torch.testing.assert_close(*gradients)


def test_mimis_decoder_passes_a_gradient_to_its_input(mimi):
    x, plain = torch.randn(1, 4, 512, requires_grad=True), copy.deepcopy(mimi.decoder).train()
    outputs = (stack(x, State(final=True)).square().sum() for stack in (mimi.decoder, plain))
    torch.testing.assert_close(*(torch.autograd.grad(y, x) for y in outputs))


def test_only_one_module_calls_torchs_private_operators():
    private = re.compile(r'(?<!")torch\.(ops|(\w+\.)*_[A-Za-z])')  # in quotes it is a pickle's name
    users = [p.name for p in (ROOT / "avste").rglob("*.py") if private.search(p.read_text())]
    assert users == ["kernels.py"]
