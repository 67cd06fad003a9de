"""`avste check`."""

import json
import re
import sys
from collections.abc import Iterator
from typing import Any

from hydra.core.hydra_config import HydraConfig
from omegaconf import DictConfig

from avste.cli import is_first_process
from avste.cli.settings import start_job
from avste.errors import InputError
from avste.training.config import OPERATIONAL, TrainConfig

NAMES_CORPUS = re.compile(r"\+*data\.(root|train|valid)=")


def run(config: DictConfig) -> None:
    checked = start_job(TrainConfig, config, "runs", OPERATIONAL)
    from avste.check.run import check

    overrides = list(HydraConfig.get().overrides.task)
    report = check(checked, any(map(NAMES_CORPUS.match, overrides)))
    figures = report.as_json() | {"overrides": overrides}
    # Four digits are plenty, and JSON has no NaN.
    figures = json.loads(
        json.dumps(figures),
        parse_float=lambda text: float(f"{float(text):.4g}"),
        parse_constant=lambda _: None,
    )
    if is_first_process():
        print("\n".join([*_lines(figures), json.dumps(figures)]))
        sys.stdout.flush()
    if report.problems:
        raise InputError(f"not fit for this run: {'; '.join(report.problems)}")


def _lines(figures: dict[str, Any]) -> Iterator[str]:
    machine = figures["machine"]
    yield f"Device: {machine['device']}, with torch {machine['torch']}"
    for manifest, size in figures["corpora"].items():
        yield f"Corpus: {manifest}, {size['clips']} clips, {size['hours']:g} hours"
    if init := figures.get("init"):
        yield f"Starting weights: {init['checkpoint']}; {init['new_tensors']} tensors are new"
    if parity := figures.get("against_cpu"):
        cosines = (parity[name]["gradient_cosine"] for name in ("fp32", "training_precision"))
        yield "Gradient's cosine with the CPU's: {} in fp32, {} as trained".format(*cosines)
    if steps := figures.get("steps"):
        how = f"{steps['precision']}, {'compiled' if steps['compiled'] else 'not compiled'}"
        yield f"Peak memory: {steps['peak_gib']:g} GiB, at {steps['micro_batch_frames']} frames"
        yield f"Speed: {steps['audio_s_per_s']:g} audio-seconds a second ({how})"
        yield f"The run: {steps['run_steps']} steps in {steps['run_hours']:g} hours, and validation"
        verdict = "keeps up" if steps["loading_keeps_up"] else "is behind"
        waiting = f"{steps['loading_share']:.0%} of the time is spent waiting for it"
        yield f"Loading: {verdict} with {steps['workers']} workers; {waiting}"
    if shared := figures.get("shared_memory"):
        yield f"Shared memory: {shared['needed_gib']:g} GiB needed, {shared['free_gib']} free"
    for disk in figures.get("disk", {}).values():
        yield f"Disk: {disk['folder']} needs {disk['needed_gb']:g} GB, of {disk['free_gb']:g} free"
    yield from (f"Note: {note}" for note in figures["notes"])
    yield from (f"Problem: {problem}" for problem in figures["problems"])
    yield "This machine is fit for the run." if figures["fit"] else "The run would not go right."
