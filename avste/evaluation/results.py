"""An evaluation's folder: `results.json` says what was run, `clips.jsonl` holds every count."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from avste.data.config import ConditionsConfig, DataConfig, NoiseConfig
from avste.data.mixing import Condition
from avste.errors import InputError
from avste.evaluation.intervals import Counts
from avste.evaluation.migrations import results_from_v1
from avste.io.atomic import write_text
from avste.io.jobs import JobFolder, digest
from avste.io.provenance import Code
from avste.io.text import read_json_lines

VERSION = 2
SUMMARY_FILE, CLIPS_FILE = "results.json", "clips.jsonl"
MIMI, MODEL = "mimi", "model"


def input_digests(
    data: DataConfig, noise: NoiseConfig, conditions: ConditionsConfig, split: str
) -> dict[str, str]:
    """A digest of each manifest, so that results are only reused, or paired, for the same ones."""
    paths = {"clips": data.manifest(split)}
    for name, source in noise.sources.items():
        if conditions.sources is None or name in conditions.sources:
            paths[f"noise/{name}"] = source.manifest(split) or ""
    return {name: digest(path) for name, path in paths.items() if Path(path).is_file()}


@dataclass
class Results:
    """A row is one clip in one condition. `row[system][metric]` is `[sum, count]`."""

    folder: Path
    about: dict[str, Any]
    rows: list[dict[str, Any]]

    @classmethod
    def read(cls, folder: Path) -> "Results":
        try:
            about = _job(folder).read(VERSION)
            if about.pop("version") == 1:
                about = results_from_v1(about)
            rows = [row for _, row in read_json_lines(folder / CLIPS_FILE)]
        except (KeyError, TypeError) as error:
            raise InputError(f"{folder} holds damaged results") from error
        return cls(folder, about, rows)

    def write(self) -> None:
        write_text(self.folder / CLIPS_FILE, "".join(json.dumps(row) + "\n" for row in self.rows))
        _job(self.folder).write(VERSION, self.about)  # last, since it marks the results as finished

    @property
    def name(self) -> str:
        return str(self.about["name"])

    @property
    def manifest(self) -> str:
        config = self.about["config"]
        return str(config["data"][config["split"]])

    @cached_property
    def conditions(self) -> list[Condition]:
        return list(self._by_condition)

    @cached_property
    def ids(self) -> list[str]:
        return sorted({row["id"] for row in self.rows})

    @cached_property
    def metrics(self) -> dict[str, dict[str, Any]]:
        """The `title` of each metric that some clip has, and whether it is a `percent`."""
        described = self.about["metrics"].items()
        return {name: m for name, m in described if any(name in row[MODEL] for row in self.rows)}

    def rows_of(self, condition: Condition) -> list[dict[str, Any]]:
        return list(self._by_condition[condition].values())

    def counts(self, system: str, metric: str, conditions: Sequence[Condition]) -> Counts:
        """Under the authors' protocol each clip weighs the same; under ours, each token or word."""
        counts = np.zeros((len(self.ids), len(conditions), 2))
        for column, condition in enumerate(conditions):
            rows = self._by_condition[condition]
            counts[:, column] = [
                rows[id][system].get(metric, (0, 0)) if id in rows else (0, 0) for id in self.ids
            ]
        if self.about["config"].get("protocol") == "authors":
            out_of = counts[..., 1:]
            return np.asarray(
                np.divide(counts, out_of, out=np.zeros_like(counts), where=out_of > 0)
            )
        return counts

    @cached_property
    def _by_condition(self) -> dict[Condition, dict[str, dict[str, Any]]]:
        grouped: dict[Condition, dict[str, dict[str, Any]]] = {}
        for row in self.rows:
            grouped.setdefault(Condition(row["source"], row["snr_db"]), {})[row["id"]] = row
        return grouped


def finished(
    folder: Path,
    inputs: dict[str, Any],
    operational: Sequence[str],
    code: Code,
    accept_other_code: bool,
) -> Results | None:
    """The results that these same inputs and this code have left in `folder`, if any.

    `operational` names the options of `inputs["config"]` that do not change a result.
    """
    job = _job(folder)
    if not job.exists():
        return None
    results = Results.read(folder)
    stored = {key: results.about[key] for key in inputs}
    job.check_settings(stored, inputs, [f"config.{name}" for name in operational])
    job.check_finished_by(results.about["code"], code, accept_other_code)
    return results


def _job(folder: Path) -> JobFolder:
    return JobFolder(
        folder, SUMMARY_FILE, "evaluation", unfinished=[CLIPS_FILE, "examples", "judge"]
    )
