import copy
import json
import math
import resource
import shutil
from dataclasses import replace
from pathlib import Path

import pytest
import torch
from benchmarks.baseline import BaselineTrainer, baseline_network
from helpers import ALWAYS_MASK, TINY_TRAINING, avste, configure, refusal
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import avste as package
from avste.codec.cache import Cache
from avste.data.config import VarietyConfig
from avste.data.examples import resolve_variety
from avste.data.loading import LoadRequest
from avste.data.manifest import read_manifest, write_manifest
from avste.data.reader import Reader
from avste.model import checkpoint
from avste.model.network import Network
from avste.runtime import distributed
from avste.training.config import TrainerConfig
from avste.training.enhancer import enhancer_data, enhancer_run
from avste.training.losses import Loss, TokenLoss
from avste.training.objective import EnhancerTrainer
from avste.training.plan import Plan
from avste.training.progress import Progress
from avste.training.schedule import learning_rate
from avste.training.step import Diverged

EXACT = [
    "model.dropout=0",
    "model.any_lookahead=false",
    "trainer.precision=fp32",
    "trainer.clip_norm=1e9",
]


@pytest.fixture
def build(own, mimi):
    """A trainer, and four clips of unequal length as its micro-batches."""

    def build_trainer(*overrides, baseline=False):
        config, accelerator = (
            configure(*TINY_TRAINING, *own, *EXACT, *overrides),
            distributed.start("cpu"),
        )
        loss = Loss(config.loss, config.model)
        examples = enhancer_data(config, Cache.of(mimi), accelerator, loss).train
        examples.clips = [
            replace(c, start_s=0, seconds=0.5 + 0.3 * n) for n, c in enumerate(examples.clips[:4])
        ]
        torch.manual_seed(0)
        network = (baseline_network if baseline else Network)(config.model)
        trainer = (BaselineTrainer if baseline else EnhancerTrainer)(
            network, loss, mimi, config.trainer, accelerator
        )
        return trainer, examples[LoadRequest([0, 1, 2, 3])].batches

    return build_trainer


def gradient(trainer, batches):
    trainer.step(batches, learning_rate=0.0)
    return {name: p.grad for name, p in trainer.network.named_parameters() if p.grad is not None}


@pytest.mark.parametrize("stage", [1, 2])
def test_the_papers_config_holds_the_papers_values(stage):
    config = enhancer_run(configure(f"experiment=lrs3_stage{stage}")).config
    model, trainer, noise = config.model, config.trainer, config.noise
    assert (model.size.layers, model.size.width, model.size.heads) == (24, 1024, 16)
    assert (model.head.name, model.lookahead_frames, model.lookahead_scope) == ("token", 4, "layer")
    assert (model.past_frames, model.dropout, model.layerdrop, model.logits) == (
        None,
        0.1,
        0.1,
        "cosine",
    )
    assert (model.fusion.name, vars(model.fusion.options)) == (
        "gated",
        {"heads": 4, "embed_width": 256, "temperature": 1.0, "gate_width": None},
    )
    assert config.loss.terms == {"token": TokenLoss.Options()}
    assert (trainer.beta1, trainer.beta2, trainer.clip_norm, trainer.weight_decay) == (
        0.9,
        0.98,
        5,
        0,
    )
    assert (trainer.final_fraction, trainer.batch_frames) == (0.05, 4000)
    schedule = (trainer.learning_rate, trainer.warmup_steps, trainer.decay_steps, trainer.epochs)
    assert schedule == {1: (1e-4, 4000, 35_000, 6), 2: (3e-5, 1000, 15_000, 3)}[stage]
    speech, most = {1: ("talkers", 1), 2: ("same_corpus", 4)}[stage]
    assert {k: v for k, v in noise.shares.items() if v} == {"clean": 0.2, "noise": 0.4, speech: 0.4}
    assert (noise.min_snr_db, noise.max_snr_db, noise.sources[speech].max_clips) == (-10, 10, most)
    assert config.init == {1: "checkpoints/large_vox_iter5.pt", 2: "runs/lrs3_stage1"}[stage]
    assert config.variety == resolve_variety(VarietyConfig(video={"crop_flip": 1.0}))


