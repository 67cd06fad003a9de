"""Systems that were given the same mixtures, each with the results of all its seeds."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple

from avste.data.config import CLEAN
from avste.data.mixing import Condition
from avste.errors import InputError
from avste.evaluation.fields import Fields
from avste.evaluation.intervals import Counts, Estimate, estimate_over_seeds
from avste.evaluation.results import MIMI, MODEL, Results

PLAIN = "Mimi"  # the name of the row without an enhancer
SAME_MIXTURES = {"scenes": None, "audio": "intact", "draws": 1}  # options, with their defaults
SAME_DIALOGUE = ("moshi", "lead_in_tokens", "tail_tokens", "seed", "recogniser", "rules")
DIALOGUE_SYSTEMS = {
    "moshi": "Moshi",
    "avste": "AV-STE + Moshi",
    "enhanced": "Waveform enhancer + Moshi",
    "personaplex": "PersonaPlex",
}
DIALOGUE_METRICS = {
    "tor": {"title": "Take-over rate", "percent": False, "lower_is_better": False},
    "latency": {"title": "Latency (s)", "percent": False, "lower_is_better": True},
    "judge": {"title": "Relevance (1-5)", "percent": False, "lower_is_better": False},
}


class Entry(NamedTuple):
    """Entries of one name are the seeds of one row."""

    results: Results
    name: str | None = None  # None takes the name that the results give
    seed: int | None = None


@dataclass(eq=False)
class System:
    """One row of the tables."""

    name: str
    key: str  # which side of its results, such as MIMI or MODEL
    entries: list[Entry]
    _counts: dict[Any, list[Counts]] = field(default_factory=dict)

    @property
    def results(self) -> Results:
        """Those of its first seed."""
        return self.entries[0].results

    def counts(self, metric: str, conditions: Sequence[Condition]) -> list[Counts]:
        """For each seed."""
        if (key := (metric, *conditions)) not in self._counts:
            self._counts[key] = [
                entry.results.counts(self.key, metric, conditions) for entry in self.entries
            ]
        return self._counts[key]

    def has_seeds_of(self, other: "System") -> bool:
        own, others = ([entry.seed for entry in system.entries] for system in (self, other))
        return own == others and None not in own


class Comparison:
    def __init__(
        self, entries: Sequence[Entry], reference: str | None = None, name: str | None = None
    ) -> None:
        """`reference` names the row that others are compared with, and `name` the test set."""
        self.first, self.name = entries[0].results, name
        self.kind: str = self.first.about["kind"]
        for entry in entries:
            if not same_mixtures(self.first, entry.results):
                folders = f"{self.first.folder} and {entry.results.folder}"
                raise InputError(f"{folders} are not of the same mixtures")
        self.skipped = {id for entry in entries for id in entry.results.about["skipped"]}
        self.entries = _on_common_clips(entries)
        self.first = self.entries[0].results
        self.systems = self._dialogue_systems() if self.kind == "dialogue" else self._systems()
        named = (s for s in self.systems if reference in (s.name, s.entries[0].name or s.name))
        self.reference = self.plain if reference == PLAIN else next(named, None)

    @property
    def plain(self) -> System:
        """Mimi or Moshi without an enhancer."""
        return self.systems[0]

    @cached_property
    def metrics(self) -> dict[str, dict[str, Any]]:
        if self.kind == "dialogue":
            judged = self.first.about["config"]["judge"]["enabled"]
            return {k: v for k, v in DIALOGUE_METRICS.items() if judged or k != "judge"}
        return {k: v for entry in self.entries for k, v in entry.results.metrics.items()}

    @cached_property
    def fields(self) -> Fields:
        """For each clip, in the order of the counts."""
        known = next(filter(None, (entry.results.fields for entry in self.entries)), {})
        return {id: known.get(id, {}) for id in self.first.ids}

    @cached_property
    def speakers(self) -> list[str | None]:
        return [fields.get("speaker") for fields in self.fields.values()]

    @cached_property
    def sources(self) -> dict[str, list[Condition]]:
        grouped: dict[str, list[Condition]] = {}
        for condition in self.first.conditions:
            grouped.setdefault(condition.source, []).append(condition)
        return grouped

    @cached_property
    def columns(self) -> dict[str, list[Condition]]:
        """Each source over its SNRs, and all of them together."""
        noisy = [condition for condition in self.first.conditions if condition.source != CLEAN]
        return self.sources | (
            {"all in noise": noisy} if len({*self.sources} - {CLEAN}) > 1 else {}
        )

    def scored_with(self, metric: str) -> list[System]:
        """The systems that have `metric`, with the plain one first."""
        if self.kind == "dialogue":
            return self.systems
        models = [
            s for s in self.systems[1:] if all(metric in e.results.metrics for e in s.entries)
        ]
        scored = next(entry for entry in self.entries if metric in entry.results.metrics)
        plain = self.plain if scored is self.entries[0] else System(PLAIN, MIMI, [scored])
        return [plain, *models]

    def pairs(self, metric: str) -> list[tuple[System, System]]:
        """The reference with the plain system, and each other with the reference.

        Without one, the reference is the first model, or in a dialogue plain Moshi.
        """
        plain, *models = self.scored_with(metric)
        reference = plain if self.kind == "dialogue" or not models else models[0]
        if self.reference is self.plain or self.reference in models:
            reference = next((model for model in models if model is self.reference), plain)
        others = [(model, reference) for model in models if model is not reference]
        return others if reference is plain else [(reference, plain), *others]

    def estimate(
        self,
        system: System,
        metric: str,
        conditions: Sequence[Condition],
        minus: System | None = None,
        clips: Sequence[int] | None = None,
    ) -> Estimate:
        """The mean over `conditions`, or its difference from `minus`, on all or these `clips`."""
        chosen = list(range(len(self.speakers)) if clips is None else clips)
        own, others = (
            [counts[chosen] for counts in side.counts(metric, conditions)] if side else []
            for side in (system, minus)
        )
        same_seeds = minus is not None and system.has_seeds_of(minus)
        speakers = [self.speakers[place] for place in chosen]
        return estimate_over_seeds(
            own, speakers, others, same_seeds, self.metrics[metric]["percent"]
        )

    def _rows(self) -> dict[str, list[Entry]]:
        rows: dict[str, list[Entry]] = {}
        for entry in self.entries:
            rows.setdefault(entry.name or entry.results.name, []).append(entry)
        return {name: sorted(row, key=lambda entry: entry.seed or 0) for name, row in rows.items()}

    def _systems(self) -> list[System]:
        models = [System(name, MODEL, entries) for name, entries in self._rows().items()]
        return [System(PLAIN, MIMI, [self.entries[0]._replace(name=None)]), *models]

    def _dialogue_systems(self) -> list[System]:
        """A folder holds several systems. One that several folders have comes from the first."""
        own: list[System] = []
        shared: dict[str, System] = {}  # by its settings
        for name, entries in self._rows().items():
            results = entries[0].results
            keys = results.about["systems"]
            tested = next((key for key in ("avste", "enhanced") if key in keys), None)
            for key in keys:
                if key == tested and entries[0].name:
                    own.append(System(f"{name} + Moshi", key, entries))
                    continue
                suffix = f" ({name})" * any(system.key == key for system in shared.values())
                system = System(DIALOGUE_SYSTEMS[key] + suffix, key, [Entry(results)])
                shared.setdefault(json.dumps([key, results.about["config"].get(key)]), system)
        moshi, *others = shared.values()
        return [moshi, *own, *others]


def same_mixtures(one: Results, other: Results) -> bool:
    """Whether two evaluations can be compared clip by clip. One may have skipped some clips."""
    chosen = [[r.about["config"]["clips"], r.about["digests"].get("ids")] for r in (one, other)]
    return _mixtures(one) == _mixtures(other) and (one.ids == other.ids or chosen[0] == chosen[1])


def _mixtures(results: Results) -> str:
    about, config = results.about, results.about["config"]
    counts = {
        name: (s["min_clips"], s["max_clips"]) for name, s in config["noise"]["sources"].items()
    }
    used = [
        (*condition, counts.get(source), about["digests"].get(f"noise/{source}"))
        for condition in results.conditions
        for source in [condition.source]
    ]
    settings = [about["kind"], config["noise"]["seed"], config["protocol"]]
    settings += [about.get("whisper"), about.get("normaliser")]
    settings += [config.get(key, unset) for key, unset in SAME_MIXTURES.items()]
    if about["kind"] == "dialogue":
        settings += [config[key] for key in SAME_DIALOGUE]
        settings += [config["judge"][key] for key in ("enabled", "model", "prompt")]
    return json.dumps([settings, about["digests"]["clips"], used])


def _on_common_clips(entries: Sequence[Entry]) -> list[Entry]:
    """A model that reads no video can score a clip that the others had to skip."""

    def key(row: dict[str, Any]) -> tuple[Any, ...]:
        return row["id"], row["source"], row["snr_db"]

    common = set.intersection(*({*map(key, entry.results.rows)} for entry in entries))
    if not common:
        raise InputError(f"no clip of {entries[0].results.folder} was scored for every system")
    return [
        entry._replace(results=replace(results, rows=[r for r in results.rows if key(r) in common]))
        for entry in entries
        for results in [entry.results]
    ]
