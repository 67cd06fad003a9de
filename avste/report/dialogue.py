"""The paper's Tables 3 and 5 for a dialogue evaluation, and its examples side by side."""

from typing import Any

from avste.data.config import CLEAN
from avste.data.mixing import Condition
from avste.evaluation.intervals import estimate
from avste.evaluation.results import Results
from avste.report.formats import Cell, Difference, Table
from avste.report.tables import by_source, summary_columns

NAMES = {
    "moshi": "Moshi",
    "avste": "AV-STE + Moshi",
    "enhanced": "Waveform enhancer + Moshi",
    "personaplex": "PersonaPlex",
}
METRICS = {"tor": "Take-over rate", "latency": "Latency (s)", "judge": "Relevance (1-5)"}


def dialogue_tables(results: Results) -> dict[str, Table]:
    tables = {"turns": turn_table(results)}
    if results.about["config"]["judge"]["enabled"]:
        tables["relevance"] = relevance_table(results)
    if len(results.about["systems"]) > 1:
        tables["differences"] = difference_table(results)
    return tables


def turn_table(results: Results) -> Table:
    """Table 3: each condition and system, with the number of replies behind each mean."""
    metrics, counted = _metrics(results), {"tor": "Take-overs"}
    counted |= {"judge": "Scored", "unjudged": "Refused or malformed"} if "judge" in metrics else {}
    header = ["Condition", "System", *metrics.values(), "Clips", *counted.values()]
    table = Table("Turn-taking and relevance, with 95% intervals", header, labels=2)
    for condition in results.conditions:
        for system in results.about["systems"]:
            counts = {m: results.counts(system, m, [condition]) for m in (*metrics, *counted)}
            means = [estimate(counts[metric], percent=False) for metric in metrics]
            clips, taken = counts["tor"].sum((0, 1))[::-1]
            numbers = [clips, taken, *(counts[name][..., 1].sum() for name in list(counted)[1:])]
            table.rows.append(
                [str(condition), NAMES[system], *means, *(f"{n:.0f}" for n in numbers)]
            )
    return table


def relevance_table(results: Results) -> Table:
    """Table 5: the judge's score by SNR."""
    sources = by_source(results)
    clean = sources.pop(CLEAN, [])
    snrs = [condition.snr_db for condition in next(iter(sources.values()), [])]
    header = (
        ["Clean"] * len(clean) + [f"{snr:g} dB" for snr in snrs] + ["Mean in noise"] * bool(snrs)
    )
    table = Table(f"{METRICS['judge']} of take-overs", ["Source", "System", *header], labels=2)
    for source, noisy in (sources or {CLEAN: []}).items():
        columns = [*([condition] for condition in (*clean, *noisy)), *filter(None, [noisy])]
        for system in results.about["systems"]:
            cells = [estimate(results.counts(system, "judge", c), percent=False) for c in columns]
            table.rows.append([source, NAMES[system], *cells])
    return table


def difference_table(results: Results) -> Table:
    columns = summary_columns(results)
    title = "Minus plain Moshi, resampling the same clips; n.s. where the interval includes zero"
    table = Table(title, ["System", "Metric", *columns], labels=2)
    for system in results.about["systems"][1:]:
        for metric, name in _metrics(results).items():
            cells: list[Cell] = []
            for conditions in columns.values():
                ours, plain = (results.counts(s, metric, conditions) for s in (system, "moshi"))
                cells.append(Difference(estimate(ours, plain, percent=False)))
            table.rows.append([NAMES[system], name, *cells])
    return table


def method(results: Results) -> str:
    config = results.about["config"]
    delay = "spliced in without delay, as the authors do"
    if config["protocol"] == "ours":
        delay = "delayed by its look-ahead, which latency includes"
    judge = f" Judge: {config['judge']['model']}." if config["judge"]["enabled"] else ""
    return (
        f"Dialogue model: {config['moshi']}. AV-STE's tokens are {delay}. Lead-in "
        f"{config['lead_in_tokens']} and tail {config['tail_tokens']} tokens of 80 ms. Word times: "
        f"{config['recogniser']}; rules: {config['rules']}.{judge}"
    )


def exchanges(results: Results) -> list[dict[str, Any]]:
    """The first clips in each source's hardest condition: by position, not chosen for contrast."""
    hardest = {
        min(conditions, key=lambda c: c.snr_db or 0) for conditions in by_source(results).values()
    }
    ids, shown = results.ids[: results.about["config"]["examples"]], []
    for row in results.rows:
        condition = Condition(row["source"], row["snr_db"])
        if row["id"] in ids and condition in hardest:
            replies = [
                row[system] | {"name": NAMES[system], "file": f"{system}/{row['place']}/output.wav"}
                for system in results.about["systems"]
            ]
            prompt = f"moshi/{row['place']}/input.wav"
            shown.append(row | {"condition": str(condition), "file": prompt, "replies": replies})
    return shown


def _metrics(results: Results) -> dict[str, str]:
    judged = results.about["config"]["judge"]["enabled"]
    return {metric: name for metric, name in METRICS.items() if judged or metric != "judge"}
