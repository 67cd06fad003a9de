"""The authors' protocol: their lengths, their last token, their clips, and their first row."""

import csv
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch
from helpers import ROOT, avste
from hypothesis import given
from hypothesis import strategies as st

from avste.data.config import NoiseConfig, SourceConfig
from avste.data.manifest import Clip, read_manifest, write_manifest
from avste.data.mixing import Condition, Mixer
from avste.data.reader import Reader
from avste.evaluation import authors
from avste.evaluation.dialogue.prompts import AUTHORS_CLIPS, choose_clips
from avste.evaluation.intervals import estimate
from avste.evaluation.results import Results
from avste.media.audio import read_audio, write_audio
from avste.media.resample import resample
from avste.media.video import read_mouths, write_mouths


@given(st.integers(2, 60))
def test_the_last_token_is_that_of_every_second_prediction(frames):
    tokens = torch.arange(40)
    at_25_hz = tokens[: frames // 2].repeat_interleave(2).tolist()
    at_25_hz += at_25_hz[-1:] * (frames % 2)
    assert authors.semantic_tokens(tokens, frames).tolist() == at_25_hz[::2]


@pytest.mark.parametrize(("missing", "frames"), [(0, 50), (2, 48), (30, 50), (50, 50)])
def test_only_a_short_overhang_of_the_audio_is_cut(missing, frames):
    assert authors.video_frames(np.arange(50) < 50 - missing) == frames


@pytest.mark.parametrize("video", ["intact", "missing"])
def test_an_evaluation_scores_as_many_tokens_as_the_video_has(corpus, own, trained, video):
    clip = replace(read_manifest(corpus / "data/own/test.jsonl")[0], start_s=0, seconds=0.6)
    write_mouths(Path("short.mp4"), read_mouths(clip.video).take(slice(13)))
    write_manifest(Path("one.jsonl"), [replace(clip, video=str(Path("short.mp4").resolve()))])
    options = ["data.test=one.jsonl", "conditions.sources=[]", "examples=0", f"video={video}"]
    options += ["protocol=ours,authors", "output=${protocol}", "-m"]
    avste("eval", "tokens", *own, f"checkpoint={trained}", *options)
    (ours,), (theirs,) = (Results.read(Path(name)).rows for name in ("ours", "authors"))
    assert (ours["mimi"]["accuracy"], theirs["mimi"]["accuracy"]) == ([8, 8], [7, 7])
    assert theirs["model"]["accuracy"][1] == 7


def test_dialogue_takes_the_authors_clips_from_lrs3_in_any_order():
    ids = AUTHORS_CLIPS.read_text().split()
    assert len(set(ids)) == 125
    others = [f"test/other/{n}" for n in range(200)]
    clips = [Clip(id=id, audio="a", seconds=5) for id in reversed(ids + others)]
    assert [clip.id for clip in choose_clips(clips, 125, None)] == ids
    assert [clip.id for clip in choose_clips(clips[:-2], 125, None)] == ids[2:]
    assert {clip.id for clip in choose_clips(clips, 125, "draw")} & {*others}


def test_plain_mimi_among_lrs3_talkers_gives_table_1s_row(shared, mimi):
    """With a third of the clips and one draw, so the intervals are wider than those of the docs."""
    clips = []
    files = sorted((shared / "data/lrs3_sample/test").rglob("*"))
    for n, path in enumerate(path for path in files if path.suffix in (".mp4", ".webm")):
        sound = path.with_suffix(".wav") if path.with_suffix(".wav") in files else path
        write_audio(Path(f"{n}.wav"), audio := read_audio(sound), 16000)
        speaker, seconds = path.parent.name, len(audio) / 16000
        clips.append(Clip(id=str(n), audio=f"{n}.wav", seconds=seconds, speaker=speaker))
    write_manifest(Path("test.jsonl"), clips)
    source = SourceConfig(test="test.jsonl", max_clips=4)
    mixer = Mixer(NoiseConfig(clean_share=1, sources={"talkers": source}), "test", Reader(100))
    mixer.open(["talkers"])
    encoded = {}

    def tokens(audio):
        if (key := audio.tobytes()) not in encoded:
            encoded[key] = mimi.encode(torch.from_numpy(resample(audio, 16000, 24000))[None]).codes
        return encoded[key][0, 0]

    rows = csv.DictReader((ROOT / "avste/report/paper.csv").open())
    paper = next(r for r in rows if (r["fusion"], r["source"]) == ("mimi", "same_corpus"))
    for snr_db in (10, 5, 0, -5, -10):
        condition = Condition("talkers", snr_db)
        mixtures = [mixer.mix(clip, condition=condition) for clip in mixer.pools["talkers"][::3]]
        rates = [(tokens(m.audio) == tokens(m.target)).float().mean().item() for m in mixtures]
        ours = estimate(np.array([[[rate, 1]] for rate in rates]))
        assert ours.low <= float(paper[str(snr_db)]) <= ours.high, snr_db
