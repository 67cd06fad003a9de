"""What a run shows: its scores, its curves and sounds, its text log and other trackers."""

import io
from pathlib import Path
from typing import ClassVar

import pytest
import soundfile
import torch
from accelerate import tracking
from helpers import CODEBOOKS, avste, configure, refusal
from short_runs import SHORT, board, curve, summary

from avste.codec.cache import Cache
from avste.codec.mimi import Mimi
from avste.media.resample import resample
from avste.runtime import distributed
from avste.training.enhancer import build, enhancer_run
from avste.training.losses import Targets
from avste.training.scores import score_codes
from avste.training.validation import Score

MIXED = ["variety.scenes.seconds=[0.32,0.48]", "trainer.valid_mixtures=3"]


class Recorder(tracking.GeneralTracker):
    name, requires_logging_directory, tracker = "recorder", False, None
    calls: ClassVar[list] = []

    def __init__(self, project):
        self.calls.append(project)

    def store_init_configuration(self, values):
        self.calls.append(values["trainer"]["steps"])

    def log(self, values, step=None):
        self.calls.append((step, values))

    def finish(self):
        self.calls.append("finished")


def test_a_watched_run_shows_everything_and_has_the_weights_of_an_unwatched_one(own, monkeypatch):
    monkeypatch.setitem(tracking.LOGGER_TYPE_TO_CLASS, "recorder", Recorder)
    command = ["train", *SHORT, *own, "trainer.steps=3"]
    avste(*command, "trainer.valid_every_steps=9", "output=quiet")
    assert not Recorder.calls
    watched = [
        "trainer.audio_samples=1",
        "trainer.valid_at_start=true",
        "trainer.trackers=[recorder]",
    ]
    avste(*command, *watched, "trainer.best_metric=loss_spectrum", "output=run")
    assert Path("run/last.safetensors").read_bytes() == Path("quiet/last.safetensors").read_bytes()

    model, plain = board("run/tensorboard"), board("run/tensorboard/plain_mimi")
    spectrum = curve(model, "valid/loss_spectrum")
    assert list(spectrum) == [0, 2, 3]
    assert summary("run")["best_step"] == min(spectrum, key=spectrum.get)
    compared = plain.Tags()["scalars"]
    assert any(tag.startswith("valid_latent_error/") for tag in compared)
    assert {*compared} < {*model.Tags()["scalars"]}
    assert len({*curve(plain, "valid/latent_error").values()}) == 1
    speed = {name: curve(model, f"workload/{name}")[2] for name in ("audio_s_per_s", "step_s")}
    assert speed["audio_s_per_s"] * speed["step_s"] == pytest.approx(7 * 0.32)  # a full batch
    assert 0 < curve(model, "workload/data_wait_share")[2] < 1
    assert curve(model, "workload/host_memory_gib")[2] > 0.1

    sounds = {tag.partition("/")[2]: model.Audio(tag) for tag in model.Tags()["audio"]}
    counts = {name: len(events) for name, events in sounds.items()}
    assert counts == {"1_mixture": 1, "2_plain_mimi": 1, "3_model": 3, "4_clean": 1}
    for event, *_ in sounds.values():
        audio, rate = soundfile.read(io.BytesIO(event.encoded_audio_string))
        assert len(audio) == round(0.32 * rate) and audio.any()

    project, steps, *logged, end = Recorder.calls
    assert (project, steps, end) == ("avste", 3, "finished")
    sent = {tag: value for step, values in logged if step == 3 for tag, value in values.items()}
    assert sent["train/loss"] == pytest.approx(curve(model, "train/loss")[3])
    assert sent["plain_mimi/valid/accuracy"] == pytest.approx(curve(plain, "valid/accuracy")[3])
    said = Path("run/train.log").read_text()
    assert all(part in said for part in ("waiting for data", "(plain Mimi ", "by loss_spectrum"))


@pytest.mark.parametrize("model", ["avste", "paper"])
def test_plain_mimi_is_scored_by_source_and_comes_from_the_cache(model, own, mimi, monkeypatch):
    options = [x for x in (*SHORT, *MIXED) if model == "avste" or "model.mask" not in x]
    config = enhancer_run(configure(*options, *own, "variety=avste", f"model={model}")).config
    data, trainer = build(config, distributed.start("cpu"), False, Cache(Path("cache")))
    batches = list(data.validation())
    validation, right = trainer.validate(batches), {}
    for batch in batches:
        for row, (source, samples) in enumerate(zip(batch.sources, batch.samples, strict=True)):
            pair = [
                resample(x[row, :samples].numpy(), 16000, 24000)
                for x in (batch.audio, batch.target)
            ]
            noisy, clean = mimi.encode_clips([*map(torch.from_numpy, pair)])
            right.setdefault(source, []).append(noisy.codes[0] == clean.codes[0])
    assert validation.sources == sorted(right) and len(right) > 1
    for source, tokens in right.items():
        expected = torch.cat(tokens).float().mean().item()
        assert validation.means[Score("accuracy", source, True)] == pytest.approx(expected)
    if model == "paper":
        own_side, plain = (validation.means[Score("acoustic_accuracy", None, x)] for x in (0, 1))
        assert own_side == plain
    else:  # without Mimi in training, the head has no say
        torch.nn.init.normal_(trainer.network.head.first_guess.weight, std=100)
    monkeypatch.setattr(Mimi, "encode_clips", lambda _, clips, shape: clips and pytest.fail("ran"))
    again = trainer.validate(data.validation())
    assert again.overall["latent_error"] == validation.overall["latent_error"]


def test_the_latent_error_counts_each_codebook_and_a_near_miss_less():
    clean = torch.zeros(1, 4, 8, dtype=torch.int64)
    near, far = (CODEBOOKS[0] - CODEBOOKS[0, 0]).norm(dim=-1).argsort()[[1, -1]]
    codes = clean.clone()
    codes[0, 1, 0], codes[0, 2, 0], codes[0, 3, 7] = near, far, 1
    scores = score_codes(codes, Targets(clean, None, None, CODEBOOKS))
    same, near_miss, far_miss, acoustic = scores[Score("latent_error")][0]
    assert same == 0 < near_miss < far_miss and acoustic > 0
    assert scores[Score("acoustic_accuracy")][0].tolist() == pytest.approx([1, 1, 1, 6 / 7])


@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("trainer.best_metric=wer", "choose from loss, accuracy, acoustic_accuracy, latent_error"),
        ("trainer.trackers=[wanbd]", "an entry of trainer.trackers is 'wanbd'"),
        ("trainer.trackers=[wandb]", "names wandb, which is not installed"),
    ],
)
def test_an_unknown_metric_or_tracker_is_refused_and_writes_nothing(
    override, message, own, monkeypatch
):
    monkeypatch.setattr(tracking, "get_available_trackers", list)
    assert message in refusal("train", *SHORT, *own, override, "output=run")
    assert not list(Path().iterdir())
