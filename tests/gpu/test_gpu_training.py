"""Training on a GPU: its numbers, its waits, its shapes and its memory."""

import gc
import json
import os
from contextlib import ExitStack
from itertools import islice
from pathlib import Path

import numpy as np
import pytest
import torch
from helpers import avste, configure, refusal
from probes import (
    CPU,
    GPU,
    QUICK,
    SCENES,
    STANDIN,
    PlannedShapes,
    at_full_size,
    counting_waits,
    free_memory,
    needs_gpu,
    needs_real_gpu,
)
from short_runs import board, curve

import avste as package
from avste.check import corpus as random_corpus
from avste.check import steps as timed_steps
from avste.codec.cache import Cache
from avste.codec.mimi import Mimi, load_mimi, read_mimi
from avste.model.network import Network
from avste.model.resnet import ResNet
from avste.model.video import padded_index
from avste.runtime import distributed
from avste.runtime.precision import exact_fp32
from avste.training import batch as batch_module
from avste.training import memory, monitor
from avste.training.enhancer import build, enhancer_data, enhancer_run
from avste.training.loop import Loop
from avste.training.losses import Loss
from avste.training.objective import EnhancerTrainer
from avste.training.step import Trainer

pytestmark = needs_gpu

MODELS = {"avste": SCENES, "paper": ["model=paper"]}
LARGE_STEPS = int(os.environ.get("AVSTE_TEST_STEPS", 1 if STANDIN else 100))
SAME_DRAWS = ["model.dropout=0", "trainer.precision=fp32", "trainer.pad_shapes=true"]


@pytest.fixture
def prepared(short):
    """A trainer with a cache of its own, and the batches of its first steps."""

    def prepare(model, device, *options, steps=1):
        config = enhancer_run(configure(*QUICK, *short, *MODELS[model], *options)).config
        torch.manual_seed(0)
        data, trainer = build(config, distributed.start(device), False, Cache(Path(device)))
        return trainer, [loaded.batches for loaded in islice(data.training(0), steps)]

    return prepare


def gradient(trainer, batches):
    torch.manual_seed(0)
    with exact_fp32(trainer.device):
        loss = trainer.step(batches, 0.0).averages.loss
    trainer.writer.wait()
    return loss, torch.cat(
        [p.grad.flatten().cpu() for p in trainer.parameters if p.grad is not None]
    )


@pytest.mark.parametrize("model", MODELS)
def test_a_step_gives_the_cpus_gradient_and_stores_its_codes(prepared, model):
    results = {}
    for device in ("cpu", "cuda"):
        trainer, (batches,) = prepared(model, device, *SAME_DRAWS)
        assert trainer.parameters[0].device.type == device
        results[device] = gradient(trainer, batches)
    (loss, expected), (own_loss, own) = results.values()
    assert own_loss == pytest.approx(loss, rel=0.01)
    assert (own - expected).norm() < 0.05 * expected.norm()
    names = [path.relative_to("cpu") for path in Path("cpu").rglob("*.codes.npy")]
    on_cpu, on_gpu = (np.hstack([np.load(device / n) for n in names]) for device in results)
    assert (on_cpu == on_gpu).mean() > 0.97


@pytest.mark.parametrize(
    ("model", "precision"), [("avste", "bf16"), ("paper", "bf16"), ("paper", "fp16")]
)
def test_a_step_waits_once_although_the_cache_is_cold(prepared, model, precision):
    trainer, steps = prepared(model, "cuda", f"trainer.precision={precision}", steps=2)
    trainer.step(steps[0], 1e-3)
    assert all(request.audio is not None for request in steps[1][0].clean)
    with counting_waits() as waits:
        trainer.step(steps[1], 1e-3)
    assert len(waits) == 1, waits
    trainer.writer.wait()
    assert all(Path(f"{request.stem}.codes.npy").exists() for request in steps[1][0].clean)


def test_watching_a_run_adds_no_wait_to_its_steps(short, monkeypatch):
    monkeypatch.setattr(monitor, "PACE_STEPS", 1)
    options = ["trainer.steps=3", "trainer.valid_every_steps=9", "trainer.mimi_share=0"]
    run = enhancer_run(configure(*QUICK, *short, *SCENES, *options))
    loop = Loop(run, *build(run.config, distributed.start("cuda"), False))
    loop.trainer.step(next(loop.data.training(0)).batches, 0.0)  # the first one sets things up
    with ExitStack() as stack:
        loop.open_folder(stack)
        with counting_waits() as waits:
            loop.run_steps(set())
    assert len(waits) == 3, waits
    assert list(curve(board("run/tensorboard"), "workload/gpu_peak_gib")) == [1, 2, 3]


def test_a_planted_wait_and_a_tensor_left_on_the_host_are_noticed(prepared, monkeypatch):
    trainer, (batches,) = prepared("paper", "cuda")
    normalise = ResNet.normalise
    monkeypatch.setattr(ResNet, "normalise", lambda self, x: normalise(self, x) + x.max().item())
    with counting_waits() as waits:
        trainer.step(batches, 0.0)
    assert len(waits) > 1
    monkeypatch.setattr(batch_module, "upload", lambda x, device: x)
    with pytest.raises(RuntimeError, match="same device"):
        trainer.step(batches, 0.0)


