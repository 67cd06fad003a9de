import argparse
import json
import logging
import os
from collections import OrderedDict
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch
from helpers import PAPER, RESTORING, ROOT, TINY, inputs, network
from omegaconf import OmegaConf
from safetensors.torch import save_file

import avste
from avste.errors import InputError
from avste.io import hub
from avste.io.pickles import unpickle
from avste.model import checkpoint
from avste.model.config import ModelConfig, Size
from avste.model.initialise import initialise
from avste.model.network import Network
from avste.options.registry import PartConfig
from avste.streaming import State


@pytest.mark.parametrize("config", [PAPER, RESTORING])
def test_a_checkpoint_describes_its_own_model(config, tmp_path):
    saved, clip = network(config), inputs(4000)
    checkpoint.save(saved, tmp_path / "a.safetensors")
    loaded = checkpoint.load(tmp_path / "a.safetensors")
    assert loaded.config == saved.config
    assert torch.equal(loaded(clip).logits, saved(clip).logits)


def test_the_shipped_model_opens_and_is_small():
    path = ROOT / "checkpoints/grid.safetensors"
    assert path.stat().st_size <= 20e6
    assert avste.load(path).lookahead_ms <= 160


@pytest.mark.parametrize("content", [b"", b"not a model", b"PK\x03\x04 cut short"])
def test_a_damaged_file_is_refused(content, tmp_path):
    (tmp_path / "model.pt").write_bytes(content)
    with pytest.raises(InputError, match="damaged"):
        avste.load(tmp_path / "model.pt")


def test_a_file_from_a_later_release_is_refused(tmp_path):
    save_file({}, tmp_path / "a.safetensors", {"avste": json.dumps({"version": 99})})
    with pytest.raises(InputError, match="format version 99"):
        avste.load(tmp_path / "a.safetensors")


def test_a_pickle_with_a_damaged_class_name_is_refused(tmp_path):
    torch.save({"model": {"a": torch.ones(1)}}, tmp_path / "a.pt")
    data = (tmp_path / "a.pt").read_bytes()
    (tmp_path / "a.pt").write_bytes(data.replace(b"FloatStorage", b"Float\0torage"))
    with pytest.raises(InputError, match="damaged"):
        avste.load(tmp_path / "a.pt")


def test_a_fusion_that_is_no_name_is_refused(tmp_path):
    model = network(PAPER)
    model.config = replace(PAPER, fusion=PartConfig(name=[]))
    checkpoint.save(model, tmp_path / "a.safetensors")
    with pytest.raises(InputError, match="no fusion is registered"):
        avste.load(tmp_path / "a.safetensors")


@pytest.mark.parametrize("protocol", [2, 4])
def test_loading_runs_no_code(tmp_path, protocol):
    class Trap:
        def __init__(self, call, *arguments):
            self.recipe = call, arguments

        def __reduce__(self):
            return self.recipe

    for trap in (Trap(os.mkdir, str(tmp_path / "ran")), Trap(exec, f"open('{tmp_path}/ran', 'w')")):
        torch.save({"model": {}, "cfg": trap}, tmp_path / "trap.pt", pickle_protocol=protocol)
        with pytest.raises(InputError):
            avste.load(tmp_path / "trap.pt")
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize(
    ("name", "wanted"),
    [
        ("bgdv99/av-ste", ("bgdv99/av-ste", "avste.pt")),
        ("avste.pt", ("bgdv99/av-ste", "avste.pt")),
        (
            "bgdv99/av-ste/avste_lrs3_interference.pt",
            ("bgdv99/av-ste", "avste_lrs3_interference.pt"),
        ),
        ("hf://someone/models/a/b.safetensors", ("someone/models", "a/b.safetensors")),
    ],
)
def test_hub_names(name, wanted, monkeypatch):
    monkeypatch.setattr(hub, "download", lambda *arguments: arguments)
    assert checkpoint.locate(name) == wanted


@pytest.mark.parametrize(
    ("source", "target", "new", "left_over"),
    [
        (RESTORING, replace(RESTORING, dropout=0.3, any_lookahead=False), "none", "none"),
        (RESTORING, replace(RESTORING, without=["face_check"]), "none", "head.face_check"),
        (RESTORING, replace(RESTORING, modalities="audio"), "none", "head.face_check"),
        (replace(RESTORING, mimi_input=False), RESTORING, "mimi_projection", "none"),
        (RESTORING, replace(RESTORING, size=replace(TINY, layers=3)), "encoder.layers.2", "none"),
        (
            PAPER,
            replace(PAPER, fusion=PartConfig(name="hard")),
            "none",
            "fusion.gate_hidden, fusion.gate_out, fusion.prior_weight",
        ),
        (
            PAPER,
            RESTORING,
            "downsample.weight, head, mimi_projection",
            "downsample.weight, fusion, head",
        ),
    ],
)
def test_init_loads_all_that_fits_and_lists_the_rest(
    source, target, new, left_over, caplog, monkeypatch
):
    monkeypatch.setattr(logging.getLogger("avste"), "propagate", True)
    caplog.set_level(logging.INFO, "avste")
    saved, model = network(source), network(target, seed=1)
    checkpoint.save(saved, Path("a.safetensors"))
    fresh = initialise(model, "a.safetensors")
    assert f"New: {new}. Left over: {left_over}." in caplog.text
    for name, tensor in model.state_dict().items():
        assert name in fresh or torch.equal(tensor, saved.state_dict()[name])


