"""`avste report`: Markdown, CSV, LaTeX, figures and one self-contained page."""

import base64
import io
import json
import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import jinja2
import matplotlib
from matplotlib.figure import Figure

from avste.data.config import CLEAN
from avste.data.mixing import Condition
from avste.errors import InputError
from avste.evaluation.intervals import Estimate
from avste.evaluation.results import SUMMARY_FILE, Results
from avste.io.atomic import replacing, write_text
from avste.io.jobs import claim_folder
from avste.report import dialogue, duplex, figures, tables
from avste.report.formats import Difference, Table, escape_markdown

MEDIA_TYPES = {".wav": "audio/wav", ".mp4": "video/mp4"}
SAME_MIXTURES = {"scenes": None, "audio": "intact", "draws": 1}  # options, with their defaults
HEADINGS = {
    "tokens": "Token accuracy",
    "wer": "Word error rate",
    "dialogue": "Dialogue",
    "duplex": "Turn-taking",
    "voice": "The agent's voice",
}


@dataclass
class Section:
    """Evaluations of the same mixtures, which can be compared clip by clip."""

    heading: str
    method: str
    tables: dict[str, Table] = field(default_factory=dict)  # by file name
    figures: dict[str, bytes] = field(default_factory=dict)  # PNG, by file name
    examples: list[dict[str, Any]] = field(default_factory=list)
    exchanges: list[dict[str, Any]] = field(default_factory=list)


def write_report(runs: Sequence[Path], output: Path, title: str) -> Path:
    """Report on all results in or below `runs`. Differences are from the first of each section."""
    groups = defaultdict(list)
    for results in _find(runs):
        groups[_mixtures(results)].append(results)
    claim_folder(output, ".avste-report")
    with matplotlib.rc_context(figures.STYLE):
        sections = [_section(group, str(n)) for n, group in enumerate(groups.values(), start=1)]

    markdown = [f"# {escape_markdown(title)}\n"]
    for section in sections:
        markdown += [
            f"## {escape_markdown(section.heading)}\n",
            f"{escape_markdown(section.method)}\n",
        ]
        for name, table in section.tables.items():
            markdown.append(table.markdown())
            write_text(output / f"{name}.csv", table.csv())
            write_text(output / f"{name}.tex", table.latex())
        for name, png in section.figures.items():
            markdown.append(f"![{name}]({name}.png)\n")
            with replacing(output / f"{name}.png") as partial:
                partial.write_bytes(png)
    write_text(output / "report.md", "\n".join(markdown))

    templates = jinja2.Environment(
        loader=jinja2.PackageLoader("avste.report", "."), autoescape=True
    )
    templates.filters["embed"] = _embed
    templates.tests["estimate"] = lambda cell: isinstance(cell, Estimate)
    templates.tests["difference"] = lambda cell: isinstance(cell, Difference)
    page = templates.get_template("page.html").render(title=title, sections=sections)
    write_text(output / "index.html", page)
    return output / "index.html"


def _find(runs: Sequence[Path]) -> list[Results]:
    folders: dict[Path, None] = {}
    for run in runs:
        found = [run] if run.name == SUMMARY_FILE else sorted(run.rglob(SUMMARY_FILE))
        if not found:
            raise InputError(f"{run} holds no results; `avste eval` writes them")
        folders |= dict.fromkeys(path.resolve().parent for path in found)
    return [Results.read(folder) for folder in folders]


def _mixtures(results: Results) -> str:
    about, config = results.about, results.about["config"]
    if about["kind"] == "dialogue":  # it holds all of its systems itself
        return str(results.folder)
    if about["kind"] in ("duplex", "voice"):
        return str(about["kind"])
    counts = {
        name: (s["min_clips"], s["max_clips"]) for name, s in config["noise"]["sources"].items()
    }
    used = [
        (source, counts.get(source), about["digests"].get(f"noise/{source}"))
        for source in tables.by_source(results)
    ]
    settings = [about["kind"], config["noise"]["seed"], config["protocol"]]
    settings += [about.get("whisper"), about.get("normaliser")]
    settings += [config.get(key, unset) for key, unset in SAME_MIXTURES.items()]
    return json.dumps([settings, about["digests"]["clips"], used, results.conditions, results.ids])


