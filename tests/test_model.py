import subprocess
import sys
from dataclasses import replace

import pytest
import torch
import torch.nn.functional as F
from helpers import CODEBOOKS, FRACTIONS, PAPER, RESTORING, VARIANTS, inputs, linear_mimi, network
from hypothesis import given, settings
from hypothesis import strategies as st

from avste.errors import InputError
from avste.model.config import ModelConfig
from avste.model.face_check import FaceCheck
from avste.model.filterbank import Filterbank
from avste.model.fusion import FUSIONS
from avste.model.heads import HEADS
from avste.model.inputs import Inputs, MimiInput, MimiOutput
from avste.model.network import Network
from avste.model.video import VIDEO_FRONT_ENDS
from avste.nn.layers import Dropout, PReLU
from avste.options.registry import PartConfig
from avste.streaming import State

PIECES = 4


def cut(tensor, fractions):
    return tensor.tensor_split([round(f * tensor.shape[1]) for f in sorted(fractions)], dim=1)


def mimi_parts(mimi):
    return [mimi.audio] if isinstance(mimi, MimiInput) else [mimi.codes, mimi.latent, mimi.logits]


def from_parts(parts):
    parts = list(parts)
    return MimiInput(*parts, linear_mimi) if len(parts) == 1 else MimiOutput(*parts, CODEBOOKS)


def inputs_for(model, samples, seed=0):
    return inputs(samples, seed, masked=model.mask is not None)


