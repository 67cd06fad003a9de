"""The tables of one metric."""

from collections.abc import Sequence

from avste.data.config import CLEAN
from avste.evaluation.results import MIMI, Results
from avste.report import methods
from avste.report.comparison import Comparison, Entry, System
from avste.report.formats import Cell, Difference, Table
from avste.report.paper import published


def grid_table(group: Sequence[Results], metric: str) -> Table:
    """What a command prints of its own results."""
    return snr_table(Comparison([Entry(results) for results in group]), metric)


def snr_table(comparison: Comparison, metric: str) -> Table:
    """The layout of the paper's Table 1: a block for each source, a column for each SNR."""
    sources, systems = dict(comparison.sources), comparison.scored_with(metric)
    clean = sources.pop(CLEAN, [])
    # A condition without an SNR, such as a recording made in a café, has only its mean.
    rated = [c for noisy in sources.values() for c in noisy if c.snr_db is not None]
    snrs = sorted({c.snr_db or 0 for c in rated}, reverse=True)
    keys = [CLEAN] * len(clean) + [f"{snr:g}" for snr in snrs] + ["mean"] * bool(sources)
    header = [{CLEAN: "Clean", "mean": "Mean in noise"}.get(key, f"{key} dB") for key in keys]
    subject = " at each SNR" if snrs else ""
    table = value_table(comparison, metric, subject, ["Source", "System"], header)
    table.blocks, table.folded = 1, len(snrs) < 2
    for source, noisy in (sources or {CLEAN: []}).items():
        columns = {CLEAN: clean, "mean": noisy}
        columns |= {f"{c.snr_db:g}": [c] for c in rated if c.source == source}
        for system in systems:
            cells: list[Cell] = [
                comparison.estimate(system, metric, columns[key]) if key in columns else ""
                for key in keys
            ]
            table.rows.append([source, system.name, *cells])
            if row := published(system.results, system.key, metric, source):
                table.quoted.add(len(table.rows))
                # The paper's mean is over its five SNRs, and compares with no other.
                shown = row if snrs == [10, 5, 0, -5, -10] else row | {"mean": ""}
                name = f"{system.name} in the paper ({row['corpus']})"
                table.rows.append([source, name, *(shown.get(key, "") for key in keys)])
    if table.quoted:
        table.note += " Rows “in the paper” quote Godiva, Kim and Ro, and were not measured here."
    return table


def summary_table(comparison: Comparison, metric: str) -> Table:
    """The layout of the paper's Table 2: each source averaged over its SNRs."""
    labels, columns = ["System", "Look-ahead"], comparison.columns
    table = value_table(comparison, metric, over_snrs(comparison), labels, [*columns])
    for system in comparison.scored_with(metric):
        cells = [comparison.estimate(system, metric, conditions) for conditions in columns.values()]
        table.rows.append([system.name, _lookahead(system), *cells])
    return table


def difference_table(comparison: Comparison, metric: str) -> Table:
    pairs, columns = comparison.pairs(metric), comparison.columns
    title = f"{comparison.metrics[metric]['title']}{over_snrs(comparison)}: paired differences"
    note = methods.difference_note(comparison, pairs)
    table = Table(title, ["System", "Minus", *columns], labels=2, note=note)
    for system, base in pairs:
        cells = [Difference(comparison.estimate(system, metric, c, base)) for c in columns.values()]
        table.rows.append([system.name, base.name, *cells])
    return table


def seed_table(comparison: Comparison, metric: str) -> Table:
    """Each seed by itself, so that a run which failed can be seen. Empty without seeds."""
    title = f"{comparison.metrics[metric]['title']}{over_snrs(comparison)}, for each seed"
    header, note = ["System", "Seed", *comparison.columns], methods.value_note(comparison, [])
    table = Table(title, header, labels=2, note=note, blocks=1, folded=True)
    for system in (s for s in comparison.scored_with(metric) if len(s.entries) > 1):
        for entry in system.entries:
            alone = System(system.name, system.key, [entry])
            cells = [comparison.estimate(alone, metric, c) for c in comparison.columns.values()]
            seed = entry.results.folder.name if entry.seed is None else str(entry.seed)
            table.rows.append([system.name, seed, *cells])
    return table


def value_table(
    comparison: Comparison,
    metric: str,
    subject: str,
    labels: Sequence[str],
    columns: Sequence[str],
    in_groups: bool = False,
) -> Table:
    """An empty table whose `columns` hold `metric`. `subject` ends its title."""
    about, header = comparison.metrics[metric], [*labels, *columns]
    return Table(
        about["title"] + subject,
        header,
        labels=len(labels),
        note=methods.value_note(comparison, comparison.scored_with(metric), in_groups),
        lower_is_better=dict.fromkeys(range(len(labels), len(header)), about["lower_is_better"]),
    )


def over_snrs(comparison: Comparison) -> str:
    """The SNRs behind a source's column, as the end of a title."""
    snrs = sorted({c.snr_db for c in comparison.first.conditions if c.snr_db is not None})
    if len(snrs) > 1:
        return f", mean over {len(snrs)} SNRs from {snrs[0]:g} to {snrs[-1]:g} dB"
    return f" at an SNR of {snrs[0]:g} dB" if snrs else ""


def _lookahead(system: System) -> str:
    about = system.results.about
    if system.key == MIMI:
        return "0 ms"
    if about["lookahead_ms"] is None:
        return "unbounded" if about["model"] else "unknown"
    return f"{about['lookahead_ms']:g} ms"