def _section(group: list[Results], number: str) -> Section:
    names = Counter(results.name for results in group)
    for results in (results for results in group if names[results.name] > 1):
        results.about["name"] += f" ({results.folder.name})"
    first = group[0]
    kind = first.about["kind"]
    if kind in ("duplex", "voice"):
        section = Section(HEADINGS[kind], duplex.method(group))
        section.tables = {f"{number}-{k}": v for k, v in duplex.duplex_tables(group).items()}
        section.exchanges = [e for r in group for e in _with_audio(r, duplex.exchanges(r))]
        return section
    section = Section(f"{HEADINGS[kind]} on {first.manifest}", _method(first))
    if kind == "dialogue":
        section.tables = {f"{number}-{k}": v for k, v in dialogue.dialogue_tables(first).items()}
        section.exchanges = _with_audio(first, dialogue.exchanges(first))
        return section
    metrics = dict.fromkeys(metric for results in group for metric in results.metrics)
    for place, metric in enumerate(metrics):
        scored = [results for results in group if metric in results.metrics]
        stem = f"{number}-{re.sub(r'[^A-Za-z0-9_-]', '_', metric)}"  # it names files
        section.tables[f"{stem}-summary"] = tables.summary_table(scored, metric)
        section.tables[f"{stem}-differences"] = tables.difference_table(scored, metric)
        section.tables[f"{stem}-by-snr"] = tables.grid_table(scored, metric, with_paper=True)
        for name, draw in (("snr", figures.by_snr), ("lookahead", figures.by_lookahead)):
            if place == 0 and (figure := draw(scored, metric)):
                section.figures[f"{stem}-by-{name}"] = _png(figure)
    section.examples = [_example(first, example) for example in first.about["examples"]]
    return section


def _method(results: Results) -> str:
    about, config = results.about, results.about["config"]
    clips, skipped = len(results.ids), len(about["skipped"])
    notes = [f"{clips} clips, {skipped} skipped; seed {config['noise']['seed']}."]
    for source in tables.by_source(results).keys() - {CLEAN}:
        if f"noise/{source}" in about["digests"]:
            manifests = config["noise"]["sources"][source]
            notes.append(f"{source}: {manifests[config['split']] or manifests['train']}.")
    notes[1:] = sorted(notes[1:])
    changed = {k: config[k] for k, unset in SAME_MIXTURES.items() if config.get(k, unset) != unset}
    if scenes := changed.pop("scenes", None):
        notes.append(f"Each clip is a scene, with pauses of up to {scenes['max_pause_s']:g} s.")
    notes += [f"{key}: {json.dumps(value)}." for key, value in changed.items()]
    authors = config["protocol"] == "authors"
    if about["kind"] == "dialogue":
        notes.append(dialogue.method(results))
    else:
        notes.append("The authors' protocol: mean over clips." if authors else "Pooled over clips.")
    if "whisper" in about:
        reference = "its own transcript of the clean audio" if authors else "the true text"
        notes.append(f"{about['whisper']} against {reference}; normaliser: {about['normaliser']}.")
    return " ".join([*notes, "Brackets are 95% bootstrap intervals over clips."])


def _media(results: Results, name: str) -> str:
    """A file for the page to carry, if it is media that lies within the results."""
    path = (results.folder / name).resolve()
    if path.is_relative_to(results.folder) and path.suffix in MEDIA_TYPES and path.is_file():
        return _embed(path.read_bytes(), MEDIA_TYPES[path.suffix])
    return ""


def _with_audio(results: Results, exchanges: list[dict[str, Any]]) -> list[dict[str, Any]]:
    for part in (part for exchange in exchanges for part in (exchange, *exchange["replies"])):
        part["audio"] = _media(results, part["file"])
    return exchanges


def _example(results: Results, example: dict[str, Any]) -> dict[str, Any]:
    media = {role: _media(results, name) for role, name in example["files"].items()}
    condition = str(Condition(example["source"], example["snr_db"]))
    trace = _png(figures.over_time(example))
    return example | {
        "system": results.name,
        "condition": condition,
        "media": media,
        "trace": trace,
    }


def _png(figure: Figure) -> bytes:
    data = io.BytesIO()
    figure.savefig(data, format="png", dpi=140)
    return data.getvalue()


def _embed(data: bytes, media_type: str = "image/png") -> str:
    return f"data:{media_type};base64,{base64.b64encode(data).decode()}"