@pytest.mark.parametrize("variant", VARIANTS)
@settings(max_examples=8)
@given(
    samples=st.integers(1, 16_000),
    cuts=st.lists(st.lists(FRACTIONS, min_size=PIECES, max_size=PIECES), min_size=3, max_size=3),
)
@torch.no_grad()
def test_any_chunking_equals_the_whole_clip(variant, samples, cuts):
    """Audio, video and Mimi are each cut at their own places."""
    model, state, parts = network(VARIANTS[variant]), State(), []
    whole = inputs_for(model, samples)
    columns = [cut(whole.audio, cuts[0]), cut(whole.mouth, cuts[1]), cut(whole.present, cuts[1])]
    columns += [cut(part, cuts[2]) for part in mimi_parts(whole.mimi)]
    for index, (audio, mouth, present, *mimi) in enumerate(zip(*columns, strict=True)):
        state.final = index == PIECES
        parts.append(model(Inputs(audio, mouth, present, from_parts(mimi)), state).logits)
    expected = model(whole).logits
    assert expected.shape[1] == -(-samples // 1280)
    torch.testing.assert_close(torch.cat(parts, dim=1), expected, atol=2e-4, rtol=1e-4)


@pytest.mark.parametrize("variant", VARIANTS)
@pytest.mark.parametrize("samples", [200, 6400, 7001])
@torch.no_grad()
def test_a_clip_is_the_same_alone_and_padded_in_a_batch(variant, samples):
    model = network(VARIANTS[variant])
    short, long = inputs_for(model, samples), inputs_for(model, 12_000, seed=1)

    def both(a, b):
        return torch.nn.utils.rnn.pad_sequence([a[0], b[0]], batch_first=True)

    mimi = from_parts(map(both, mimi_parts(short.mimi), mimi_parts(long.mimi)))
    media = map(
        both, (short.audio, short.mouth, short.present), (long.audio, long.mouth, long.present)
    )
    batch = Inputs(*media, mimi, torch.tensor([samples, 12_000]))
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
    model, clip = network(RESTORING), inputs(16_000)
    assert not clip.present.all()
    blanked = replace(clip, mouth=clip.mouth * clip.present[..., None, None])
    assert torch.equal(model(blanked).logits, model(clip).logits)


def later_inputs_replaced(clip, other, frames):
    """`clip` for so many frames, with their 15 ms of filterbank window, and then `other`."""

    def joined(a, b, steps):
        return torch.cat([a[:, :steps], b[:, steps:]], dim=1)

    pairs = zip(mimi_parts(clip.mimi), mimi_parts(other.mimi), strict=True)
    steps = 960 * frames + 360 if isinstance(clip.mimi, MimiInput) else frames // 2
    mimi = from_parts(joined(a, b, steps) for a, b in pairs)
    audio = joined(clip.audio, other.audio, 640 * frames + 240)
    return Inputs(audio, joined(clip.mouth, other.mouth, frames), clip.present, mimi)


@pytest.mark.parametrize("video", VIDEO_FRONT_ENDS)
@pytest.mark.parametrize("fusion", FUSIONS)
@pytest.mark.parametrize("head", HEADS)
@pytest.mark.parametrize(
    "base",
    [
        "avste",
        "avste_in_first_layer",
        "restoring",
        "paper",
        "paper_causal",
        "paper_total",
        "paper_centred",
    ],
)
@torch.no_grad()
def test_every_registered_variant_reports_its_true_lookahead(video, fusion, head, base):
    """Token 3 ends with frame 7. It depends on the last frame that is reported, and on no later."""
    parts = {"video": video, "fusion": fusion, "head": head}
    model = network(replace(VARIANTS[base], **{k: PartConfig(name=v) for k, v in parts.items()}))
    clip, other = inputs_for(model, 16_000), inputs_for(model, 16_000, seed=1)
    clip.present[:] = True

    def token(frames):
        outputs = model(later_inputs_replaced(clip, other, frames))
        return torch.cat([outputs.logits[0, 3], outputs.mimi_codes[0, 3]])

    frames = 8 + int((model.lookahead_ms - 15 - 12) / 40)
    assert torch.equal(token(frames), token(25))
    assert not torch.equal(token(frames - 1), token(25))


def test_reversed_attention_adds_its_lookahead_to_the_encoders():
    config = replace(PAPER, size=replace(PAPER.size, layers=4), lookahead_frames=2)
    assert network(replace(config, fusion=PartConfig(name="soft"))).lookahead_ms == 307
    assert network(replace(config, fusion=PartConfig(name="reversed"))).lookahead_ms == 467


def test_large_has_the_papers_size_and_looks_seconds_ahead():
    with torch.device("meta"):
        large = Network(ModelConfig())
    # The authors' 334,846,186, less the 513,128 that they never use.
    assert sum(parameter.numel() for parameter in large.parameters()) == 334_333_058
    assert large.lookahead_ms == 24 * 4 * 40 - 40 + 15 + 12


@pytest.mark.parametrize(("limit_ms", "chosen_ms"), [(160, 147), (146, 107), (80, 67), (40, 27)])
def test_the_longest_lookahead_within_a_limit_is_chosen(limit_ms, chosen_ms):
    model = network(RESTORING)
    model.limit_lookahead(limit_ms)
    assert model.lookahead_ms == chosen_ms


def test_a_lookahead_that_was_not_trained_is_refused():
    with pytest.raises(InputError, match="offers 187 ms"):
        network(PAPER).limit_lookahead(160)


@pytest.mark.parametrize("keep", [True, False])
@torch.no_grad()
def test_the_gates_decide_between_mimis_codes_and_the_models(keep):
    model, clip = network(RESTORING), inputs(16_000)
    model.head.gates[-1].bias.copy_(torch.tensor([50.0, -50.0]) * (1 if keep else -1))
    model.head.trust.bias.fill_(-50)
    outputs = model(clip)
    torch.testing.assert_close(outputs.logits.exp().sum(-1), torch.ones(1, 13))
    same = model.codes(outputs, CODEBOOKS) == clip.mimi.codes
    assert same[..., 0].tolist() == same[..., 1:].all(-1).tolist() == [[keep] * 13]
    semantic_only = model.codes(outputs, CODEBOOKS, acoustic_from=clip.mimi.codes)
    assert torch.equal(semantic_only[..., 1:], clip.mimi.codes[..., 1:])


@torch.no_grad()
def test_modality_dropout_hides_an_input_from_the_encoder():
    model, clip, other, hidden = (
        network(RESTORING),
        inputs(5000),
        inputs(5000, 1),
        torch.tensor([False]),
    )
    for flag, name in (("keep_audio", "audio"), ("keep_mimi", "mimi")):
        changed = replace(clip, **{name: getattr(other, name)})
        assert not torch.equal(model(changed).features, model(clip).features)
        first, second = (model(replace(x, **{flag: hidden})).features for x in (clip, changed))
        assert torch.equal(first, second)


def test_without_dropout_the_forward_pass_draws_no_random_number():
    model, clip = network(replace(RESTORING, dropout=0.0)).train(), inputs(5000)
    results = [model(clip).logits for _ in range(8)]
    assert all(torch.equal(results[0], result) for result in results)


def test_the_filterbanks_of_a_chirp():
    """The values of code that matched AV-HuBERT's own, which test_parity.py needs vectors for."""
    time_s = torch.arange(3000, dtype=torch.float64) / 16000
    chirp = 0.3 * torch.sin(2 * torch.pi * (200 + 15000 * time_s) * time_s).float()
    expected = [
        [-0.6006, -1.3983, -1.1237, -0.8811, -0.6655],
        [-1.0769, -1.0790, -0.9204, -0.7071, -0.4323],
        [-1.2354, -0.6635, -0.4597, -0.1597, 0.3077],
        [-1.1293, -0.0477, 0.2131, 0.8185, 2.7216],
        [0.6153, 1.1968, 1.3805, -0.9657, -0.9657],
    ]
    features = Filterbank()(chirp[None], None, State(final=True))[0, :, ::25]
    torch.testing.assert_close(features, torch.tensor(expected), atol=1e-3, rtol=0)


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


def test_a_face_is_unfamiliar_if_unlike_those_of_training_or_unseen():
    torch.manual_seed(0)
    check, mixing = FaceCheck(16, 50, 1.3, 0.02, 1e-3), torch.randn(8, 16)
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


@pytest.mark.parametrize("video", ["resnet", "lips"])
def test_a_batch_with_one_visible_frame_trains(video):
    options = {"downscale": 9} if video == "lips" else {}  # so that it too ends in one pixel
    size = replace(PAPER.size, video_downscale=3)
    model = network(replace(PAPER, size=size, video=PartConfig(name=video, options=options)))
    clip = inputs(6400)
    clip.present = torch.arange(10)[None] == 4
    model.train()(clip).logits.sum().backward()
    assert all(p.grad.isfinite().all() for p in model.parameters() if p.grad is not None)
    assert all(buffer.isfinite().all() for buffer in model.buffers())
