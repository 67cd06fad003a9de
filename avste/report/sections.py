"""What a report shows of one test set."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from avste.evaluation.intervals import MIN_SPEAKERS
from avste.evaluation.results import Results
from avste.report import breakdowns, dialogue, duplex, figures, methods, tables
from avste.report.comparison import Comparison
from avste.report.examples import Example, examples
from avste.report.formats import Table
from avste.report.media import embed_file

HEADINGS = {
    "tokens": "Token accuracy",
    "wer": "Word error rate",
    "dialogue": "Dialogue",
    "duplex": "Turn-taking",
    "voice": "The agent's voice",
}


@dataclass
class Part:
    """The tables and figures of one metric, or of all. Their keys end the names of their files."""

    name: str  # in the names of its files
    heading: str
    tables: dict[str, Table]
    figures: dict[str, bytes] = field(default_factory=dict)  # PNG


@dataclass
class Section:
    name: str | None  # begins the names of its files; None takes its number
    heading: str
    method: str
    parts: list[Part] = field(default_factory=list)
    examples: list[Example] = field(default_factory=list)
    without_examples: list[str] = field(default_factory=list)  # the systems that kept none
    exchanges: list[dict[str, Any]] = field(default_factory=list)


def compared_section(comparison: Comparison, by: Sequence[str]) -> Section:
    """`by` names the fields of the manifest to divide the clips by."""
    heading = HEADINGS[comparison.kind]
    heading += f": {comparison.name}" if comparison.name else f" on {comparison.first.manifest}"
    section = Section(comparison.name, heading, methods.section_method(comparison))
    # Speakers that are too few to resample are shown one by one.
    few = 1 < len({*comparison.speakers} - {None}) < MIN_SPEAKERS
    by = list(dict.fromkeys([*by, *["speaker"] * few]))
    if comparison.kind == "dialogue":
        section.parts.append(Part("", "All metrics", dialogue.dialogue_tables(comparison)))
        section.exchanges = dialogue.exchanges(comparison)
    else:
        section.examples, section.without_examples = examples(comparison)
    for metric, about in comparison.metrics.items():
        part = Part(metric, about["title"], _tables(comparison, metric, by))
        if not section.parts:
            part.figures = figures.draw(comparison, metric)
        section.parts.append(part)
    for part in section.parts:
        part.tables = {name: table for name, table in part.tables.items() if table.rows}
    section.parts = [part for part in section.parts if part.tables]
    return section


def duplex_section(group: Sequence[Results]) -> Section:
    section = Section(None, HEADINGS[group[0].about["kind"]], duplex.method(group))
    section.parts.append(Part("", "All metrics", duplex.duplex_tables(group)))
    for results in group:
        for exchange in duplex.exchanges(results):
            for side in (exchange, *exchange["replies"]):
                side["audio"] = embed_file(results, side["file"])
            section.exchanges.append(exchange)
    return section


def _tables(comparison: Comparison, metric: str, by: Sequence[str]) -> dict[str, Table]:
    found = {}
    if comparison.kind != "dialogue":  # whose own tables hold all of its metrics
        found["summary"] = tables.summary_table(comparison, metric)
        found["differences"] = tables.difference_table(comparison, metric)
        found["by-snr"] = tables.snr_table(comparison, metric)
    for name in by:
        found[f"per-{name}"] = breakdowns.value_table(comparison, metric, name)
        found[f"per-{name}-differences"] = breakdowns.difference_table(comparison, metric, name)
    return found | {"seeds": tables.seed_table(comparison, metric)}
