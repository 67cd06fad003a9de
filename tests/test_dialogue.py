"""The whole chain, with the moshi package's own model at a tiny size and random weights."""

import json
import random
import shutil
import sys
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import soundfile
import study
import torch
from benchmarks.dialogue import write_random_moshi
from helpers import TINY_TRAINING, avste, blocks, refusal
from judge_server import says, serving
from safetensors.torch import load_file

import avste as package
from avste.data.manifest import Clip, read_manifest, write_manifest
from avste.dialogue import moshi as moshi_module
from avste.dialogue.moshi import Moshi
from avste.dialogue.personaplex import PersonaPlex
from avste.evaluation.dialogue import generate, parakeet
from avste.evaluation.dialogue.prompts import choose_clips
from avste.evaluation.dialogue.turns import score_folder
from avste.evaluation.results import Results
from avste.io.jobs import JobFolder
from avste.media.audio import read_audio
from avste.media.resample import resample
from avste.media.video import read_mouths

LEAD, TAIL, CLIP_TOKENS = 3, 5, 30


@pytest.fixture(scope="module")
def weights(tmp_path_factory):
    folder = tmp_path_factory.mktemp("moshi")
    write_random_moshi(folder, width=32, layers=2)
    return folder


@pytest.fixture
def user(corpus):
    return read_manifest(corpus / "data/own/test.jsonl")[0]


@pytest.fixture
def command(own, weights, trained, user):
    Path("ids.txt").write_text(f"{user.id}\r\n\r\n")
    options = ["ids=ids.txt", f"lead_in_tokens={LEAD}", f"tail_tokens={TAIL}", f"moshi={weights}"]
    options += ["conditions.sources=[noise]", "conditions.snr_db=[0]", f"checkpoint={trained}"]
    return ["eval", "dialogue", *own, *options, "output=out"]


@pytest.fixture
def batches(monkeypatch):
    """For each batch, the model and the frames that reach the moshi package's own `step`."""
    from moshi.models import LMGen

    seen, step, converse = [], LMGen.step, Moshi.converse

    @contextmanager
    def recording(self, *arguments):
        seen.append((self.model, []))
        with converse(self, *arguments) as inner:
            yield inner

    monkeypatch.setattr(Moshi, "converse", recording)
    monkeypatch.setattr(
        LMGen, "step", lambda self, codes: seen[-1][1].append(codes) or step(self, codes)
    )
    return seen


def sample(system, condition="noise_0dB"):
    (folder,) = Path("out", system, condition).iterdir()
    return folder


def test_the_manuals_live_loop_gives_a_reply_for_each_token(weights, clip):
    (code,) = blocks("docs/dialogue.md", "python")
    names = {"audio": clip["audio"][:12_800], "mouth": clip["mouth"][:20]}
    exec(code.replace("kyutai/moshiko-pytorch-bf16", str(weights)), names)
    assert [len(reply) for reply in names["replies"]] == [1920] * 8  # two wait for their future


def test_a_live_stream_feeds_moshi_and_a_seed_fixes_its_reply(weights, trained, clip):
    enhancer, moshi = package.load(trained), Moshi(weights)
    stream = enhancer.stream(16000)
    pieces = zip(np.split(clip["audio"][:7680], 6), np.split(clip["mouth"][:12], 6), strict=True)
    frames = [frame for piece in pieces for frame in stream.push(*piece).T]

    def talk(seed):
        with moshi.converse(seed=seed) as step:
            return torch.stack([step(frame[None]).codes[0] for frame in frames])

    assert talk(0).shape == (4, 8)
    assert torch.equal(talk(0), talk(0))
    assert not torch.equal(talk(0), talk(1))


@pytest.mark.parametrize("protocol", ["ours", "authors"])
def test_moshi_hears_the_enhancers_codes_at_the_right_steps(
    command, batches, protocol, trained, weights, user, mimi
):
    avste(*command, f"protocol={protocol}", "conditions.clean=false", "until=generate")
    (model, frames), (_, plain_frames) = batches
    heard, plain = (torch.cat(steps[1:], dim=-1)[0] for steps in (frames, plain_frames))
    assert torch.equal(frames[0], frames[1])  # Moshi discards the first
    torch.testing.assert_close(
        model.state_dict(), load_file(weights / "model.safetensors"), atol=0, rtol=0
    )

    audio, mouth = read_audio(sample("moshi") / "input.wav"), read_mouths(user.video).frames
    assert torch.equal(
        plain, mimi.encode(torch.from_numpy(resample(audio, 16000, 24000))[None]).codes[0]
    )
    enhancer, spoken = package.load(trained), slice(LEAD, LEAD + CLIP_TOKENS)
    if protocol == "authors":
        plain[0, spoken] = enhancer.enhance(audio[1280 * LEAD : 1280 * spoken.stop], 16000, mouth)[
            0
        ]
        assert torch.equal(heard, plain)
    else:  # 147 ms is two steps
        padded, present = np.pad(mouth, ((2 * LEAD, 0), (0, 0), (0, 0))), np.arange(66) >= 2 * LEAD
        expected = enhancer.enhance(np.pad(audio, (0, 2560)), 16000, padded, present)
        assert torch.equal(heard, torch.cat([plain[:, :2], expected[:, :-2]], dim=1))
    seconds = [
        soundfile.info(sample("avste") / f"{name}.wav").duration for name in ("input", "output")
    ]
    assert seconds == pytest.approx([0.08 * heard.shape[1]] * 2)
    turn = json.loads((sample("avste") / "turn_taking.json").read_text())
    assert turn[0]["timestamp"][0] == pytest.approx(0.08 * LEAD + 2.4)


