"""A folder for the hub: an enhancer's weights, its options, and its model card."""

import json
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from avste.errors import InputError
from avste.evaluation.results import Results
from avste.io.atomic import write_text
from avste.io.jobs import digest
from avste.io.weights import ENHANCER, kind_of
from avste.model import checkpoint
from avste.options.compare import as_json
from avste.report.card import model_card
from avste.training.origin import origin

CARD, CONFIG = "README.md", "config.json"
FILES = (checkpoint.SHARED_CHECKPOINT, CARD, CONFIG)  # nothing else is ever uploaded
VERSION = 1  # of config.json
PUBLIC_NOTES = ("step", "valid", "averaged_steps")


def is_shared(folder: Path) -> bool:
    weights = folder / checkpoint.SHARED_CHECKPOINT
    return weights.is_file() and kind_of(weights) == ENHANCER


def write_folder(
    source: str | Path,
    output: Path,
    result_folders: Sequence[Path] = (),
    license: str | None = None,
    repository: str | None = None,
    overwrite: bool = False,
) -> None:
    """Everything is checked before anything is written. `repository` is only named in the card."""
    _check_output(output, overwrite)
    path = checkpoint.locate(source)
    network, stored = checkpoint.load(path), checkpoint.notes(path)
    model = as_json(network.config)
    if found := re.search(r'"(\w+)": \[?"(?:/|~|\w:\\)', json.dumps(model)):
        raise InputError(f"the model's option {found[1]} holds a path of this machine")
    notes = {key: stored[key] for key in PUBLIC_NOTES if key in stored}
    notes["origin"] = origin(path, stored)
    own_digest = digest(path)
    results = [_results_of(path, own_digest, folder) for folder in dict.fromkeys(result_folders)]
    card = model_card(network, notes, results, license, repository)
    config: dict[str, Any] = {"version": VERSION, "model": model, **notes}

    checkpoint.save(network, output / checkpoint.SHARED_CHECKPOINT, notes)
    write_text(output / CONFIG, json.dumps(config, indent=2) + "\n")
    write_text(output / CARD, card)


def _check_output(output: Path, overwrite: bool) -> None:
    if output.is_file():
        raise InputError(f"{output} is a file, not a folder; choose another output")
    if not any(output.glob("[!.]*")):
        return
    if not is_shared(output):
        raise InputError(f"{output} holds other files; choose another output")
    if not overwrite:
        raise InputError(
            f"{output} exists; choose another output, or pass --overwrite. To upload it as it is, "
            "give it as the checkpoint too"
        )


def _results_of(path: Path, own_digest: str, folder: Path) -> Results:
    if not (folder / "results.json").is_file():
        raise InputError(f"{folder} holds no results; `avste eval` writes them")
    results = Results.read(folder)
    if results.about["kind"] not in ("tokens", "wer"):
        raise InputError(f"{folder} is not from `avste eval tokens` or `avste eval wer`")
    if results.about["digests"].get("checkpoint") != own_digest:
        raise InputError(f"{folder} holds the results of another checkpoint than {path}")
    return results
