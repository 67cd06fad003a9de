"""Evaluation beyond token accuracy: sound, calls, draws, and other enhancers' output."""

from pathlib import Path

import numpy as np
import pytest
import torch
from helpers import MASKED, avste, refusal
from pystoi import stoi

from avste.data.manifest import read_manifest
from avste.data.mixing import Condition
from avste.evaluation.intervals import estimate
from avste.evaluation.results import Results
from avste.media.audio import read_audio, write_audio
from avste.media.resample import resample
from avste.model import checkpoint
from avste.model.network import Network

CLEAN, NOISY = Condition(), Condition("talkers", 0)
GRID = ["conditions.sources=[talkers]", "conditions.snr_db=[0]", "examples=0", "clips=1"]


def evaluate(own, output, *options):
    avste("eval", "tokens", *own, *GRID, *options, f"output={output}")
    return Results.read(Path(output))


def value(results, system, metric, condition):
    return estimate(results.counts(system, metric, [condition]), percent=False).value


def constant_mask(name, gain_logit, clean_logit=-1000):
    """A checkpoint whose mask has one gain, and whose untrained head keeps Mimi's tokens."""
    model = Network(MASKED)
    for layer in (model.mask.fine_gains, model.mask.broad_gains):
        torch.nn.init.zeros_(layer.weight)
        torch.nn.init.constant_(layer.bias, gain_logit / 2)
    model.mask.power_weight.data.zero_()
    model.mask.clean.bias.data.fill_(clean_logit)
    checkpoint.save(model, Path(name))
    return f"checkpoint={name}"


def test_a_folder_of_any_enhancers_output_is_a_paired_system(own, mimi):
    avste("mix", *own, *GRID[:2], "output=mixed")
    clips = read_manifest("mixed/test.jsonl")
    for clip in clips:  # an ideal enhancer, which writes at another rate
        speech = read_audio(clip.clean or clip.audio) * np.float32(clip.gain or 1)
        write_audio(Path(f"ideal/{clip.id}.wav"), resample(speech, 16000, 48000), 48000)
    metrics = "metrics=[accuracy,stoi,waveform_stoi,si_sdr]"
    ideal = evaluate(own, "out/ideal", "enhanced=ideal", metrics)
    assert value(ideal, "model", "accuracy", NOISY) > 0.6 > value(ideal, "mimi", "accuracy", NOISY)
    assert value(ideal, "model", "stoi", NOISY) > value(ideal, "mimi", "stoi", NOISY) + 0.1
    assert value(ideal, "model", "si_sdr", NOISY) > 25
    assert value(ideal, "mimi", "si_sdr", NOISY) == pytest.approx(0, abs=0.5)
    mixed = next(clip for clip in clips if clip.clean and clip.target_id == ideal.ids[0])
    expected = stoi(read_audio(mixed.clean), read_audio(mixed.audio), 16000)
    assert value(ideal, "mimi", "waveform_stoi", NOISY) == pytest.approx(expected, abs=5e-3)

    ours = evaluate(own, "out/ours", constant_mask("half.safetensors", 0), metrics)
    assert [row["mimi"] for row in ours.rows] == [row["mimi"] for row in ideal.rows]
    assert value(ours, "model", "si_sdr", CLEAN) > 25  # it ignores the level
    avste("report", "out/ideal", "out/ours", "--output", "report")
    assert "\nhalf,ideal,talkers," in Path("report/1-stoi-differences.csv").read_text()
    assert "\nideal,unknown," in Path("report/1-stoi-summary.csv").read_text()

    command = ["eval", "tokens", *own, *GRID, "enhanced=ideal", metrics]
    write_audio(Path(f"ideal/{mixed.id}.wav"), np.zeros(8000, np.float32), 16000)
    assert "enhanced has changed" in refusal(*command, "output=out/ideal")
    assert "lasts 0.50 s, and its mixture 2.40 s" in refusal(*command, "output=short")
    Path(f"ideal/{mixed.id}.wav").unlink()
    assert f"{mixed.id}.wav is missing" in refusal(*command, "output=missing")


def test_leak_and_lost_tell_silencing_everything_from_passing_everything(own):
    call = ["scenes=calls", "scenes.seconds=[5]", "scenes.count=1", "scenes.opening_pause_share=0"]
    call += ["conditions.clean=false", "metrics=[leak,lost,kept]", "clips=null"]
    call += ["noise.sources.talkers.min_clips=4"]  # so that they never all pause
    silent = evaluate(own, "silent", constant_mask("0.safetensors", -40), *call)
    assert [value(silent, "model", name, NOISY) for name in ("leak", "lost")] == [0, 1]
    assert value(silent, "mimi", "leak", NOISY) > 0.7
    assert value(silent, "mimi", "lost", NOISY) < 0.1
    assert value(silent, "model", "kept", NOISY) < 0.1
    # The pause lasts from 2.4 s to 5 s at most, and its first half second does not count.
    assert 18 <= silent.rows[0]["model"]["leak"][1] <= 26
    passing = evaluate(own, "passing", constant_mask("1.safetensors", -40, 1000), *call)
    assert passing.rows[0]["model"] == passing.rows[0]["mimi"]


def test_draws_add_up_and_audio_changes_what_mimi_gets(own, trained):
    once = evaluate(own, "once", f"checkpoint={trained}")
    twice = evaluate(own, "twice", f"checkpoint={trained}", "draws=2")
    counts = [[row["mimi"]["accuracy"][1] for row in r.rows] for r in (once, twice)]
    assert counts == [[30, 30], [30, 60]]
    quiet = "audio={level: {dbfs: [-55, -55]}}"
    evaluate(own, "quiet", f"checkpoint={trained}", quiet, "conditions.sources=[]")
    evaluate(own, "loud", f"checkpoint={trained}", "conditions.sources=[]")
    avste("report", "quiet", "loud", "--output", "report")
    assert Path("report/report.md").read_text().count("## Token accuracy") == 2  # not paired


def test_speaker_similarity_with_an_x_vector_model_of_random_weights(own, mimi):
    import transformers

    sizes = {"hidden_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2}
    sizes |= {"intermediate_size": 16, "conv_dim": [8] * 7, "tdnn_dim": [16] * 5}
    torch.manual_seed(0)
    model = transformers.WavLMForXVector(transformers.WavLMConfig(**sizes)).eval()
    model.save_pretrained("speakers")
    transformers.Wav2Vec2FeatureExtractor(do_normalize=False).save_pretrained("speakers")
    metric = "metrics={speaker_similarity: {model: speakers}}"
    passing = constant_mask("1.safetensors", 0, 1000)
    results = evaluate(own, "out", passing, metric, "conditions.sources=[]")

    (clip,) = [c for c in read_manifest(results.manifest) if c.id == results.ids[0]]
    speech = read_audio(clip.audio)
    codes = mimi.encode(torch.from_numpy(resample(speech, 16000, 24000))[None]).codes
    decoded = resample(mimi.decode(codes)[0].numpy(), 24000, 16000)
    embeddings = model(torch.from_numpy(np.stack([speech, decoded]))).embeddings
    expected = torch.cosine_similarity(*embeddings, dim=0).item()
    assert value(results, "model", "speaker_similarity", CLEAN) == pytest.approx(expected, abs=1e-5)
    assert expected < 1 - 1e-4