@pytest.mark.parametrize(
    ("step", "rate"),
    [(0, 1e-6), (2000, 5.05e-5), (4000, 1e-4), (21_500, 1e-4 * 0.05**0.5), (50_000, 5e-6)],
)
def test_the_schedule(step, rate):
    assert learning_rate(TrainerConfig(), step, 60_000) == pytest.approx(rate)


@pytest.mark.parametrize("model", ["avste", "paper"])
def test_accumulation_gives_the_gradient_of_one_batch(build, model):
    """Without video, since batch norm's statistics do depend on the batch."""
    options = [f"model={model}", "model.modalities=audio"]
    whole, parts = build(*options), build(*options, "trainer.micro_batch_frames=50")
    assert (len(whole[1]), len(parts[1])) == (1, 3)
    torch.testing.assert_close(gradient(*parts), gradient(*whole), atol=1e-5, rtol=1e-3)


@pytest.mark.parametrize("other", ["baseline", "recompute"])
def test_the_benchmarks_baseline_and_recomputing_compute_the_same(build, other):
    tuned, batches = build("model=paper")
    plain, _ = build(
        "model=paper", f"trainer.recompute={other == 'recompute'}", baseline=other == "baseline"
    )
    torch.testing.assert_close(
        gradient(tuned, batches), gradient(plain, batches), atol=1e-4, rtol=1e-3
    )
    losses = [[t.step(batches, 1e-3).averages.loss for _ in range(3)] for t in (tuned, plain)]
    assert losses[0] == pytest.approx(losses[1], abs=1e-3)


def test_muon_takes_the_matrices_and_resumes_exactly(build):
    options = ["trainer.optimizer=muon", "model.modalities=audio", "trainer.mimi_share=0"]
    (trainer, batches), (resumed, _) = build(*options), build(*options)
    taken = {id(p) for group in trainer.optimizers["muon"].param_groups for p in group["params"]}
    names = {name for name, p in trainer.network.named_parameters() if id(p) in taken}
    assert {"mask.full_band.0.weight_hh_l0", "encoder.layers.0.qkv.weight"} < names
    assert not {"head.first_guess.weight", "mask.clean.weight", "downsample.weight"} & names
    first = trainer.step(batches, 3e-3).averages
    assert math.isnan(first.accuracy) and math.isnan(first.terms["token"])  # without Mimi
    resumed.load_state_dict(copy.deepcopy(trainer.state_dict()))
    losses = [[t.step(batches, 3e-3).averages.loss for _ in range(3)] for t in (trainer, resumed)]
    assert losses[0] == losses[1]
    assert losses[0][-1] < first.loss


def test_the_linear_schedule():
    config = TrainerConfig(decay="linear", warmup_steps=10, decay_steps=None, final_fraction=0.2)
    rates = [learning_rate(config, step, 110) for step in (10, 60, 110)]
    assert rates == pytest.approx([1e-4, 6e-5, 2e-5])


@pytest.mark.parametrize("precision", ["bf16", "fp16"])
def test_mixed_precision_learns(build, precision):
    quick = ["model.modalities=audio", "trainer.mimi_share=0"]
    trainer, batches = build(f"trainer.precision={precision}", *quick)
    losses = [trainer.step(batches, 3e-3).averages.loss for _ in range(12)]
    assert losses[0] == pytest.approx(build(*quick)[0].step(batches, 0).averages.loss, rel=0.02)
    assert losses[-1] < 0.9 * losses[0]


def test_fp16_when_a_process_has_no_clip_in_its_first_step(build, monkeypatch):
    trainer, _ = build("trainer.precision=fp16")
    monkeypatch.setattr(type(trainer.accelerator), "num_processes", 2)
    assert trainer.step([], 1e-3).gradient_norm == 0


