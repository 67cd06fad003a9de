"""An evaluation's folder: `results.json` says what was run, `clips.jsonl` holds every count."""

import json
import logging
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext, suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from avste.data.manifest import read_manifest
from avste.data.mixing import Condition
from avste.errors import InputError
from avste.evaluation.fields import Fields, clip_fields
from avste.evaluation.intervals import Counts
from avste.evaluation.migrations import results_from_v1, results_from_v2
from avste.io.atomic import write_text
from avste.io.jobs import JobFolder, digest
from avste.io.provenance import Code
from avste.io.text import read_json_lines

log = logging.getLogger(__name__)

VERSION = 3
SUMMARY_FILE, CLIPS_FILE = "results.json", "clips.jsonl"
MIMI, MODEL = "mimi", "model"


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
            for migrate in (results_from_v1, results_from_v2)[int(about.pop("version")) - 1 :]:
                about = migrate(about)
            rows = [row for _, row in read_json_lines(folder / CLIPS_FILE)]
        except (AttributeError, KeyError, TypeError) as error:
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
    def fields(self) -> Fields:
        """Results that did not store them take them from their manifest, if that is unchanged."""
        if "fields" in self.about:
            return self.about["fields"]
        with suppress(InputError, OSError):
            if digest(self.manifest) == self.about["digests"]["clips"]:
                return clip_fields(read_manifest(self.manifest), self.manifest)
        return {}

    @cached_property
    def metrics(self) -> dict[str, dict[str, Any]]:
        """The `title`, `percent` and `lower_is_better` of each metric that some clip has."""
        described = self.about["metrics"].items()
        return {name: m for name, m in described if any(name in row[MODEL] for row in self.rows)}

    def row(self, id: str, condition: Condition) -> dict[str, Any]:
        """Empty if that clip was not scored in that condition."""
        return self._by_condition.get(condition, {}).get(id, {})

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


@contextmanager
def claim_results(
    folder: Path,
    inputs: dict[str, Any],
    operational: Sequence[str],
    code: Code,
    writes: bool = True,
) -> Iterator[Results | None]:
    """Yield what these same inputs and this code have left in `folder`, or else hold it for them.

    `inputs` has the `kind`, the `config` and the `digests`. `operational` names the options that
    do not change a result. Of a job's processes, only the one that `writes` takes the lock.
    """
    job = _job(folder)
    # Finished results need no lock, so they can lie in a read-only folder.
    with job.lock() if not job.exists() and writes else nullcontext():
        yield finished_results(folder, inputs, operational, code)


def finished_results(
    folder: Path, inputs: dict[str, Any], operational: Sequence[str], code: Code
) -> Results | None:
    """What these same inputs and this code have left in `folder`. Anything else is refused."""
    if not (job := _job(folder)).exists():
        return None
    results, names = Results.read(job.path), ("kind", "config")
    stored, settings = ({key: about[key] for key in names} for about in (results.about, inputs))
    job.check_settings(stored, settings, [f"config.{name}" for name in operational])
    job.check_recorded_inputs(results.about["digests"], inputs["digests"])
    job.check_finished_by(results.about["code"], code, inputs["config"].accept_other_code)
    return results


def report_skipped(skipped: dict[str, str], any_left: bool) -> None:
    """One line on the clips that an evaluation left out, given as the reason for each id."""
    first = next(iter(skipped.values()), None)
    if not any_left:
        raise InputError(f"no clip could be scored; first: {first}")
    if skipped:
        log.warning("Skipped %d clips; first: %s", len(skipped), first)


def _job(folder: Path) -> JobFolder:
    return JobFolder(
        folder, SUMMARY_FILE, "evaluation", unfinished=[CLIPS_FILE, "examples", "judge"]
    )
