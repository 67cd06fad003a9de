"""An evaluation's folder: `results.json` says what was run, `clips.jsonl` holds every count."""

import json
import logging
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
from avste.io.atomic import write_text
from avste.io.jobs import digest
from avste.io.text import check_version, read_json, read_json_lines
from avste.options.checks import differences

log = logging.getLogger(__name__)

VERSION = 1
SUMMARY_FILE, CLIPS_FILE = "results.json", "clips.jsonl"
MIMI, MODEL = "mimi", "model"
METRICS = {
    "accuracy": "Semantic-token accuracy (%)",
    "accuracy_in_words": "Semantic-token accuracy inside words (%)",
    "acoustic_untouched": "Tokens whose seven acoustic codes are left as Mimi heard them (%)",
    "acoustic_untouched_in_words": "Tokens inside words whose acoustic codes are left (%)",
    "wer": "Word error rate after decoding (%)",
}


def input_digests(
    data: DataConfig, noise: NoiseConfig, conditions: ConditionsConfig, split: str
) -> dict[str, str]:
    """What the manifests held, so that results are only reused, or paired, for the same ones."""
    paths = {"clips": data.manifest(split)}
    for name, source in noise.sources.items():
        if conditions.sources is None or name in conditions.sources:
            paths[f"noise/{name}"] = source.manifest(split) or ""
    return {name: digest(path) for name, path in paths.items() if Path(path).is_file()}


@dataclass
class Results:
    """A row is one clip in one condition. `row[system][metric]` is `[count, out_of]`."""

    folder: Path
    about: dict[str, Any]
    rows: list[dict[str, Any]]

    @classmethod
    def read(cls, folder: Path) -> "Results":
        try:
            about = read_json(folder / SUMMARY_FILE)
            check_version(folder / SUMMARY_FILE, about["version"], VERSION)
            rows = [row for _, row in read_json_lines(folder / CLIPS_FILE)]
        except (KeyError, TypeError) as error:
            raise InputError(f"{folder} holds damaged results") from error
        return cls(folder, about, rows)

    def write(self) -> None:
        write_text(self.folder / CLIPS_FILE, "".join(json.dumps(row) + "\n" for row in self.rows))
        about = {"version": VERSION} | self.about
        write_text(
            self.folder / SUMMARY_FILE, json.dumps(about, indent=2)
        )  # last: it marks the end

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
    def metrics(self) -> list[str]:
        found = [metric for metric in METRICS if any(metric in row[MODEL] for row in self.rows)]
        restores = self.about["model"]["name"] != "paper"
        return [metric for metric in found if restores or not metric.startswith("acoustic")]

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


def finished(folder: Path, inputs: dict[str, Any], operational: Sequence[str]) -> Results | None:
    """The results that these same inputs have left in `folder`, which may hold nothing else."""
    if not (folder / SUMMARY_FILE).exists():
        if {entry.name for entry in folder.glob("[!.]*")} - {CLIPS_FILE, "examples", "judge"}:
            raise InputError(f"{folder} holds other files; choose another output")
        return None
    results = Results.read(folder)
    stored, ignored = (
        {key: results.about[key] for key in inputs},
        [f"config.{n}" for n in operational],
    )
    if changes := differences(stored, inputs, ignored):
        raise InputError(f"{folder} holds other results: {changes[0]}. Choose another output")
    log.info("%s is already finished.", folder)
    return results
