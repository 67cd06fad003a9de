"""Results that no study describes: finding them, and telling which belong in one table or row."""

import re
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from avste.errors import InputError
from avste.evaluation.results import SUMMARY_FILE, Results
from avste.report.comparison import PLAIN, Entry, same_mixtures

UNPAIRED_KINDS = ("duplex", "voice")  # all of a kind share their tables, whatever their test set


def find_groups(runs: Sequence[Path]) -> list[list[Results]]:
    """All results in or below `runs`, in that order. Those of a group can share their tables."""
    folders: dict[Path, None] = {}
    for run in runs:
        found = [run] if run.name == SUMMARY_FILE else sorted(run.rglob(SUMMARY_FILE))
        if not found:
            raise InputError(f"{run} holds no results; `avste eval` writes them")
        folders |= dict.fromkeys(path.resolve().parent for path in found)
    groups: list[list[Results]] = []
    for results in map(Results.read, folders):
        if group := next((group for group in groups if _together(group[0], results)), None):
            group.append(results)
        else:
            groups.append([results])
    return groups


def distinct_names(group: Sequence[Results]) -> list[str]:
    """Results of one name also get as much of their folder's path as tells them apart."""
    uses, names = Counter([PLAIN, *(results.name for results in group)]), []
    for results in group:
        parts = results.folder.parts
        twins = [r.folder.parts for r in group if r is not results and r.name == results.name]
        depth = next(
            n for n in range(1, len(parts) + 1) if all(t[-n:] != parts[-n:] for t in twins)
        )
        suffix = f" ({'/'.join(parts[-depth:])})" if uses[results.name] > 1 else ""
        names.append(results.name + suffix)
    return names


def as_entries(group: Sequence[Results], seed_pattern: str | None) -> list[Entry]:
    """With a pattern, results whose names are the same without it are the seeds of one row."""
    if len(group) == 1 and group[0].about["kind"] == "dialogue":
        return [Entry(group[0])]
    if seed_pattern is None:
        return [*map(Entry, group, distinct_names(group))]
    pattern, entries = _compile(seed_pattern), []
    seen: dict[tuple[str, object], Path] = {}
    for results in group:
        found = pattern.search(results.name) or pattern.search(results.folder.name)
        name = pattern.sub("", results.name).strip("-_, ") or "model"
        seed = int(found[1]) if found and (found[1] or "").isdecimal() else None
        # One model that is counted twice would narrow the spread.
        for what, value in (("seed", seed), ("checkpoint", _checkpoint(results))):
            twin = seen.setdefault((name, value), results.folder)
            if value is not None and twin != results.folder:
                raise InputError(
                    f"{twin} and {results.folder} would be seeds of {name!r}, but have the same "
                    f"{what}; leave one out, or evaluate it with another name="
                )
        entries.append(Entry(results, name, seed))
    return entries


def _together(one: Results, other: Results) -> bool:
    kind = one.about["kind"]
    return kind == other.about["kind"] and (kind in UNPAIRED_KINDS or same_mixtures(one, other))


def _checkpoint(results: Results) -> str | None:
    return results.about["digests"].get("checkpoint", results.about["config"]["checkpoint"])


def _compile(seed_pattern: str) -> re.Pattern[str]:
    try:
        pattern = re.compile(seed_pattern)
    except re.error as error:
        raise InputError(f"the seed pattern is no regular expression: {error}") from None
    if not pattern.groups:
        raise InputError(r"the seed pattern needs a group for the number, as in '_s(\d+)'")
    return pattern
