"""The paper's Tables 3 and 5 for dialogue evaluations, and their examples side by side."""

from typing import Any

import numpy as np

from avste.evaluation.results import Results
from avste.report import methods, tables
from avste.report.comparison import Comparison, Entry
from avste.report.formats import Difference, Table
from avste.report.media import embed_file


def turn_table(results: Results) -> Table:
    """What the command prints of its own results."""
    return _turns(Comparison([Entry(results)]))


def dialogue_tables(comparison: Comparison) -> dict[str, Table]:
    found = {"turns": _turns(comparison)}
    if "judge" in comparison.metrics:
        found["relevance"] = tables.snr_table(comparison, "judge")
    return found | {"differences": _differences(comparison)}


def exchanges(comparison: Comparison) -> list[dict[str, Any]]:
    """The first clips in each source's hardest condition: by position, not chosen for contrast."""
    first, shown = comparison.first, []
    hardest = [min(group, key=lambda c: c.snr_db or 0) for group in comparison.sources.values()]
    ids = first.ids[: first.about["config"]["examples"]]
    for condition in hardest:
        for row in (row for row in first.rows_of(condition) if row["id"] in ids):
            replies = [
                system.results.row(row["id"], condition)[system.key]
                | {"name": system.name, "audio": _sound(system.results, system.key, row, "output")}
                for system in comparison.systems
            ]
            heard = {"audio": _sound(first, "moshi", row, "input"), "replies": replies}
            shown.append(row | heard | {"condition": methods.describe_condition(condition)})
    return shown


def _turns(comparison: Comparison) -> Table:
    """Table 3: each condition and system, with the number of replies behind each mean."""
    metrics, systems = comparison.metrics, comparison.systems
    # The place of each number in a metric's `[sum, count]`.
    counted = {"Clips": ("tor", 1), "Take-overs": ("tor", 0)}
    if "judge" in metrics:
        counted |= {"Scored": ("judge", 1), "Refused or malformed": ("unjudged", 1)}
    note = methods.value_note(comparison, systems)
    table = Table(
        "Turn-taking and relevance",
        ["Condition", "System", *(about["title"] for about in metrics.values()), *counted],
        labels=2,
        note=note + " Counts are over all seeds." * any(len(s.entries) > 1 for s in systems),
        blocks=1,
        lower_is_better={n: m["lower_is_better"] for n, m in enumerate(metrics.values(), start=2)},
    )
    for condition in comparison.first.conditions:
        for system in systems:
            means = [comparison.estimate(system, metric, [condition]) for metric in metrics]
            totals = [
                f"{np.stack(system.counts(metric, [condition]))[..., place].sum():.0f}"
                for metric, place in counted.values()
            ]
            table.rows.append([methods.describe_condition(condition), system.name, *means, *totals])
    return table


def _differences(comparison: Comparison) -> Table:
    pairs, columns = comparison.pairs("tor"), comparison.columns
    table = Table(
        f"Turn-taking and relevance{tables.over_snrs(comparison)}: paired differences",
        ["Metric", "System", "Minus", *columns],
        labels=3,
        note=methods.difference_note(comparison, pairs),
        blocks=1,
    )
    for metric, about in comparison.metrics.items():
        for system, base in pairs:
            cells = [comparison.estimate(system, metric, c, base) for c in columns.values()]
            table.rows.append([about["title"], system.name, base.name, *map(Difference, cells)])
    return table


def _sound(results: Results, system: str, row: dict[str, Any], side: str) -> str:
    return embed_file(results, f"{system}/{row['place']}/{side}.wav")
