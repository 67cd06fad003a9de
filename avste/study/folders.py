"""Where a study's jobs go. A folder follows from what its job does, and not from its row's name.

Studies with one output therefore share a job, and a changed option leads to another folder.
"""

import functools
import hashlib
import json
import re
from collections.abc import Collection
from pathlib import Path
from typing import Any

from avste.io.text import read_json
from avste.options.compare import as_json, differences
from avste.training.config import OPERATIONAL, TrainConfig


def run_folder(output: Path, config: TrainConfig) -> Path:
    """`config` has every option of its parts filled in."""
    model = config.model
    name = f"{model.fusion.name}-{model.modalities}-{model.lookahead_scope}{model.lookahead_frames}"
    folder = output / _named(f"{name}-seed{config.seed}", _without(config, OPERATIONAL))
    if folder.exists():
        return folder
    # An option that later code adds changes the digest, but at its default it is the same run.
    for record in sorted(output.glob("*/run.json")):
        stored = read_json(record)
        if isinstance(stored, dict) and not differences(
            stored.get("config") or {}, config, OPERATIONAL
        ):
            return record.parent
    return folder


def results_folder(
    output: Path, kind: str, config: Any, operational: Collection[str], inputs: object
) -> Path:
    """`inputs` holds all else that decides the results, such as the digest of the checkpoint."""
    model = Path(config.checkpoint or config.enhanced)
    return output / "results" / kind / _named(model.name, [_without(config, operational), inputs])


def _named(name: str, settings: Any) -> str:
    digest = hashlib.sha256(json.dumps(settings, sort_keys=True).encode()).hexdigest()
    return f"{re.sub(r'[^A-Za-z0-9_-]+', '_', name)[:80]}-{digest[:8]}"


def _without(config: Any, ignored: Collection[str]) -> dict[str, Any]:
    """`ignored` holds dotted names."""
    values = as_json(config)
    for *parents, last in (name.split(".") for name in ignored):
        functools.reduce(lambda tree, key: tree.get(key) or {}, parents, values).pop(last, None)
    return values