def test_training_hears_the_mimi_of_inference(prepared):
    trainer, ((batch,),) = prepared("avste", "cuda", "trainer.precision=bf16")
    source = batch.prepare(trainer.mimi, "distance")[0].mimi
    with trainer.autocast():
        heard = source.encode(source.audio, None).codes.mT
    assert torch.equal(heard, trainer.mimi.encode(source.audio).codes)


def test_a_run_resumes_on_the_other_device(short, monkeypatch, capsys):
    command, step = (
        ["train", *QUICK, *short, *SCENES, "trainer.steps=3", "output=run"],
        Trainer.step,
    )

    def last_step(self, batches, rate, flags):
        return step(self, batches, rate, [True, *flags[1:]])

    with monkeypatch.context() as patch:
        patch.setattr(Trainer, "step", last_step)
        for device in ("cuda", "cpu"):
            with pytest.raises(SystemExit, match="143"):
                avste(*command, f"device={device}")
    avste(*command, "trainer.workers=1")
    assert "at step 2" in capsys.readouterr().err
    assert json.loads(Path("run/summary.json").read_text())["step"] == 3
    assert package.load("run", "cuda").device == GPU


def test_the_micro_batch_fits_itself_and_check_gives_the_override(short, monkeypatch, capsys):
    # The margin dwarfs a tiny model, and so sets what a frame takes: 64 MiB.
    monkeypatch.setattr(memory, "MARGIN_BYTES_PER_FRAME", 2**26)
    monkeypatch.setattr(timed_steps, "WARM_UP", (1, 60))
    monkeypatch.setattr(timed_steps, "TIMED", (1, 60))
    options = [*QUICK, *short, "model=paper", "trainer.steps=1"]
    load_mimi(GPU)
    with free_memory(45 * 2**26):
        avste("train", *options, "output=fitted")
        assert "micro-batches of 30 frames" in capsys.readouterr().err
        said = refusal("check", *options, "trainer.micro_batch_frames=50")
    assert said.endswith("set trainer.micro_batch_frames=25")
    figures = json.loads(capsys.readouterr().out.splitlines()[-1])
    assert figures["against_cpu"]["agrees"]
    assert figures["machine"]["device"] == torch.cuda.get_device_name()
    assert 0 < figures["steps"]["peak_gib"] < 3
    with free_memory(10 * 2**26):
        assert "set trainer.recompute=true" in refusal("train", *options, "output=none")
    with free_memory(0):
        large = ["size.width=2048", "trainer.micro_batch_frames=60"]
        assert "the GPU is out of memory" in refusal("train", *options, *large, "output=wide")


@needs_real_gpu
def test_compiled_layers_give_the_same_gradient(prepared):
    trainer, (batches,) = prepared("avste", "cuda", *SAME_DRAWS, "trainer.compile=true")
    loss, expected = gradient(trainer, batches)
    with exact_fp32(GPU):
        assert trainer.compile(lambda: [batches])
    own_loss, own = gradient(trainer, batches)
    assert own_loss == pytest.approx(loss, rel=0.01)
    assert (own - expected).norm() < 0.05 * expected.norm()


@pytest.mark.parametrize("model", MODELS if LARGE_STEPS > 1 else ["avste"])
def test_large_at_the_papers_batch(model, tmp_path, record_property):
    count, config = LARGE_STEPS, enhancer_run(configure(f"model={model}")).config
    config.trainer.workers = 0 if STANDIN else None
    random_corpus.use_random(config, tmp_path)
    accelerator, loss = distributed.start("cuda"), Loss(config.loss, config.model)
    data = enhancer_data(config, Cache(tmp_path), accelerator, loss)
    gc.collect()
    before = torch.cuda.memory_allocated(GPU)
    torch.cuda.reset_peak_memory_stats(GPU)
    shapes, waits, real, padded = set(), [], np.zeros(2), np.zeros(2)
    with at_full_size():
        with torch.device("meta" if STANDIN else "cuda"):
            network, mimi = Network(config.model), Mimi()
        if STANDIN:
            network, mimi = network.to_empty(device=GPU), mimi.to_empty(device=GPU)
        else:
            mimi.load_state_dict(read_mimi().state_dict())
        trainer = EnhancerTrainer(network, loss, mimi.freeze(), config.trainer, accelerator)
        for loaded in islice(data.training(0), count):
            (batch,) = loaded.batches
            with counting_waits() as waited, PlannedShapes() as planned:
                trainer.step([batch], 1e-6)
            waits.append(len(waited))
            shapes.add(frozenset(planned.seen))
            real += sum(batch.samples), batch.present.sum()
            padded += (
                batch.audio.numel(),
                len(padded_index(int(batch.present.sum()), batch.present.numel(), CPU)),
            )
        trainer.rehearse([batch])  # the most that any step can take
    peak_gib, padding = (torch.cuda.max_memory_allocated(GPU) - before) / 2**30, 1 - real / padded
    figures = {"steps": count, "peak_gib": peak_gib, "sets_of_shapes": len(shapes)}
    figures["waits"] = max(waits[1:] or waits)
    figures |= dict(zip(["audio_padding", "video_padding"], padding.tolist(), strict=True))
    record_property("figures", json.dumps({f"large_{model}": figures}))
    print(figures)
    assert set(waits[1:] or waits) == {1}
    most_gib, most_shapes = {"avste": (18, 12), "paper": (18, 60)}[model]
    assert peak_gib < most_gib
    assert len(shapes) <= most_shapes
    assert count < 100 or padding.max() < 0.1
