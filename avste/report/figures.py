"""The report's figures."""

import io
import json
from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import matplotlib
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from avste.evaluation.intervals import Estimate
from avste.evaluation.results import MIMI
from avste.report.comparison import Comparison, System

STYLE: Any = {
    "text.parse_math": False,  # a `$` in a name is a dollar sign
    "axes.spines.top": False,
    "axes.spines.right": False,
    "legend.frameon": False,
    "figure.constrained_layout.use": True,
}
SCOPES = {"layer": "in each layer", "total": "in total", "readout": "after the encoder"}


def draw(comparison: Comparison, metric: str) -> dict[str, bytes]:
    """Those that the comparison has the points for, as PNG."""
    drawn = {}
    with matplotlib.rc_context(STYLE):
        for name, make in (("by-snr", by_snr), ("by-lookahead", by_lookahead)):
            if figure := make(comparison, metric):
                figure.savefig(data := io.BytesIO(), format="png", dpi=140)
                drawn[name] = data.getvalue()
    return drawn


def by_snr(comparison: Comparison, metric: str) -> Figure | None:
    """The paper's Figure 3: the mean over sources at each SNR."""
    conditions = comparison.first.conditions
    snrs = sorted({c.snr_db for c in conditions if c.snr_db is not None})
    if len(snrs) < 2:
        return None
    figure = Figure((7.5, 3.8))
    axes = figure.subplots()
    for system in comparison.scored_with(metric):
        columns = ([c for c in conditions if c.snr_db == snr] for snr in snrs)
        points = [comparison.estimate(system, metric, column) for column in columns]
        _band(axes, snrs, points, system.name, "0.4" if system.key == MIMI else None)
    axes.set(xlabel="SNR (dB)", ylabel=comparison.metrics[metric]["title"], xticks=snrs)
    figure.legend(loc="outside right upper")
    return figure


def by_lookahead(comparison: Comparison, metric: str) -> Figure | None:
    """The paper's Figure 4: at 0 dB, over models that differ in look-ahead alone."""
    families = defaultdict(list)
    for system in comparison.scored_with(metric)[1:]:
        about = system.results.about
        if about["lookahead_ms"] is not None:
            model = about["model"] | {"lookahead_frames": None, "lookahead_scope": None}
            families[json.dumps([model, about["config"]["video"]], sort_keys=True)].append(system)
    family = max(families.values(), key=len, default=[])
    conditions = [c for c in comparison.first.conditions if c.snr_db == 0]
    if len({*map(_true_ms, family)}) < 3 or not conditions:
        return None

    figure, title = Figure((7.5, 3.5)), comparison.metrics[metric]["title"]
    # One checkpoint under several `lookahead_ms` has only one setting.
    panels = [(_frames, "Look-ahead setting (frames)")] * (len({*map(_frames, family)}) > 1)
    panels.append((_true_ms, "True look-ahead (ms)"))
    (row,) = figure.subplots(1, len(panels), sharey=True, squeeze=False)
    for scope, label in SCOPES.items():
        if any(_scope(system) == scope for system in family):
            # Without look-ahead all scopes are one model.
            members = sorted(
                (s for s in family if _scope(s) == scope or not _frames(s)), key=_true_ms
            )
            points = [comparison.estimate(system, metric, conditions) for system in members]
            for axes, (position, _) in zip(row, panels, strict=True):
                _band(axes, [*map(position, members)], points, label)
    for axes, (_, name) in zip(row, panels, strict=True):
        axes.set(xlabel=name)
    row[0].set(ylabel=f"{title}, 0 dB")
    row[0].legend(loc="best")
    return figure


def _band(
    axes: Axes,
    x: Sequence[float],
    points: Sequence[Estimate],
    label: str,
    colour: str | None = None,
) -> None:
    (line,) = axes.plot(x, [point.value for point in points], "o-", label=label, color=colour, ms=4)
    lows, highs = [point.low for point in points], [point.high for point in points]
    axes.fill_between(x, lows, highs, color=line.get_color(), alpha=0.15, linewidth=0)


def _frames(system: System) -> float:
    return float(system.results.about["model"]["lookahead_frames"])


def _true_ms(system: System) -> float:
    return float(system.results.about["lookahead_ms"])


def _scope(system: System) -> str:
    return str(system.results.about["model"]["lookahead_scope"])
