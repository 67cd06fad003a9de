"""`avste demo`: the main job on a synthetic corpus, through the code that real corpora use."""

import contextlib
import logging
import shutil
from argparse import Namespace
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

import avste
from avste.cli.settings import settings
from avste.data.config import MixConfig
from avste.data.fixed import write_mixtures
from avste.data.layouts import audio, videos
from avste.data.layouts.common import Job
from avste.data.manifest import read_manifest
from avste.data.prepare import prepare
from avste.demo.corpus import write_corpus
from avste.errors import OtherJob
from avste.evaluation.config import EvalConfig
from avste.evaluation.evaluate import evaluate
from avste.io.atomic import write_text
from avste.io.jobs import claim_folder
from avste.live.recordings import Recording, enhance_file
from avste.media.audio import read_audio, write_audio
from avste.rates import SAMPLE_RATE
from avste.report.build import write_report
from avste.report.tables import grid_table
from avste.runtime.hardware import tune_process
from avste.training.config import TrainConfig
from avste.training.enhancer import train

log = logging.getLogger(__name__)

Result = TypeVar("Result")

TITLE = "AV-STE demo on synthetic speech and a drawn mouth"
NOTICE = "The speech, noise and mouths here are synthetic: the figures say nothing of real ones.\n"
TEST_SET = "data.test=data/mixed/test.jsonl"


def run(arguments: Namespace) -> None:
    tune_process()
    folder: Path = arguments.output
    claim_folder(folder, ".avste-demo")
    write_text(folder / "README.txt", NOTICE)
    with contextlib.chdir(folder):
        log.info("1/5 Making a synthetic corpus")
        write_corpus(Path("corpus"))
        for layout, source, name in (
            (videos, "clips", "own"),
            (audio, "noise", "noise"),
            (audio, "speech", "speech"),
        ):
            job = Job(source=Path("corpus", source).resolve(), output=Path("data", name).resolve())
            prepare(layout.tasks(job), job.output, settings={})

        log.info("2/5 Mixing the test set")
        grid = ["data=own", "conditions.sources=[noise,talkers]", "conditions.snr_db=[10,0,-10]"]
        mixing = settings(MixConfig, "mix", [*grid, "output=data/mixed"])
        _by_this_code(lambda: write_mixtures(mixing), "data/mixed", "results")

        log.info("3/5 Training; the first steps are slow, while Mimi encodes each clip once")
        training = settings(TrainConfig, "train", ["experiment=demo", "output=run"])
        best = _by_this_code(lambda: train(training), "run", "results")

        log.info("4/5 Evaluating on sentences and noise that were not trained on")
        options = ["data=own", TEST_SET, "checkpoint=run", "name=AV-STE", "output=results"]
        evaluation = settings(EvalConfig, "eval", options)
        results = _by_this_code(lambda: evaluate("tokens", evaluation), "results")
        write_report([results.folder], Path("report"), TITLE)

        log.info("5/5 Enhancing one clip")
        mixtures = read_manifest("data/mixed/test.jsonl")
        clip = next(c for c in mixtures if (c.condition, c.snr_db) == ("noise", 0))
        before, after = Path("before.wav"), Path("after.wav")
        write_audio(before, read_audio(clip.audio), SAMPLE_RATE)
        enhance_file(avste.load(best), Recording(Path(str(clip.video)), before), after)

    print(f"\n{grid_table([results], 'accuracy').markdown()}\n{NOTICE}")
    print(f'Before: {folder / before} ("{clip.text}" in noise at 0 dB)')
    print(f"After:  {folder / after}")
    print(f"Report: {folder / 'report/index.html'}")


def _by_this_code(job: Callable[[], Result], *outputs: str) -> Result:
    """Run `job`. If another version has run it, remove the demo's own `outputs` and run it anew."""
    try:
        return job()
    except OtherJob:
        for output in outputs:
            shutil.rmtree(output, ignore_errors=True)
        return job()
