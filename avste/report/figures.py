"""The report's figures."""

import json
from collections import defaultdict
from collections.abc import Sequence
from typing import Any

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from avste.evaluation.intervals import Estimate
from avste.evaluation.results import MIMI, MODEL, Results
from avste.rates import TOKEN_MS
from avste.report.tables import System, systems, title

STYLE: Any = {
    "text.parse_math": False,  # a `$` in a name is a dollar sign
    "axes.spines.top": False,
    "axes.spines.right": False,
    "legend.frameon": False,
    "figure.constrained_layout.use": True,
}
SCOPES = {"layer": "in each layer", "total": "in total"}


def by_snr(group: Sequence[Results], metric: str) -> Figure | None:
    """The paper's Figure 3: the mean over sources at each SNR."""
    conditions = group[0].conditions
    snrs = sorted({c.snr_db for c in conditions if c.snr_db is not None})
    if len(snrs) < 2:
        return None
    figure = Figure((7.5, 3.8))
    axes = figure.subplots()
    for system in systems(group):
        columns = ([c for c in conditions if c.snr_db == snr] for snr in snrs)
        points = [system.estimate(metric, column) for column in columns]
        _band(axes, snrs, points, system.name, "0.4" if system.key == MIMI else None)
    axes.set(xlabel="SNR (dB)", ylabel=title(group, metric), xticks=snrs)
    figure.legend(loc="outside right upper")
    return figure


def by_lookahead(group: Sequence[Results], metric: str) -> Figure | None:
    """The paper's Figure 4: at 0 dB, over models that differ in look-ahead alone."""
    families = defaultdict(list)
    for results in group:
        if results.about["lookahead_ms"] is not None:
            model = results.about["model"] | {"lookahead_frames": None, "lookahead_scope": None}
            families[json.dumps(model, sort_keys=True)].append(results)
    family = max(families.values(), key=len, default=[])
    conditions = [c for c in group[0].conditions if c.snr_db == 0]
    if len({results.about["lookahead_ms"] for results in family}) < 3 or not conditions:
        return None

    figure = Figure((7.5, 3.5))
    by_setting, by_time = figure.subplots(1, 2, sharey=True)
    for scope, label in SCOPES.items():
        members = sorted((r for r in family if _in_scope(r, scope)), key=_frames)
        points = [System(r.name, r, MODEL).estimate(metric, conditions) for r in members]
        _band(by_setting, [*map(_frames, members)], points, label)
        _band(by_time, [r.about["lookahead_ms"] for r in members], points, label)
    by_setting.set(xlabel="Look-ahead setting (frames)", ylabel=f"{title(group, metric)}, 0 dB")
    by_time.set(xlabel="True look-ahead (ms)")
    by_setting.legend(loc="lower right")
    return figure


def over_time(example: dict[str, Any]) -> Figure:
    """The gate and the confidence along one clip."""
    figure = Figure((4.2, 1.6))
    axes = figure.subplots()
    for name in ("confidence", "gate"):
        if values := example[name]:
            seconds = [index * TOKEN_MS / 1000 for index in range(len(values) + 1)]
            axes.stairs(values, seconds, baseline=None, label=name, linewidth=1.5)
    axes.set(ylim=(-0.05, 1.05), xlabel="Seconds")
    figure.legend(loc="outside upper center", ncols=2)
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


def _frames(results: Results) -> int:
    return int(results.about["model"]["lookahead_frames"])


def _in_scope(results: Results, scope: str) -> bool:
    """Without look-ahead the two scopes are one model."""
    return results.about["model"]["lookahead_scope"] == scope or not _frames(results)
