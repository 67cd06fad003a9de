"""The commands that Hydra drives: `mix`, `train`, `check`, and most of `eval` and `duplex`."""

import os
import sys
from argparse import Namespace
from collections.abc import Callable
from contextlib import nullcontext
from functools import partial

import hydra
from omegaconf import DictConfig

from avste.cli import check, duplex, is_first_process, slurm, user_facing
from avste.cli.quoting import quote_if_needed
from avste.cli.settings import CONFIG_MODULE, config_errors, start_job
from avste.data.config import MixConfig
from avste.evaluation import config as evaluation
from avste.evaluation.dialogue import config as dialogue
from avste.training import config as training

CONFIG_OF = {"tokens": "eval", "wer": "eval", "check": "train"}  # others have a file of their name


def run(arguments: Namespace) -> None:
    on_slurm = slurm.LAUNCHER in arguments.overrides

    def task(config: DictConfig) -> str | None:
        try:
            with user_facing():  # again, since a Slurm job starts here, in a new process
                JOBS[arguments.job](config)
        except SystemExit as stop:
            if not (on_slurm and isinstance(stop.code, str)):
                raise
            print(stop.code, file=sys.stderr)
            return stop.code.removeprefix("avste: ")  # to the command that waits for this job
        return None

    os.environ["HYDRA_FULL_ERROR"] = "1"  # errors come to us, to be put in one line
    # Hydra reads the command line itself, and wants its flags apart from the overrides.
    sweep = [flag for flag in arguments.overrides if flag in ("-m", "--multirun")]
    overrides = [quote_if_needed(o) for o in arguments.overrides if o not in sweep]
    if on_slurm:
        overrides = slurm.with_defaults(arguments.job, overrides)
    command_line, sys.argv = sys.argv, ["avste", *sweep, *overrides]
    try:
        with config_errors(), slurm.reporting() if on_slurm and sweep else nullcontext():
            name = CONFIG_OF.get(arguments.job, arguments.job)
            hydra.main(f"pkg://{CONFIG_MODULE}", name, "1.3")(task)()
    finally:
        sys.argv = command_line


def _mix(config: DictConfig) -> None:
    checked = start_job(MixConfig, config, "data/mixed", ["accept_other_code"])
    from avste.data.fixed import write_mixtures

    print(f"{write_mixtures(checked)}\nSaved in {checked.output}")


def _train(config: DictConfig) -> None:
    checked = start_job(training.TrainConfig, config, "runs", training.OPERATIONAL)
    from avste.training.enhancer import train

    train(checked)


def _evaluate(kind: str, config: DictConfig) -> None:
    checked = start_job(evaluation.EvalConfig, config, f"results/{kind}", evaluation.OPERATIONAL)
    from avste.evaluation.evaluate import evaluate
    from avste.report.tables import grid_table

    results = evaluate(kind, checked)
    if is_first_process():
        for metric in results.metrics:
            print(grid_table([results], metric).markdown())
        print(f"Saved in {results.folder}")


def _dialogue(config: DictConfig) -> None:
    checked = start_job(dialogue.DialogueConfig, config, "results/dialogue", dialogue.OPERATIONAL)
    from avste.evaluation.dialogue.evaluate import evaluate_dialogue
    from avste.report.dialogue import turn_table

    if results := evaluate_dialogue(checked):
        print(turn_table(results).markdown())
    print(f"Saved in {checked.output}")


JOBS: dict[str, Callable[[DictConfig], None]] = {
    "mix": _mix,
    "dialogue": _dialogue,
    "train": _train,
    "check": check.run,
    "tokens": partial(_evaluate, "tokens"),
    "wer": partial(_evaluate, "wer"),
    "duplex/data": duplex.data,
    "duplex/train": duplex.train,
    "duplex/voice": duplex.voice,
    "duplex/eval": duplex.evaluate,
}