def test_a_killed_run_repeats_no_finished_work(command, batches, monkeypatch):
    converse = generate.converse

    def dying(*arguments):
        if len(batches) == 3:
            raise KeyboardInterrupt
        return converse(*arguments)

    with monkeypatch.context() as patch, pytest.raises(SystemExit):
        patch.setattr(generate, "converse", dying)
        avste(*command, "batch_size=1", "until=generate")
    avste(*command, "batch_size=1", "until=generate")
    assert len(batches) == len(list(Path("out").rglob("output.wav"))) == 4
    assert "lead_in_tokens was 3" in refusal(*command, "lead_in_tokens=4")
    assert "restore_acoustic was True" in refusal(*command, "restore_acoustic=false")


def test_the_whole_chain_to_the_report(command, capsys):
    avste(*command, "until=mix")
    assert "run the enhancer over out/mixtures" in refusal(*command, "enhanced=cleaned")
    shutil.copytree("out/mixtures", "cleaned")
    # Stands in for PersonaPlex's interpreter, and answers with what it heard.
    Path("python").write_text(
        f"#!{sys.executable}\nimport shutil, sys\n"
        "options = dict(option.split('=', 1) for option in sys.argv[3:])\n"
        "assert sys.argv[1:3] == ['-m', 'moshi.offline'] and options['--voice-prompt']\n"
        "shutil.copy(options['--input-wav'], options['--output-wav'])\n"
    )
    Path("python").chmod(0o755)
    command += ["enhanced=cleaned", "personaplex.python=./python"]
    with serving(says('{"score": 4, "reason": "<b>"}'), says("no idea")) as server:
        avste(*command, f"judge.url={server.url}")
        assert len(list(Path("out").rglob("output.json"))) == 8

        # Random weights say nothing, so two replies are given words, which a rerun leaves alone.
        for system, condition, start_s in (("moshi", "clean", 2.74), ("avste", "clean", 2.94)):
            chunks = [{"text": f"{system} <i>", "timestamp": [start_s, 4.0]}]
            (sample(system, condition) / "output.json").write_text(json.dumps({"chunks": chunks}))
        avste(*command, f"judge.url={server.url}")
        assert not server.prompts
        avste(*command, f"judge.url={server.url}", "judge.enabled=true", "judge.parallel=1")
    clean = Results.read(Path("out")).rows[0]
    assert (clean["moshi"]["latency"], clean["avste"]["latency"]) == ([0.1, 1], [0.3, 1])
    assert (clean["moshi"]["judge"], clean["avste"]["unjudged"]) == ([4, 1], [1, 1])
    assert score_folder(Path("out/avste/clean"), "fdb")["latency"] == pytest.approx(0.3)

    avste("report", "out", "--output", "report")
    page = Path("report/index.html").read_text()
    assert all(part in page for part in ("PersonaPlex", "moshi &lt;i&gt;", "+0.20", "data:audio/"))
    assert "nan" not in Path("report/report.md").read_text()

    changed = next(Path("cleaned").iterdir())
    soundfile.write(changed, read_audio(changed) / 2, 16000)
    assert f"{changed.name} has changed" in refusal(*command)


def test_a_bad_clip_is_skipped_and_changed_media_or_a_second_job_are_refused(command, user, capsys):
    shutil.copy(user.audio, "user.flac")
    clips = [replace(user, audio="user.flac"), replace(user, id="bad", video="absent.mp4")]
    write_manifest(Path("two.jsonl"), clips)
    Path("ids.txt").write_text(f"{user.id}\nbad")
    command += ["data.test=two.jsonl", "until=mix"]
    avste(*command)
    assert "Skipped 1 clips; first: missing file" in capsys.readouterr().err
    assert len(list(Path("out/mixtures").iterdir())) == 2
    with JobFolder(Path("out"), "settings.json").lock():
        assert "another process is working" in refusal(*command)
    soundfile.write("user.flac", read_audio(user.audio) / 2, 16000)
    assert "the media of clips has changed" in refusal(*command)


