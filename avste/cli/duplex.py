"""The steps of `avste duplex` that Hydra drives."""

import json
from pathlib import Path

from omegaconf import DictConfig

from avste.cli import is_first_process
from avste.cli.settings import start_job
from avste.duplex.config import DuplexTrainConfig, VoiceConfig
from avste.duplex.data.config import DialogueDataConfig
from avste.evaluation.duplex import config as evaluation
from avste.io.atomic import write_text
from avste.runtime.extras import require
from avste.training.config import OPERATIONAL

VERSION = 1  # of metrics.json


def data(config: DictConfig) -> None:
    checked = start_job(DialogueDataConfig, config, "data/dialogues", ["workers"])
    from avste.duplex.data.build import build

    print(f"{build(checked)}\nSaved in {checked.output}")


def train(config: DictConfig) -> None:
    checked = start_job(DuplexTrainConfig, config, "runs/duplex", OPERATIONAL)
    from avste.duplex.train import train_duplex

    train_duplex(checked)


def voice(config: DictConfig) -> None:
    checked = start_job(VoiceConfig, config, "runs/voice", OPERATIONAL)
    if checked.data.test:
        require("pystoi", "duplex", "comparing decoders")
    from avste.duplex.voice import train_voice
    from avste.evaluation.duplex.voice import compare_voices
    from avste.report.duplex import duplex_tables

    best = train_voice(checked)
    if checked.data.test and is_first_process():
        for table in duplex_tables([compare_voices(checked, best)]).values():
            print(table.markdown())


def evaluate(config: DictConfig) -> None:
    schema, operational = evaluation.DuplexEvalConfig, evaluation.OPERATIONAL
    checked = start_job(schema, config, "results/duplex", operational)
    from avste.evaluation.duplex.evaluate import evaluate_duplex
    from avste.report.duplex import headline, summary_table

    results = evaluate_duplex(checked)
    if is_first_process():
        metrics = {"version": VERSION} | headline(results)
        write_text(Path(checked.output, "metrics.json"), json.dumps(metrics, indent=2))
        print(f"{summary_table([results]).markdown()}\nSaved in {results.folder}")