def test_a_loss_that_is_not_finite_names_the_clip_and_changes_no_weight(build):
    trainer, (batch,) = build()
    before = [parameter.clone() for parameter in trainer.parameters]
    batch.audio[2, 100] = math.nan
    with pytest.raises(Diverged, match=f"not finite on {batch.ids[2]}$"):
        trainer.step([batch], 1e-3)
    torch.testing.assert_close(trainer.parameters, before, atol=0, rtol=0)


@pytest.mark.parametrize("fixed", ["1", "null"])
def test_clean_input_equals_its_target(own, mimi, fixed):
    shares = [f"noise.sources.{name}.share=0" for name in ("noise", "talkers", "same_corpus")]
    config = configure(
        *TINY_TRAINING,
        *own,
        *shares,
        "noise.clean_share=1",
        "model=restoring",
        "variety.audio.quiet=1",
    )
    config.data.fixed_mixtures = None if fixed == "null" else 1
    (batch,) = (
        enhancer_data(config, Cache.of(mimi), distributed.start("cpu"))
        .train[LoadRequest([0, 1])]
        .batches
    )
    inputs, clean = batch.prepare(mimi, "distance")
    assert torch.equal(inputs.mimi.codes, clean.codes)


def test_fresh_mixtures_differ_by_epoch_and_only_their_targets_are_stored(own, mimi, tmp_path):
    shares = ["noise.clean_share=0", "noise.sources.noise.share=0.6", "data.fixed_mixtures=null"]
    config = configure(*TINY_TRAINING, *own, *shares, "model=restoring")
    examples = enhancer_data(config, Cache(tmp_path), distributed.start("cpu")).train
    first, second = (examples[LoadRequest([0], epoch)].batches[0] for epoch in (0, 1))
    assert not torch.equal(first.audio, second.audio)
    first.prepare(mimi, "distance")
    assert len({path.name.split(".")[0] for path in tmp_path.rglob("*.npy")}) == 1
    assert examples[LoadRequest([0], 0)].batches[0].clean[0].found


def test_extra_speech_takes_its_share_in_turn(own):
    options = ["variety.speech_share=0.25", "data.fixed_mixtures=3", "trainer.batch_frames=500"]
    config = configure(*TINY_TRAINING, *own, *options, "trainer.steps=6", "model=restoring")
    plan = Plan(config, Reader(), config.variety)
    extra = [{n for n in indices if not plan.train[n].video} for _, indices in plan.steps(0)]
    assert [len(epoch) for epoch in extra] == [2] * 6
    assert extra[:3] == extra[3:]
    assert len(set.union(*extra)) == 6


def test_a_run_keeps_its_best_checkpoint_and_its_curves(trained):
    curves = EventAccumulator(str(trained / "tensorboard")).Reload()
    assert [event.step for event in curves.Scalars("train/loss")] == [1, 2, 3, 4]
    best = min(curves.Scalars("valid/latent_error"), key=lambda event: event.value)
    assert json.loads((trained / "summary.json").read_text())["best_step"] == best.step
    assert package.load(trained).lookahead_ms == 147


def test_a_finished_run_is_kept_and_a_changed_one_refused(trained, own):
    command, written = (
        ["train", *TINY_TRAINING, ALWAYS_MASK, *own, f"output={trained}"],
        (trained / "best.safetensors").stat(),
    )
    avste(*command, "trainer.workers=1")
    assert "trainer.learning_rate was 0.002 and is now 0.1" in refusal(
        *command, "trainer.learning_rate=0.1"
    )
    assert (trained / "best.safetensors").stat().st_mtime_ns == written.st_mtime_ns
    Path("notes.txt").write_text("mine")
    assert "holds other files" in refusal(*command[:-1], "output=.")


def test_a_changed_manifest_or_a_second_job_is_refused(corpus, own):
    clips = read_manifest(corpus / "data/own/train.jsonl")
    write_manifest(Path("train.jsonl"), clips)
    options = [*TINY_TRAINING, *own, "data.train=train.jsonl"]
    with enhancer_run(configure(*options)).claim(0):
        assert "another process is working" in refusal("train", *options, "output=run")
    write_manifest(Path("train.jsonl"), clips[1:])
    assert "train.jsonl has changed" in refusal("train", *options, "output=run")