def test_one_script_runs_both_protocols(corpus, weights, user, monkeypatch):
    Path("ids.txt").write_text(user.id)
    options = ["ids=ids.txt", f"moshi={weights}", "lead_in_tokens=1", "tail_tokens=1"]
    options += ["conditions.clean=false", "conditions.snr_db=[0]"]
    arguments = [*TINY_TRAINING[1:], f"--data={corpus}/data", *(f"--eval={o}" for o in options)]
    monkeypatch.setattr(sys, "argv", ["table3", "own", *arguments])
    study.main("table3", "")
    report = Path("runs/paper/own/reports/table3/report.md").read_text()
    assert report.count("as the authors do") == report.count("which latency includes") == 2
    assert all(f"| Stage {n} + Moshi | Moshi" in report for n in (1, 2))


def test_our_word_times_give_the_benchmarks_latency(shared):
    source, folder = shared / "data/full_duplex_bench/smooth_turn_taking_example/1", Path("task/1")
    folder.mkdir(parents=True)
    for name in ("output.wav", "turn_taking.json"):
        shutil.copyfile(source / name, folder / name)
    avste("eval", "turns", "task", "--transcribe")
    scores = score_folder(Path("task"), "fdb")
    assert (scores["tor"], scores["latency"]) == (1.0, pytest.approx(1.35, abs=0.2))
    assert "my first time doing this" in json.loads((folder / "output.json").read_text())["text"]


def test_a_greeting_or_an_all_padding_reply_is_no_answer():
    for name in ("greets", "pads"):
        Path("task", name).mkdir(parents=True)
        Path("task", name, "turn_taking.json").write_text('[{"timestamp": [3.3, 3.3]}]')
    greeting = [(2.5, 2.9, "hello"), (3.0, 3.5, "how"), (3.5, 4.0, "are"), (4.0, 4.5, "you")]
    parakeet._write(Path("task/greets"), greeting, lead_in_s=2.96)
    Path("task/pads/reply.json").write_text('{"spoke": false}')
    parakeet.transcribe_samples([Path("task/pads")], "never loaded", torch.device("cpu"))
    for rules in ("paper", "fdb"):
        scores = score_folder(Path("task"), rules)
        assert (scores["tor"], scores["latency"]) == (0.0, None)


def test_the_authors_draw():
    clips = [Clip(id=str(n), audio="a", seconds=n / 25) for n in range(1, 400)]
    expected = sorted(random.Random(42).sample(range(75, 251), 125))
    assert [int(clip.id) for clip in choose_clips(clips, 125, None)] == expected


def test_without_moshi_the_error_says_how_to_install_it(command, monkeypatch):
    monkeypatch.setitem(sys.modules, "moshi", None)
    assert moshi_module.INSTALL in refusal(*command)


def test_a_judge_that_fails_does_so_before_any_reply_is_generated(command, batches):
    with serving((401, {})) as server:
        assert "judge failed" in refusal(*command, "judge.enabled=true", f"judge.url={server.url}")
    assert not batches


@pytest.mark.parametrize(("visible", "expected"), [("", "1"), ("4,6", "6")])
def test_personaplex_sees_only_the_gpu_of_its_process(visible, expected, monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", visible)
    Path("python").write_text('#!/bin/sh\nprintf "$CUDA_VISIBLE_DEVICES" > "${6#*=}"\n')
    Path("python").chmod(0o755)
    PersonaPlex(python="./python").answer(Path("in.wav"), Path("out.wav"), seed=0, gpu=1)
    assert Path("out.wav").read_text() == expected


@pytest.mark.parametrize(("card_gib", "dialogues"), [(24, 4), (48, 20), (80, 32)])
def test_the_real_moshis_batch_fits_the_card(card_gib, dialogues, weights, monkeypatch):
    from moshi.models import loaders

    moshi = Moshi(weights, "cpu")
    with torch.device("meta"):
        moshi.model, moshi.device = loaders.get_moshi_lm(None, device="meta"), torch.device("cuda")
    free = card_gib * 2**30 - 2**30 - sum(p.nbytes for p in moshi.model.parameters())
    monkeypatch.setattr(moshi_module, "free_gpu_bytes", lambda device: free)
    assert moshi.dialogue_bytes / 2**30 == pytest.approx(1.46, abs=0.01)
    assert moshi.fitting_batch(32) == dialogues
