"""The fixed step, in torch and in ONNX Runtime, gives what the engine gives."""

import logging
import os
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import onnx
import pytest
import torch
from helpers import PAPER, RESTORING, VARIANTS, blocks, network, refusal
from hypothesis import given, settings
from hypothesis import strategies as st
from test_streams import assert_same, recording

import avste
from avste.cli import main
from avste.live import export, runtimes
from avste.live.enhancer import Enhancer
from avste.live.step import Step
from avste.media.resample import Resampler, push_together
from avste.nn.attention import AttentionWindow, attend
from avste.streaming import State


def stepped(config, **options):
    enhancer = Enhancer(network(config).for_inference(), **options)
    enhancer.runtime = runtimes.Runtime(Step(enhancer.engine))
    return enhancer


@pytest.fixture(scope="module")
def in_torch():
    return stepped(VARIANTS["avste"])


@pytest.fixture(scope="module")
def general():
    return avste.load(compiled=True)


def live(enhancer, audio, mouth, present=None):
    """The results of 80 ms pieces, and whether the stream ended up in the fixed step."""
    stream, present = (
        enhancer.stream(16000),
        np.ones(len(mouth), bool) if present is None else present,
    )
    pieces = zip(*(np.split(x, len(mouth) // 2) for x in (audio, mouth, present)), strict=True)
    parts = [stream.push_with_confidence(*piece) for piece in pieces]
    fixed = bool(stream._batch._rows and stream._batch._rows.rows)
    return [*parts, stream.flush_with_confidence()], fixed


def check_stream(enhancer, seconds):
    audio, mouth = recording(seconds)
    present = np.arange(len(mouth)) % 7 < 4
    parts, fixed = live(enhancer, audio, mouth, present)
    whole = enhancer.enhance_with_confidence(audio, 16000, mouth, present)
    assert fixed
    assert_same([part.codes for part in parts], whole.codes)
    assert torch.equal(torch.cat([part.changed for part in parts]), whole.changed)
    torch.testing.assert_close(torch.cat([p.audio for p in parts]), whole.audio, atol=1e-4, rtol=0)


def check_batch(enhancer, schedule, capacity):
    """In each round some streams push some tokens, and one may leave and start again."""
    batch, streams, rounds = enhancer.batch(capacity), {}, iter(range(1000))

    def leave(name):
        (audio, mouth), at, parts = streams.pop(name)
        last = batch.leave(name).codes
        if at:
            assert_same(
                [*parts, last], enhancer.enhance(audio[: 1280 * at], 16000, mouth[: 2 * at])
            )

    for pushed, leaving in schedule:
        pieces = {}
        for name, tokens in pushed.items():
            if name not in streams:
                batch.join(name, 16000)
                streams[name] = [recording(6, seed=next(rounds)), 0, []]
            (audio, mouth), at, _ = streams[name]
            pieces[name] = audio[1280 * at :][: 1280 * tokens], mouth[2 * at :][: 2 * tokens]
            streams[name][1] += tokens
        for name, result in batch.push(pieces).items():
            streams[name][2].append(result.codes)
        if leaving in streams:
            leave(leaving)
    for name in list(streams):
        leave(name)


@settings(max_examples=60)
@given(
    past=st.none() | st.integers(0, 6),
    future=st.none() | st.integers(0, 3),
    paces=st.lists(st.tuples(st.integers(0, 9), st.integers(0, 9)), max_size=12),
)
def test_attention_on_a_stream_equals_a_dense_mask_at_any_pace(past, future, paces):
    queries, keys, values = torch.randn(3, 2, 30, 2, 4, generator=torch.Generator().manual_seed(0))
    behind = torch.arange(30)[:, None] - torch.arange(30)
    visible = (behind <= (30 if past is None else past)) & (
        behind >= -(30 if future is None else future)
    )
    dense = torch.nn.functional.scaled_dot_product_attention(
        *(x.transpose(1, 2) for x in (queries, keys, values)), visible
    )
    state, parts, q, k = State(), [], 0, 0
    for index, (more_q, more_k) in enumerate([*paces, (30, 30)]):
        state.final = index == len(paces)
        piece = queries[:, q : q + more_q], keys[:, k : k + more_k], values[:, k : k + more_k]
        parts.append(attend(state, 0, *piece, AttentionWindow(past, future)))
        q, k = q + more_q, k + more_k
    torch.testing.assert_close(torch.cat(parts, dim=1), dense.transpose(1, 2).flatten(2))


BOUNDED = [name for name, config in VARIANTS.items() if config.past_frames is not None]


@pytest.mark.parametrize("variant", BOUNDED)
def test_every_bounded_model_has_a_fixed_step_that_equals_the_whole_clip(variant):
    check_stream(stepped(VARIANTS[variant]), 0.96)


def test_so_has_one_that_leaves_the_acoustic_codes():
    check_stream(stepped(VARIANTS["avste"], restore_acoustic=False), 0.96)


ROUND = st.tuples(
    st.dictionaries(st.sampled_from("abc"), st.sampled_from([1, 1, 1, 2, 5]), min_size=2),
    st.sampled_from([None] * 6 + ["a", "b"]),
)


@settings(max_examples=3)
@given(schedule=st.lists(ROUND, min_size=8, max_size=10), any_rows=st.booleans())
def test_streams_join_rest_and_leave_without_affecting_each_other(in_torch, schedule, any_rows):
    in_torch.runtime.any_rows = any_rows
    check_batch(in_torch, schedule, capacity=1)


def test_within_its_capacity_a_batch_keeps_its_memory(in_torch):
    batch, piece = in_torch.batch(3), recording(0.08)
    before = [(x.data_ptr(), x.shape) for x in batch._rows.state]
    for names in ("a", "ab", "abc", "ac", "acd"):
        for name in set(batch._intakes) - set(names):
            batch.leave(name)
        for name in set(names) - set(batch._intakes):
            batch.join(name, 16000)
        for _ in range(4):
            batch.push(dict.fromkeys(names, piece))
    assert set(batch._rows.rows) == set("acd")
    assert [(x.data_ptr(), x.shape) for x in batch._rows.state] == before


def test_onnx_runtime_equals_the_whole_clip_past_mimis_window(general):
    assert isinstance(general.runtime, runtimes.OnnxRuntime)
    check_stream(general, 11.2)


@pytest.mark.parametrize("threads", [1, 2])
def test_and_keeps_the_streams_of_a_batch_apart(general, threads, monkeypatch):
    monkeypatch.setattr(general.runtime, "threads", threads)
    monkeypatch.setattr(runtimes, "MIN_ROWS_PER_THREAD", 1)
    everyone = dict.fromkeys("abc", 1)
    schedule = [(everyone, None)] * 6 + [
        ({"a": 1, "c": 2}, None),
        ({"c": 1}, "a"),
        ({"b": 5}, None),
    ]
    check_batch(general, schedule + [(everyone, None)] * 6, capacity=2)


def test_the_graph_writes_to_each_ring_buffer_in_place(general):
    """Its input goes to the one node that makes its output, and both have the same memory."""
    graph = onnx.load_from_string(runtimes._cached_graph(general.runtime.step)).graph
    rings = [name for name in general.runtime.step.state_names if name.startswith("ring")]
    assert len(rings) == 2 * (8 + general.network.config.size.layers)
    for name in rings:
        (user,) = [node for node in graph.node if name in node.input and node.op_type != "Shape"]
        assert (user.op_type, user.output) == ("ScatterND", [f"next_{name}"])


def test_a_graph_is_traced_again_only_when_something_has_changed(general, monkeypatch, tmp_path):
    traced = []
    monkeypatch.setenv("AVSTE_CACHE", str(tmp_path))
    monkeypatch.setenv("AVSTE_CACHE_GB", "0")  # the limit is for Mimi's codes
    monkeypatch.setattr(export, "to_onnx", lambda step: traced.append(step) or b"graph")

    def traces(enhancer):
        before = len(traced)
        runtimes._cached_graph(type("Step", (), {"engine": enhancer.engine}))
        return len(traced) - before

    retrained = avste.load()
    with torch.no_grad():
        next(retrained.network.parameters()).add_(1e-3)
    assert [traces(general), traces(avste.load())] == [1, 0]
    others = [{"lookahead_ms": 70}, {"restore_acoustic": False}, {"precision": "bf16"}]
    assert [traces(e) for e in (retrained, *(avste.load(**o) for o in others))] == [1] * 4
    entries = list((tmp_path / "steps").iterdir())
    assert len(entries) == runtimes.CACHED_GRAPHS
    for entry in entries:
        entry.write_bytes(b"damaged")
    assert traces(retrained) == 1


def test_the_exported_step_runs_without_torch_as_the_manual_shows(general, monkeypatch):
    graph = runtimes._cached_graph(general.runtime.step)  # the same tracing, done once
    monkeypatch.setattr(export, "to_onnx", lambda step: graph)
    main(["export", "--output", "step.onnx"])
    assert "exists" in refusal("export", "--output", "step.onnx")
    assert os.fsencode(Path(avste.__file__).parent) not in graph

    audio, mouth = recording(2.4)
    audio[:400] = 0  # so that resampling rings before it no more here than after a lead-in
    np.savez("input.npz", audio=audio, mouth=mouth)
    (example,) = blocks("docs/export.md", "python")
    setup = "import sys, numpy\nsample_rate = 16000\nglobals().update(numpy.load('input.npz'))\n"
    ending = "np.save('codes.npy', codes)\nassert 'torch' not in sys.modules"
    subprocess.run([sys.executable, "-c", setup + example + ending], check=True)

    metadata = {p.key: p.value for p in onnx.load_from_string(graph).metadata_props}
    samples = int(metadata["lead_in_samples"])
    frames, codes = samples // 640, torch.from_numpy(np.load("codes.npy"))
    mouth = np.concatenate([np.zeros((frames, 96, 96), np.uint8), mouth])
    ours = general.enhance(
        np.pad(audio, (samples, 0)), 16000, mouth, np.arange(len(mouth)) >= frames
    )
    first = (frames - general.network.lookahead_frames) // 2
    assert codes.shape == (8, 30) and metadata["version"] == "1"
    assert_same([codes], ours[:, first : first + 30])


@pytest.mark.skipif(not avste.runtime.hardware.has_int8(torch.device("cpu")), reason="no VNNI")
def test_int8_in_onnx_runtime_is_near_fp32_and_a_loud_neighbour_changes_nothing():
    size = replace(RESTORING.size, video_channels=16)  # wide enough for int8 convolutions
    exact = Enhancer(network(replace(RESTORING, size=size)).for_inference())
    fast = Enhancer(network(replace(RESTORING, size=size)).for_inference("int8"), compiled=True)
    audio, mouth = recording(1.6)
    parts, fixed = live(fast, audio, mouth)
    alone = torch.cat([part.gate for part in parts])
    error = (alone - exact.enhance_with_confidence(audio, 16000, mouth).gate).abs().max()
    assert fixed and 1e-6 < error < 0.05

    batch, gates = fast.batch(2), []
    for name in "ab":
        batch.join(name, 16000)
    for sound, picture in zip(np.split(audio, 20), np.split(mouth, 20), strict=True):
        gates.append(batch.push({"a": (sound, picture), "b": (2 * sound, picture | 192)})["a"].gate)
    torch.testing.assert_close(torch.cat(gates), alone[: sum(map(len, gates))], atol=2e-3, rtol=0)


def test_a_model_without_a_fixed_step_streams_in_torch_and_is_not_exported(
    caplog, monkeypatch, tmp_path
):
    monkeypatch.setattr(logging.getLogger("avste"), "propagate", True)
    enhancer = Enhancer(network(PAPER), compiled=True)
    assert enhancer.runtime is None and "attends to all of its past" in caplog.text
    assert sum(part.codes.shape[1] for part in live(enhancer, *recording(0.32))[0]) == 4
    avste.model.checkpoint.save(enhancer.network, tmp_path / "paper.safetensors", {})
    assert "no fixed shape" in refusal("export", "paper.safetensors", "--output", "step.onnx")
    assert not list(tmp_path.glob("step*"))


@settings(max_examples=10)
@given(st.lists(st.tuples(st.sampled_from([16000, 44100, 48000]), st.sampled_from([500, 3840]))))
def test_resampling_together_gives_each_stream_what_it_gets_alone(streams):
    random = np.random.default_rng(0)
    together, alone = ([Resampler(rate, 24000) for rate, _ in streams] for _ in range(2))
    for final in (False, False, True):
        pieces = [random.normal(0, 0.1, size).astype(np.float32) for _, size in streams]
        for got, own, piece in zip(
            push_together(together, pieces, final), alone, pieces, strict=True
        ):
            np.testing.assert_array_equal(got, own.push(piece, final))
