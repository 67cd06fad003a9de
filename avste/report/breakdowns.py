"""The tables of one metric for each value of a field of the manifest."""

import json
import re
from collections.abc import Collection, Iterable
from typing import Any

import numpy as np

from avste.errors import InputError
from avste.evaluation.fields import Fields
from avste.report import methods, tables
from avste.report.comparison import Comparison
from avste.report.formats import Difference, Table

MAX_NUMBERS = 8  # a field with more different numbers is divided at its quartiles
NOT_GIVEN = "(not given)"


def check_fields(wanted: Collection[str], test_sets: Iterable[Fields]) -> None:
    """Refuse a field that no clip of any test set has."""
    known = sorted({name for fields in test_sets for clip in fields.values() for name in clip})
    if unknown := [name for name in wanted if name not in known]:
        offered = f"they have {', '.join(known)}"
        if not known:
            offered = "these results store none, and their manifest has moved or changed"
        raise InputError(f"no clip has the field {unknown[0]!r}; {offered}")


def groups(comparison: Comparison, name: str) -> dict[str, list[int]]:
    """The places of the clips that have each value. Empty if no clip has the field."""
    values = [fields.get(name) for fields in comparison.fields.values()]
    given = {value for value in values if value is not None}
    if all(type(value) in (int, float) for value in given):
        order, labels = sorted(given), _ranges([value for value in values if value is not None])
    else:
        labels = {v: v if isinstance(v, str) else json.dumps(v) for v in given}
        order = sorted(given, key=lambda value: _natural(labels[value]))
    grouped: dict[str, list[int]] = {labels[value]: [] for value in order}
    for place, value in enumerate(values if given else []):
        grouped.setdefault(labels.get(value, NOT_GIVEN), []).append(place)
    return grouped


def value_table(comparison: Comparison, metric: str, name: str) -> Table:
    subject, columns = f"{tables.over_snrs(comparison)}, by {name}", comparison.columns
    labels = [_heading(name), "Clips", "System"]
    table = tables.value_table(comparison, metric, subject, labels, [*columns], in_groups=True)
    table.blocks, systems = 2, comparison.scored_with(metric)
    for label, clips in groups(comparison, name).items():
        for system in systems:
            cells = [comparison.estimate(system, metric, c, clips=clips) for c in columns.values()]
            table.rows.append([label, str(len(clips)), system.name, *cells])
    return table


def difference_table(comparison: Comparison, metric: str, name: str) -> Table:
    pairs, columns = comparison.pairs(metric), comparison.columns
    title = f"{comparison.metrics[metric]['title']}{tables.over_snrs(comparison)}"
    table = Table(
        f"{title}: paired differences by {name}",
        [_heading(name), "System", "Minus", *columns],
        labels=3,
        note=methods.difference_note(comparison, pairs, in_groups=True),
        blocks=1,
    )
    for label, clips in groups(comparison, name).items():
        for system, base in pairs:
            cells = [comparison.estimate(system, metric, c, base, clips) for c in columns.values()]
            table.rows.append([label, system.name, base.name, *map(Difference, cells)])
    return table


def _ranges(numbers: list[float]) -> dict[Any, str]:
    """The label of each number: itself, or the least and the most of its quarter."""
    distinct = sorted(set(numbers))
    if len(distinct) <= MAX_NUMBERS:
        return {number: str(number) for number in distinct}
    quarters = np.searchsorted(np.quantile(numbers, [0.25, 0.5, 0.75]), distinct)
    members = [[n for n, q in zip(distinct, quarters, strict=True) if q == k] for k in {*quarters}]
    ends = {number for group in members for number in (group[0], group[-1])}
    # As few decimals as tell the ends apart.
    decimals = next((n for n in range(2, 17) if len({round(x, n) for x in ends}) == len(ends)), 400)
    return {
        number: " to ".join(str(round(end, decimals)) for end in sorted({group[0], group[-1]}))
        for group in members
        for number in group
    }


def _natural(text: str) -> list[tuple[int, str]]:
    """Sorts s2 before s10."""
    return [(len(part) * (n % 2), part) for n, part in enumerate(re.split(r"(\d+)", text))]


def _heading(name: str) -> str:
    return name[:1].upper() + name[1:]
