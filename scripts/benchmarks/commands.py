"""Each command, from its start to its exit, and each API call: on an input, and on ten times that.

The inputs are synthetic, and the cache is empty for each command.
"""

import json
import os
import subprocess
import sys
import tempfile
from argparse import Namespace
from collections.abc import Iterator
from contextlib import chdir
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch

import avste
from avste.data.manifest import read_manifest
from avste.demo.corpus import write_corpus
from avste.media.audio import read_audio, write_audio
from avste.media.video import Mouths, read_mouths, write_mouths
from avste.rates import FPS, SAMPLE_RATE, SAMPLES_PER_TOKEN
from avste.runtime.hardware import tune_process
from benchmarks import measure
from benchmarks.dialogue import write_random_moshi

SCALES = (1, 10)
RECORDING_S = 12


def run(arguments: Namespace) -> dict[str, Any]:
    checkpoint, figures = Path(arguments.checkpoint).resolve(), dict[str, list[float]]()
    duplex = arguments.duplex and Path(arguments.duplex).resolve()
    for scale in SCALES:
        with tempfile.TemporaryDirectory() as folder, chdir(folder):
            for name, command in _commands(scale, checkpoint, duplex):
                figures.setdefault(name, []).append(_time(name, command))
            for name, seconds in measure.alone(_api, checkpoint, Path(folder)).items():
                figures.setdefault(name, []).append(seconds)
    return {"machine": measure.machine(measure.CPU), "scales": SCALES, "seconds": figures}


def _time(name: str, command: str) -> float:
    """Mimi's cache is empty. What Piper has said is kept, since that is Piper's time."""
    with tempfile.TemporaryDirectory() as cache:
        kept = {} if name == "duplex data" else {"AVSTE_CACHE": cache}
        line, done = [sys.executable, "-m", "avste", *command.split()], []
        start = partial(subprocess.run, line, env=os.environ | kept, capture_output=True, text=True)
        seconds = measure.seconds(lambda: done.append(start()))
    if done[0].returncode != (2 if name == "usage error" else 0):
        raise OSError(f"avste {command} failed: {done[0].stderr[-500:]}")
    return seconds


def _commands(scale: int, checkpoint: Path, duplex: Path | None) -> Iterator[tuple[str, str]]:
    write_corpus(Path("raw"), {"train": 6 * scale, "valid": 2, "test": 2 * scale})
    yield "--help", "--help"
    yield "usage error", "enhance"
    yield "prepare videos", "prepare videos raw/clips data/own"
    yield "prepare audio", "prepare audio raw/noise data/noise"
    yield "prepare speech", "prepare audio raw/speech data/speech"
    grid = "data=own conditions.sources=[noise] conditions.snr_db=[0]"
    yield "mix", f"mix {grid} output=mixed"
    train = f"trainer.steps={2 * scale} trainer.batch_frames=240 trainer.valid_mixtures=1"
    yield "train", f"train experiment=small {train} output=run"
    yield "eval tokens", f"eval tokens {grid} checkpoint={checkpoint} output=results/tokens"
    whisper = "conditions.clean=false whisper=openai/whisper-tiny"
    yield "eval wer", f"eval wer {grid} checkpoint={checkpoint} {whisper} output=results/wer"
    yield "report", "report results --output report"

    clips = read_manifest("data/own/test.jsonl")
    Path("ids.txt").write_text("\n".join(clip.id for clip in clips[:scale]))
    write_random_moshi(Path("moshi"), 32, 2)
    talk = "moshi=moshi ids=ids.txt conditions.clean=false until=generate output=talk"
    yield "eval dialogue", f"eval dialogue {grid} {talk}"
    for number in range(100 * scale):
        (sample := Path(f"task/{number}")).mkdir(parents=True)
        words = [{"text": "word", "timestamp": [n, n + 0.9]} for n in range(20)]
        (sample / "output.json").write_text(json.dumps({"chunks": words}))
        (sample / "turn_taking.json").write_text(json.dumps(words[:1]))
    yield "eval turns", "eval turns task"

    seconds, mouths = RECORDING_S * scale, read_mouths(str(clips[0].video))
    audio = np.resize(read_audio(clips[0].audio), seconds * SAMPLE_RATE)
    write_audio(Path("long.wav"), audio, SAMPLE_RATE)
    write_mouths(Path("long.mp4"), mouths.take(np.arange(seconds * FPS) % len(mouths.frames)))
    for suffix in ("json", "wav"):
        options = f"--audio long.wav --checkpoint {checkpoint} --output out.{suffix}"
        yield f"enhance to .{suffix}", f"enhance long.mp4 {options}"

    counts = f"dialogues.train={scale} dialogues.valid=1 dialogues.test={scale} exchanges=2"
    yield "duplex data", f"duplex data {counts} voice_sentences={scale} output=said"
    short = f"data.dialogues=said trainer.steps={scale}"
    yield "duplex train", f"duplex train experiment=duplex_small {short} output=duplex"
    yield "duplex voice", f"duplex voice {short} output=voice"
    model = duplex or "duplex"
    yield "duplex eval", f"duplex eval checkpoint={model} data.dialogues=said output=turns"
    yield "duplex answer", f"duplex answer long.wav --checkpoint {model} --output reply.wav"


def _api(checkpoint: Path, folder: Path) -> dict[str, float]:
    tune_process()
    audio, mouths = read_audio(folder / "long.wav"), read_mouths(folder / "long.mp4")
    seconds = {"avste.load": measure.seconds(lambda: avste.load(checkpoint))}
    enhancer, codes = avste.load(checkpoint), list[torch.Tensor]()

    def pieces(tokens: int) -> Iterator[tuple[Any, Mouths]]:
        for start in range(0, len(audio) // SAMPLES_PER_TOKEN, tokens):
            sound = audio[start * SAMPLES_PER_TOKEN :][: tokens * SAMPLES_PER_TOKEN]
            yield sound, mouths.take(slice(2 * start, 2 * (start + tokens)))

    def stream() -> None:
        live = enhancer.stream(SAMPLE_RATE)
        for sound, seen in pieces(1):
            live.push(sound, *seen)
        live.flush()

    def batch() -> None:
        streams = enhancer.batch()
        for name in range(2):
            streams.join(name, SAMPLE_RATE)
        for sound, seen in pieces(10):
            streams.push(dict.fromkeys(range(2), (sound, seen.frames)))

    calls = {
        "enhance()": lambda: codes.append(enhancer.enhance(audio, SAMPLE_RATE, *mouths)),
        "decode()": lambda: enhancer.decode(codes[0]),
        "stream.push()": stream,
        "batch.push()": batch,
    }
    return seconds | {name: measure.seconds(call) for name, call in calls.items()}