def test_a_starting_checkpoint_may_be_deleted_but_not_replaced(trained, own):
    shutil.copy(trained / "best.safetensors", "start.safetensors")
    options = [*TINY_TRAINING, *own, "trainer.steps=1", "init=start.safetensors", "output=run"]
    avste("train", *options)
    checkpoint.save(checkpoint.load("run"), Path("start.safetensors"))
    assert "start.safetensors has changed" in refusal("train", *options)
    Path("start.safetensors").unlink()
    assert enhancer_run(configure(*options)).finished()


def test_a_full_disk_leaves_the_last_checkpoints_whole(build):
    (trainer, _), run = build(), enhancer_run(configure())
    run.save(Progress(step=1), trainer)
    checkpoint.save(trainer.network, run.best)
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (10_000, limits[1]))
    try:
        with pytest.raises(OSError):
            run.save(Progress(step=2), trainer)
        with pytest.raises(OSError):
            checkpoint.save(trainer.network, run.best)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert run.restore(trainer).step == 1
    assert checkpoint.load(run.best).config == trainer.network.config
    assert sorted(path.name for path in run.folder.iterdir()) == ["best.safetensors", "state.pt"]


def test_one_unreadable_clip_is_skipped_many_stop_the_run_and_long_ones_are_left_out(
    corpus, own, capsys
):
    clips = read_manifest(corpus / "data/own/train.jsonl")
    broken = [replace(clip, video="gone.mp4") for clip in clips]
    eleven_minutes = replace(clips[0], id="long", seconds=660)
    write_manifest(Path("one.jsonl"), [broken[0], *clips[1:], eleven_minutes])
    write_manifest(Path("many.jsonl"), broken)
    command = [
        "train",
        *TINY_TRAINING,
        *own,
        "model=paper",
        "noise.sources.same_corpus.train=${data.valid}",
    ]
    avste(*command, "data.train=one.jsonl", "output=one")
    assert list(json.loads(Path("one/summary.json").read_text())["skipped"]) == [clips[0].id]
    assert "Leaving out 1 clips" in capsys.readouterr().err
    assert "too many; first: missing file" in refusal(
        *command, "data.train=many.jsonl", "output=many"
    )


def test_a_fixed_set_trains_without_its_noise(own):
    avste("mix", *own, "split=train", "output=fixed")
    avste("mix", *own, "split=valid", "copies=1", "output=fixed_valid")
    sets = [
        "data.train=fixed/train.jsonl",
        "data.valid=fixed_valid/valid.jsonl",
        "data.root=nowhere",
    ]
    avste("train", *TINY_TRAINING, *sets, "model=paper", "trainer.steps=1", "output=run")
    assert Path("run/best.safetensors").exists()


@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("trainer.stpes=3", "trainer.stpes"),
        ("+trainer.stpes=3", "trainer.stpes"),
        ("trainer.steps=many", "trainer.steps"),
        ("trainer.steps=0", "must be 1 or more"),
        ("model.modalities=lips", "choose from both, audio, video"),
        ("fusion=sfot", "choose from"),
        ("model.head.name=tokn", "no head is registered as 'tokn'"),
        (
            "+model.head.options.size=1",
            "the head correcting has no option size; it has hidden_width",
        ),
        ("loss.terms.spectrum.weight=-1", "the loss term spectrum, option weight: Input should be"),
        ("+loss.terms.tokne=1", "no loss term is registered as 'tokne'"),
        ("variety.video.lost=2", "the augmentation lost, option share: Input should be less"),
        ("variety.video.lost=[1]", "the augmentation lost takes options by name"),
        ("noise.clean_share=0.5", "add up to 1.3"),
        ("seed=1", "no manifest at data/lrs3/train.jsonl"),
    ],
)
def test_a_wrong_option_fails_at_once_and_writes_nothing(override, message):
    assert message in refusal("train", override)
    assert not list(Path().iterdir())
