"""Tables over evaluations of the same mixtures."""

from collections.abc import Sequence
from typing import NamedTuple

from avste.data.config import CLEAN
from avste.data.mixing import Condition
from avste.evaluation.intervals import Estimate, estimate
from avste.evaluation.results import MIMI, MODEL, Results
from avste.report.formats import Cell, Difference, Table
from avste.report.paper import published


class System(NamedTuple):
    name: str
    results: Results
    key: str  # which side of the results: MIMI or MODEL

    def estimate(
        self, metric: str, conditions: Sequence[Condition], minus: "System | None" = None
    ) -> Estimate:
        """The mean over `conditions`, or its paired difference from the system `minus`."""
        counts = self.results.counts(self.key, metric, conditions)
        base = None if minus is None else minus.results.counts(minus.key, metric, conditions)
        return estimate(counts, base, self.results.metrics[metric]["percent"])


def title(group: Sequence[Results], metric: str) -> str:
    return group[0].metrics[metric]["title"]


def systems(group: Sequence[Results]) -> list[System]:
    return [System("Mimi", group[0], MIMI), *(System(r.name, r, MODEL) for r in group)]


def by_source(results: Results) -> dict[str, list[Condition]]:
    grouped: dict[str, list[Condition]] = {}
    for condition in results.conditions:
        grouped.setdefault(condition.source, []).append(condition)
    return grouped


def grid_table(group: Sequence[Results], metric: str, with_paper: bool = False) -> Table:
    """The layout of the paper's Table 1: a block for each source, a column for each SNR."""
    sources = by_source(group[0])
    clean = sources.pop(CLEAN, [])
    # A condition without an SNR, such as a recording made in a café, has only its mean.
    rated = [c for noisy in sources.values() for c in noisy if c.snr_db is not None]
    snrs = sorted({c.snr_db or 0 for c in rated}, reverse=True)
    keys = [CLEAN] * len(clean) + [f"{snr:g}" for snr in snrs] + ["mean"] * bool(sources)
    header = [{CLEAN: "Clean", "mean": "Mean in noise"}.get(key, f"{key} dB") for key in keys]
    table = Table(
        f"{title(group, metric)}, with 95% intervals", ["Source", "System", *header], labels=2
    )
    for source, noisy in (sources or {CLEAN: []}).items():
        columns = {CLEAN: clean, "mean": noisy}
        columns |= {f"{c.snr_db:g}": [c] for c in rated if c.source == source}
        for system in systems(group):
            cells: list[Cell] = [
                system.estimate(metric, columns[key]) if key in columns else "" for key in keys
            ]
            table.rows.append([source, system.name, *cells])
            if with_paper and (row := published(system.results, system.key, metric, source)):
                table.quoted.add(len(table.rows))
                # The paper's mean is over its five SNRs, and compares with no other.
                shown = row if snrs == [10, 5, 0, -5, -10] else row | {"mean": ""}
                name = f"{system.name} in the paper ({row['corpus']})"
                table.rows.append([source, name, *(shown.get(key, "") for key in keys)])
    return table


def summary_table(group: Sequence[Results], metric: str) -> Table:
    """The layout of the paper's Table 2: each source averaged over its SNRs."""
    columns = summary_columns(group[0])
    table = Table(
        f"{title(group, metric)}, mean over SNRs", ["System", "Look-ahead", *columns], labels=2
    )
    for system in systems(group):
        lookahead_ms = 0 if system.key == MIMI else system.results.about["lookahead_ms"]
        unstated = "unbounded" if system.results.about["model"] else "unknown"
        lookahead = unstated if lookahead_ms is None else f"{lookahead_ms:g} ms"
        cells = [system.estimate(metric, conditions) for conditions in columns.values()]
        table.rows.append([system.name, lookahead, *cells])
    return table


def difference_table(group: Sequence[Results], metric: str) -> Table:
    """The first model against Mimi, and each other against the first, clip by clip."""
    columns = summary_columns(group[0])
    caption = f"{title(group, metric)}: paired differences; n.s. where the interval includes zero"
    table = Table(caption, ["System", "Minus", *columns], labels=2)
    mimi, first, *others = systems(group)
    for system, base in [(first, mimi), *((other, first) for other in others)]:
        cells = [
            Difference(system.estimate(metric, conditions, base)) for conditions in columns.values()
        ]
        table.rows.append([system.name, base.name, *cells])
    return table


def summary_columns(results: Results) -> dict[str, list[Condition]]:
    columns = by_source(results)
    if len(columns.keys() - {CLEAN}) > 1:
        columns["all in noise"] = [c for c in results.conditions if c.source != CLEAN]
    return columns
