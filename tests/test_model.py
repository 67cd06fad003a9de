import subprocess
import sys
from dataclasses import replace

import pytest
import torch
import torch.nn.functional as F
from helpers import AVSTE, CODEBOOKS, FRACTIONS, PAPER, VARIANTS, inputs, network
from hypothesis import given, settings
from hypothesis import strategies as st

from avste.errors import InputError
from avste.model.config import ModelConfig
from avste.model.familiarity import Familiarity
from avste.model.frozen import freeze
from avste.model.inputs import Heard, Inputs, Targets
from avste.model.kernels import Dropout, PReLU
from avste.model.network import Network
from avste.runtime.hardware import has_int8
from avste.streaming import State

PIECES = 4


def cut(tensor, fractions):
    return tensor.tensor_split([round(f * tensor.shape[1]) for f in sorted(fractions)], dim=1)


def heard_parts(heard):
    return heard.codes, heard.latent, heard.logits


@pytest.mark.parametrize("variant", VARIANTS)
@settings(max_examples=8)
@given(
    samples=st.integers(1, 16_000),
    cuts=st.lists(st.lists(FRACTIONS, min_size=PIECES, max_size=PIECES), min_size=3, max_size=3),
)
@torch.no_grad()
def test_any_chunking_equals_the_whole_clip(variant, samples, cuts):
    """Audio, video and Mimi are each cut at their own places."""
    model, whole, state, parts = network(VARIANTS[variant]), inputs(samples), State(), []
    columns = [cut(whole.audio, cuts[0]), cut(whole.mouth, cuts[1]), cut(whole.present, cuts[1])]
    columns += [cut(part, cuts[2]) for part in heard_parts(whole.heard)]
    for index, (audio, mouth, present, *heard) in enumerate(zip(*columns, strict=True)):
        state.final = index == PIECES
        parts.append(model(Inputs(audio, mouth, present, Heard(*heard, CODEBOOKS)), state).logits)
    expected = model(whole).logits
    assert expected.shape[1] == -(-samples // 1280)
    torch.testing.assert_close(torch.cat(parts, dim=1), expected, atol=2e-4, rtol=1e-4)


@pytest.mark.parametrize("variant", VARIANTS)
@pytest.mark.parametrize("samples", [200, 6400, 7001])
@torch.no_grad()
def test_a_clip_is_the_same_alone_and_padded_in_a_batch(variant, samples):
    model, short, long = network(VARIANTS[variant]), inputs(samples), inputs(12_000, seed=1)

    def both(a, b):
        return torch.nn.utils.rnn.pad_sequence([a[0], b[0]], batch_first=True)

    heard = Heard(*map(both, heard_parts(short.heard), heard_parts(long.heard)), CODEBOOKS)
    media = map(
        both, (short.audio, short.mouth, short.present), (long.audio, long.mouth, long.present)
    )
    batch = Inputs(*media, heard, torch.tensor([samples, 12_000]))
    alone = model(short).logits
    torch.testing.assert_close(
        model(batch).logits[:1, : alone.shape[1]], alone, atol=2e-4, rtol=1e-4
    )


@pytest.mark.parametrize("modalities", ["audio", "video"])
@torch.no_grad()
def test_a_modality_that_is_left_out_has_no_effect(modalities):
    model, first, second = (
        network(replace(PAPER, modalities=modalities)),
        inputs(5000),
        inputs(5000, 1),
    )
    unused, used = ("mouth", "audio") if modalities == "audio" else ("audio", "mouth")
    logits = model(first).logits
    assert torch.equal(model(replace(first, **{unused: getattr(second, unused)})).logits, logits)
    assert not torch.equal(model(replace(first, **{used: getattr(second, used)})).logits, logits)


@torch.no_grad()
def test_the_pixels_of_a_missing_frame_have_no_effect():
    model, clip = network(AVSTE), inputs(16_000)
    assert not clip.present.all()
    blanked = replace(clip, mouth=clip.mouth * clip.present[..., None, None])
    assert torch.equal(model(blanked).logits, model(clip).logits)


@pytest.mark.parametrize("variant", ["avste", "avste_in_first_layer", "paper", "paper_centred"])
def test_the_computed_lookahead_is_the_true_reach(variant):
    """By the gradient of token 3, which ends with frame 7."""
    model, clip = network(VARIANTS[variant]), inputs(16_000)
    clip.present[:] = True
    normalised = []
    normalise = model.encoder.video._normalise
    model.encoder.video._normalise = lambda mouth: normalised[0]
    normalised.append(normalise(clip.mouth).requires_grad_())
    outputs = model(clip)
    outputs.parts.get("guess", outputs.logits)[0, 3, 0].backward()
    last_frame = normalised[0].grad[0].abs().sum((1, 2)).nonzero().max().item()
    own = model.encoder.future_frames(model.lookahead_frames)
    assert last_frame - 7 == own + model.downsample.future_frames(model.lookahead_frames)
    assert 40 * (last_frame - 7) + 15 + 12 <= model.lookahead_ms


def test_large_has_the_papers_size_and_looks_seconds_ahead():
    with torch.device("meta"):
        large = Network(ModelConfig())
    # The authors' 334,846,186, less the 513,128 that they never use.
    assert sum(parameter.numel() for parameter in large.parameters()) == 334_333_058
    assert large.lookahead_ms == 24 * 4 * 40 - 40 + 15 + 12


@pytest.mark.parametrize(("limit_ms", "chosen_ms"), [(160, 147), (146, 107), (80, 67), (40, 27)])
def test_the_longest_lookahead_within_a_limit_is_chosen(limit_ms, chosen_ms):
    model = network(AVSTE)
    model.limit_lookahead(limit_ms)
    assert model.lookahead_ms == chosen_ms


def test_a_lookahead_that_was_not_trained_is_refused():
    with pytest.raises(InputError, match="offers 187 ms"):
        network(PAPER).limit_lookahead(160)


@pytest.mark.parametrize("keep", [True, False])
@torch.no_grad()
def test_the_gates_decide_between_mimis_codes_and_the_models(keep):
    model, clip = network(AVSTE), inputs(16_000)
    model.head.gates[-1].bias.copy_(torch.tensor([50.0, -50.0]) * (1 if keep else -1))
    model.head.trust.bias.fill_(-50)
    outputs = model(clip)
    torch.testing.assert_close(outputs.logits.exp().sum(-1), torch.ones(1, 13))
    same = model.head.codes(outputs, CODEBOOKS, acoustic=True) == clip.heard.codes
    assert same[..., 0].tolist() == same[..., 1:].all(-1).tolist() == [[keep] * 13]
    semantic_only = model.head.codes(outputs, CODEBOOKS, acoustic=False)
    assert torch.equal(semantic_only[..., 1:], clip.heard.codes[..., 1:])


@pytest.mark.parametrize(("precision", "tolerance"), [("fp32", 1e-3), ("bf16", 0.3), ("int8", 0.3)])
@pytest.mark.parametrize("samples", [1280, 16_000])
@torch.no_grad()
def test_a_frozen_model_computes_the_same(precision, tolerance, samples):
    if precision == "int8" and not has_int8(torch.device("cpu")):
        pytest.skip("this CPU has no VNNI")
    config = replace(PAPER, size=replace(PAPER.size, video_channels=32))  # with packed kernels
    clip = inputs(samples)
    frozen = freeze(network(config), precision)(clip).logits
    torch.testing.assert_close(frozen, network(config)(clip).logits, atol=tolerance, rtol=0)


def test_every_output_with_a_gradient_reaches_the_loss():
    """Otherwise several processes would wait for a gradient that never comes."""
    for config in (AVSTE, replace(AVSTE, without=["first_guess", "keep_gate"]), PAPER):
        model, clip = network(config), inputs(4000)
        outputs = model(clip)
        loss = model.head.loss(
            outputs, Targets(clip.heard.codes, torch.tensor([False]), CODEBOOKS), 0.0
        ).sum()
        tensors = [outputs.logits, outputs.gate, *outputs.parts.values()]
        parameters = list(model.parameters())
        options = {"retain_graph": True, "allow_unused": True}
        reached, wanted = (
            [g is not None for g in torch.autograd.grad(y, parameters, **options)]
            for y in (loss, sum(x.sum() for x in tensors))
        )
        assert reached == wanted


def test_our_prelu_is_torchs():
    layer = PReLU(5)
    layer.weight.data = torch.randn(5)
    x = torch.randn(30, 5, 40, 7).contiguous(memory_format=torch.channels_last).requires_grad_()
    ours, theirs, upstream = layer(x), F.prelu(x, layer.weight), torch.randn_like(x)
    torch.testing.assert_close(ours, theirs)
    torch.testing.assert_close(
        *(torch.autograd.grad(y, [x, layer.weight], upstream) for y in (ours, theirs))
    )


def test_our_dropout_drops_its_share_and_keeps_the_mean():
    torch.manual_seed(0)
    dropped = Dropout(0.1)(torch.ones(50_000, 4))
    assert (dropped == 0).float().mean(0).tolist() == pytest.approx([0.1] * 4, abs=0.005)
    assert dropped.mean().item() == pytest.approx(1, abs=0.005)


def test_models_and_the_step_import_without_hydra_or_media_libraries():
    check = (
        "import sys, avste.model.checkpoint, avste.training.objective;"
        "print(sorted({'hydra', 'av', 'soundfile', 'soxr', 'cv2'} & set(sys.modules)))"
    )
    assert subprocess.check_output([sys.executable, "-c", check], text=True).strip() == "[]"


def test_a_face_is_strange_if_unlike_those_of_training_or_unseen():
    torch.manual_seed(0)
    check, mixing = Familiarity(16), torch.randn(8, 16)
    for _ in range(400):
        check(3 + torch.randn(2, 20, 8) @ mixing, State(final=True))
    known = 3 + torch.randn(1, 199, 8) @ mixing
    lost = known * (torch.arange(199) < 100)[:, None]
    alike, other, gone = check.eval()(torch.cat([known, known + 1, lost]), State(final=True))
    assert not alike[10:].any()
    assert other.all()
    assert gone[60:].tolist() == [False] * 14 + [True] * 26  # two seconds after its last frame

    state, pieces = State(), lost.split(7, dim=1)
    live = [check(piece, state) for piece in pieces] + [
        check(lost[:, :0], State(True, state.memory))
    ]
    assert torch.equal(torch.cat(live, dim=1)[0], gone)
