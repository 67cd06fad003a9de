"""Floors for the shipped weights, a little below what they reach."""

from pathlib import Path

import numpy as np
from helpers import ROOT
from helpers import avste as command

import avste
from avste.data.mixing import Condition, rms
from avste.dialogue.user_encoder import UserEncoder
from avste.duplex.data.speech import speak
from avste.evaluation.intervals import estimate
from avste.evaluation.results import Results
from avste.media.resample import resample

GRID_MODEL = ROOT / "checkpoints/grid.safetensors"
SENTENCES = [
    "Place the red box at the end of the long table, and then bring the blue one here again.",
    "We walked down to the river before the rain, but the boats had already gone for the night.",
    "Set the white cup by the window now, please, and lay seven green plates beside it.",
]


def test_a_synthetic_voice_is_kept_when_clean_and_corrected_in_noise(mimi):
    enhancer, plain = avste.load(GRID_MODEL), UserEncoder(mimi)
    kept, gained = [], []
    for seed, sentence in enumerate(SENTENCES):
        speech = np.pad(resample(speak(sentence, "en_US-john-medium"), 24000, 16000), 8000)
        random = np.random.default_rng(seed)
        speech = (speech + random.normal(0, 3e-4, len(speech))).astype(np.float32)
        noisy = speech + random.normal(0, rms(speech) / 2, len(speech)).astype(np.float32)
        clean = plain.encode(speech)
        kept += (enhancer.enhance(speech, 16000) == clean).all(0).tolist()
        ours, mimis = enhancer.enhance(noisy, 16000)[0], plain.encode(noisy)[0]
        gained += ((ours == clean[0]).int() - (mimis == clean[0]).int()).tolist()
    assert np.mean(kept) > 0.98
    assert np.mean(gained) > 0.06


def test_on_grid_it_reads_lips(shared):
    for layout, name in (("avhubert", "grid"), ("audio", "speech")):
        command("prepare", layout, shared / "data" / name, f"data/{name}")
    options = ["data=grid", "split=valid", "clips=12", "examples=0", f"checkpoint={GRID_MODEL}"]
    options += ["conditions.sources=[talkers]", "conditions.snr_db=[0]"]
    command("eval", "tokens", *options, "video=intact,missing", "output=${video}", "-m")
    seen, unseen = (Results.read(Path(v)) for v in ("intact", "missing"))
    clean, noisy = [Condition()], [Condition("talkers", 0)]
    assert estimate(seen.counts("model", "accuracy", clean)).value > 99
    assert estimate(seen.counts("model", "accuracy", noisy)).value > 58
    assert estimate(*(r.counts("model", "accuracy", noisy) for r in (seen, unseen))).value > 5
