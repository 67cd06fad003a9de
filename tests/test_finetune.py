"""`experiment=finetune`, for somebody with one long recording."""

import json
from dataclasses import replace
from itertools import pairwise
from pathlib import Path

import numpy as np
import pytest
import torch
from helpers import STORED, avste, configure, refusal, write_video
from hypothesis import given
from hypothesis import strategies as st
from short_runs import summary

from avste.codec.cache import Cache
from avste.data.reader import Reader
from avste.model import checkpoint
from avste.runtime import distributed
from avste.training.enhancer import enhancer_data, enhancer_run
from avste.training.recordings import cut, spans

BRIEFLY = ["experiment=finetune", "variety.scenes.seconds=[0.48]", "variety.scenes.count=2"]
BRIEFLY += ["trainer.steps=2", "trainer.valid_mixtures=1", "trainer.audio_samples=0"]
BRIEFLY += ["trainer.batch_frames=100", "trainer.piece_s=3"]  # the recording fits no batch


@pytest.fixture(scope="module")
def root(clip, tmp_path_factory):
    """The data of one recording: a sentence three times, with 7 s of silence before the last."""
    folder, silence = tmp_path_factory.mktemp("recording"), np.zeros(7 * 16000, np.float32)
    audio = np.concatenate([clip["audio"], clip["audio"], silence, clip["audio"]])
    mouth = list(clip["mouth"])
    frames = 2 * mouth + 7 * 25 * mouth[:1] + mouth
    write_video(folder / "videos/talk.mkv", frames, audio=audio[None])
    avste("prepare", "videos", folder / "videos", folder / "data/own", "--workers=1")
    return folder / "data"


def test_it_adapts_the_general_model_to_one_recording_without_any_noise_corpus(root):
    avste("train", *BRIEFLY, f"data.root={root}", "output=run")
    general, tuned = (checkpoint.load(x) for x in (checkpoint.general(), "run/last.safetensors"))
    assert tuned.config == general.config
    change = (tuned.mask.clean.weight - general.mask.clean.weight).abs().max()
    assert 0 < change < 0.01
    assert [valid["step"] for valid in summary("run")["validations"]] == [0, 2]
    sizes = json.loads(Path("run/run.json").read_text())["corpora"]
    assert [size["clips"] > 0 for size in sizes.values()] == [True, True]


def test_a_small_noise_corpus_is_mixed_in_and_validation_has_its_own_pieces(root, corpus):
    avste("prepare", "audio", corpus / "raw/noise/test", root / "noise", "--workers=1")
    options = [f"data.root={root}", "noise=small_corpus", "trainer.valid_mixtures=6"]
    config = enhancer_run(configure(*BRIEFLY, *options)).config
    data = enhancer_data(config, Cache(Path("cache")), distributed.start("cpu"))
    assert {s for batch in data.validation() for s in batch.sources} >= {"noise", "same_corpus"}
    train, valid = ({c.start_s for c in data.plan.scenes[s].clips} for s in ("train", "valid"))
    assert train and valid and not train & valid


def test_pieces_hold_speech_and_their_own_frames(root):
    reader = Reader()
    (whole,) = reader.manifest(str(root / "own/train.jsonl"))
    audio, pieces = reader.audio(whole), cut(whole, 75, reader)
    mouths = reader.mouths(whole, len(audio)).frames
    assert sum(piece.seconds for piece in pieces) < whole.seconds - 3
    energy = sum(np.square(reader.audio(piece)).sum() for piece in pieces)
    assert energy == pytest.approx(np.square(audio).sum(), rel=0.01)
    for piece in pieces:
        start = round(25 * piece.start_s)
        own = reader.mouths(piece, piece.samples).frames
        assert np.array_equal(own, mouths[start : start + piece.frames])


@given(st.integers(1, 2000), st.integers(25, 300))
def test_spans_cover_a_recording_within_their_limits(frames, most):
    found = spans(np.random.default_rng(frames).normal(size=frames), most)
    assert (found[0][0], found[-1][1]) == (0, frames)
    assert all(first[1] == second[0] for first, second in pairwise(found))
    assert all(min(frames, most // 2) <= stop - start <= most for start, stop in found)


def test_a_span_starts_with_the_pause():
    levels_db = torch.zeros(150).index_fill(0, torch.arange(70, 82), -40).numpy()
    assert spans(levels_db, 100) == [(0, 70), (70, 150)]


def test_the_model_is_that_of_init_with_any_overrides():
    init = STORED / "paper.safetensors"
    config = configure("model=init", f"init={init}", "+model.dropout=0.3")
    assert config.model == replace(checkpoint.read(init)[0], dropout=0.3)
    assert "needs a checkpoint" in refusal("train", "model=init")
    assert "takes its size from general" in refusal("train", "experiment=finetune", "size=base")