class TestFairseqFiles:
    @pytest.fixture
    def pretrained(self, vectors):
        saved = unpickle(vectors["avhubert_tiny.pt"])
        return {"cfg": saved["cfg"], "model": saved["model"]}

    @pytest.mark.parametrize(
        "settings", [dict, OmegaConf.create, lambda d: argparse.Namespace(**d)]
    )
    @pytest.mark.parametrize("protocol", [2, 4, 5])
    def test_a_fine_tuned_recogniser_gives_the_same_encoder(
        self, vectors, pretrained, settings, protocol
    ):
        tensors = {f"encoder.w2v_model.{k}": v for k, v in pretrained["model"].items()}
        tensors["decoder.embed_tokens.weight"] = torch.zeros(3)
        config = settings({"model": {"_name": "av_hubert_seq2seq", "unheard_of": 1}})
        extras = {"best": np.float64(3), "history": np.arange(3)}
        saved = {"cfg": config, "model": OrderedDict(tensors), "extra_state": extras}
        torch.save(saved, "tuned.pt", pickle_protocol=protocol)
        expected = checkpoint.read(vectors["avhubert_tiny.pt"])[1]
        torch.testing.assert_close(checkpoint.read("tuned.pt")[1], expected)

    def test_every_tensor_is_accounted_for(self, vectors, pretrained):
        model = Network(checkpoint.read(vectors["avhubert_tiny.pt"])[0])
        torch.save(
            pretrained | {"model": pretrained["model"] | {"odd.weight": torch.zeros(1)}}, "a.pt"
        )
        with pytest.raises(InputError, match=r"odd\.weight, which has no place"):
            initialise(model, "a.pt")
        del pretrained["model"]["encoder.pos_conv.0.bias"]
        torch.save(pretrained, "b.pt")
        new = [name for name in initialise(model, "b.pt") if name.startswith("encoder.")]
        assert new == ["encoder.position.bias"]

    def test_parts_that_the_authors_settings_turn_off_are_left_out(self, vectors):
        saved, expected = (
            unpickle(vectors["avste_tiny.pt"]),
            checkpoint.read(vectors["avste_tiny.pt"]),
        )
        saved = {"cfg": saved["cfg"], "model": saved["model"]}
        for name in (
            "cross_attn_fuser.speaker_logit_bias",
            "pred_coding_head.0",
            "speaker_encoder",
        ):
            saved["model"][f"encoder.{name}.weight"] = torch.zeros(1)
        torch.save(saved, "a.pt", pickle_protocol=4)
        config, weights = checkpoint.read("a.pt")
        assert config == expected[0]
        torch.testing.assert_close(weights, expected[1], atol=0, rtol=0)
        saved["model"]["encoder.mimi_head.net.4.weight"] = torch.zeros(1)  # a hidden layer's
        torch.save(saved, "b.pt")
        with pytest.raises(InputError, match="which has no place"):
            checkpoint.read("b.pt")

    def test_the_wrong_size_or_kind_gets_one_line(self, vectors):
        with torch.device("meta"):
            base = Network(ModelConfig(size=Size(layers=12, width=768, heads=12, ffn_width=3072)))
        with pytest.raises(InputError, match="3 layers of width 128, and the model has 12 layers"):
            initialise(base, vectors["avhubert_tiny.pt"])
        with pytest.raises(InputError, match="encoder alone"):
            avste.load(vectors["avhubert_tiny.pt"])

    @pytest.mark.parametrize("name", ["paper", "avste"])
    @torch.no_grad()
    def test_causal_kernels_keep_the_past_taps_at_their_time(self, vectors, name):
        """Where the future is empty, or a copy of the present, they give the centred result."""
        path = vectors["avhubert_tiny.pt"]
        config = checkpoint.read(path)[0]
        causal = replace(RESTORING if name == "avste" else PAPER, size=config.size)
        centred, causal = (Network(c).eval() for c in (config, causal))
        for model in (centred, causal):
            initialise(model, path)

        x = torch.randn(1, 100, 128)
        ends = [model.encoder.position(x, State(final=True))[:, -1] for model in (centred, causal)]
        torch.testing.assert_close(*ends, atol=1e-4, rtol=0)
        mouth, present = (
            inputs(6400).mouth[:, [0, 1, 2, 3, 4, 4, 4], :88, :88],
            torch.ones(1, 7, dtype=bool),
        )
        fifth = [
            m.encoder.video(mouth, present, State(final=True))[:, 4] for m in (centred, causal)
        ]
        torch.testing.assert_close(*fifth, atol=1e-4, rtol=0)
