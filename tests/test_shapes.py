"""Padding to a few shapes, and what else a GPU's step needs, as far as a CPU can show it."""

import multiprocessing
from pathlib import Path

import numpy as np
import pytest
import torch
from helpers import TINY_TRAINING, configure
from hypothesis import given
from hypothesis import strategies as st

from avste.codec.cache import Cache
from avste.data import loading
from avste.data.loading import LoadRequest
from avste.data.sampling import Sampler
from avste.errors import InputError
from avste.model.video import padded_index
from avste.runtime import distributed
from avste.runtime.hardware import tune_process
from avste.training import tuning
from avste.training.enhancer import build, enhancer_run
from avste.training.loop import Loop
from avste.training.shapes import Shapes

CPU = torch.device("cpu")
# The spectrum's loss on digital silence is made of its floor alone, which padding adds to.
AUDIBLE = [
    "variety.audio.mute=0",
    "variety.scenes.opening_pause_share=0",
    "variety.scenes.late_start_share=0",
]
SHORT = ["variety.scenes.seconds=[0.32,0.48]", "variety.scenes.count=2", "trainer.batch_frames=60"]


@pytest.fixture
def built(own):
    def build_run(*options):
        run = enhancer_run(configure(*TINY_TRAINING, *own, *SHORT, "device=cpu", *options))
        torch.manual_seed(0)
        return run, *build(run.config, distributed.start("cpu"), False, Cache(Path("cache")))

    return build_run


def padded_steps(frames, steps):
    """The real frames of each step, and its padded rows and frames."""
    shapes = Shapes(frames)
    for _, indices in Sampler(frames, 4000, seed=0).steps(0, steps):
        lengths = [frames[index] for index in indices]
        yield sum(lengths), shapes.padded(len(lengths), max(lengths), 4000)


def test_a_hundred_steps_of_the_default_scenes_have_few_shapes_and_little_padding():
    """Video is missing as often as configs/variety/avste.yaml makes it."""
    variety = enhancer_run(configure()).config.variety
    frames = [round(25 * seconds) for seconds in variety.scenes.seconds] * 50_000
    with_video = (1 - variety.speech_share) * (1 - variety.video["missing"].share)
    random, seen, real, padded = np.random.default_rng(0), set(), 0, 0
    for length, shape in padded_steps(frames, 100):
        present = torch.from_numpy(random.random((shape[0], 1)) < with_video).expand(shape)
        chosen = len(padded_index(int(present.sum()), present.numel(), CPU))
        assert length == shape[0] * shape[1]
        seen.add((shape, chosen))
        real, padded = real + int(present.sum()), padded + chosen
    assert len(seen) <= 12
    assert real > 0.9 * padded


def test_clips_of_any_length_have_under_fifty_shapes():
    lengths = np.random.default_rng(0).lognormal(np.log(125), 0.7, 30_000).clip(25, 500)
    real, shapes = zip(*padded_steps(lengths.astype(int).tolist(), 1000), strict=True)
    assert len(set(shapes)) < 50
    assert sum(real) > 0.9 * sum(rows * frames for rows, frames in shapes)


@given(st.lists(st.integers(1, 500), min_size=1), st.integers(1, 200), st.integers(1, 600))
def test_a_padded_shape_holds_its_batch(lengths, rows, frames):
    padded = Shapes(lengths).padded(rows, frames, 4000)
    assert padded[0] >= rows and padded[1] >= frames


@given(st.integers(1, 300), st.integers(0, 300))
def test_padding_keeps_the_frames_in_order_and_repeats_only_them(count, missing):
    index = padded_index(count, count + missing, CPU).tolist()
    assert index[:count] == sorted(set(index)) == list(range(count))


@pytest.mark.parametrize("model", ["avste", "paper"])
def test_padding_changes_no_loss_and_no_gradient(built, model):
    """Batch norm uses its running statistics here: in training it sees the repeated frames."""
    results = []
    for fixed in (False, True):
        options = ["model.dropout=0", "model.any_lookahead=false", "trainer.precision=fp32"]
        _, data, trainer = built(
            *options, "variety=avste", *AUDIBLE, f"trainer.pad_shapes={fixed}", f"model={model}"
        )
        trainer.start_training = trainer.network.encoder.video.eval
        trainer.module.train()
        data.train.shapes = Shapes([16])
        data.train.request_frames = data.train.batch_frames = 400
        (batch,) = data.train[LoadRequest([0, 1, 2])].batches
        assert batch.present.shape == ((4, 16) if fixed else (3, 12))
        loss = trainer.step([batch], 0.0).averages.loss
        results.append((loss, [p.grad for p in trainer.parameters], trainer.validate([batch]).loss))
    torch.testing.assert_close(results[1], results[0], atol=1e-4, rtol=1e-3)


def test_a_rehearsal_changes_nothing(built):
    _, data, trainer = built("trainer.mimi_share=0")
    before = {name: x.clone() for name, x in trainer.module.state_dict().items()}
    for batches in data.largest_steps():
        trainer.rehearse(batches)
    torch.testing.assert_close(trainer.module.state_dict(), before, atol=0, rtol=0)
    assert all(parameter.grad is None for parameter in trainer.parameters)


def test_compiling_announces_itself_and_falls_back(built, monkeypatch):
    def without_headers(graph, inputs):
        raise OSError("Python.h: No such file or directory")

    said, compile = [], torch.compile
    monkeypatch.setattr(torch, "compile", lambda f, **k: compile(f, backend=without_headers, **k))
    for level in ("info", "warning"):
        monkeypatch.setattr(tuning.log, level, lambda text, *values: said.append(text % values))
    run, data, trainer = built("trainer.compile=true", "trainer.mimi_share=0", "trainer.steps=1")
    Loop(run, data, trainer).run_to_end()
    assert said[0].startswith("Compiling")
    assert "without compiling" in said[1] and "Python.h" in said[1]
    assert run.last.exists()


def test_batches_go_through_pipes_where_shared_memory_is_small(built, monkeypatch):
    loader, requests = built()[1].train, [LoadRequest([0, 2])]
    ((shared,),) = (loaded.batches for loaded in loader.load(requests, workers=1))
    monkeypatch.setattr(loading, "free_shared_memory_bytes", lambda: 2**20)
    ((piped,),) = (loaded.batches for loaded in loader.load(requests, workers=1))
    assert shared.mouth.is_shared()
    assert not any(x.is_shared() for x in vars(piped).values() if isinstance(x, torch.Tensor))
    assert torch.equal(piped.mouth, shared.mouth) and torch.equal(piped.audio, shared.audio)


def test_an_error_in_validation_leaves_no_worker_to_wait_for(built):
    run, data, trainer = built("trainer.workers=1")

    def fail(*_):
        raise InputError("bad")

    trainer.batch_loss, before = fail, set(multiprocessing.active_children())
    with pytest.raises(InputError) as failure:  # it holds the frames, as a dying program does
        Loop(run, data, trainer).validate()
    assert set(multiprocessing.active_children()) == before, failure


def test_commands_keep_attention_from_cudnn_and_evaluations_wait_for_each_other():
    torch.backends.cuda.enable_cudnn_sdp(True)
    tune_process()
    assert not torch.backends.cuda.cudnn_sdp_enabled()
    assert distributed.start("cpu").init_handler.timeout.days >= 7
