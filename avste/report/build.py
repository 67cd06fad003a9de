"""`avste report`: Markdown, CSV, LaTeX, figures and one self-contained page."""

import re
from collections.abc import Collection, Sequence
from pathlib import Path

import jinja2

from avste.errors import InputError
from avste.evaluation.intervals import Estimate
from avste.io.atomic import replacing, write_text
from avste.io.jobs import claim_folder
from avste.io.text import read_text
from avste.report import loose
from avste.report.breakdowns import check_fields
from avste.report.comparison import Comparison
from avste.report.formats import Difference, escape_markdown
from avste.report.latex import latex
from avste.report.media import embed
from avste.report.sections import Section, compared_section, duplex_section

MARKER = ".avste-report"  # lists the files that the last report wrote
PAGE = "index.html"


def write_report(
    runs: Sequence[Path],
    output: Path,
    title: str,
    reference: str | None = None,
    by: Sequence[str] = (),
    seed_pattern: str | None = None,
) -> Path:
    """Report on all results in or below `runs`, and return the page.

    Differences are from the system `reference`, or else from the first of each section. `by` names
    fields of the manifest. With a `seed_pattern`, results that differ in it alone share a row.
    """
    groups = loose.find_groups(runs)
    compared = {
        place: Comparison(loose.as_entries(group, seed_pattern), reference)
        for place, group in enumerate(groups)
        if group[0].about["kind"] not in loose.UNPAIRED_KINDS
    }
    if reference and not any(comparison.reference for comparison in compared.values()):
        names = dict.fromkeys(repr(s.name) for c in compared.values() for s in c.systems)
        raise InputError(f"no system is called {reference!r}; choose from {', '.join(names)}")
    check_fields(by, (comparison.fields for comparison in compared.values()))
    claim_folder(output, MARKER)
    sections = []
    for place, group in enumerate(groups):
        if place in compared:
            sections.append(compared_section(compared[place], by))
        else:
            for results, name in zip(group, loose.distinct_names(group), strict=True):
                results.about["name"] = name
            sections.append(duplex_section(group))
    return write_sections(sections, output, title)


def write_sections(sections: Sequence[Section], output: Path, title: str, note: str = "") -> Path:
    """`note` stands below the title."""
    claim_folder(output, MARKER)
    files: dict[str, str | bytes] = {}
    markdown = [f"# {escape_markdown(title)}\n", *([f"{escape_markdown(note)}\n"] if note else [])]
    for number, section in enumerate(sections, start=1):
        markdown += [
            f"## {escape_markdown(section.heading)}\n",
            f"{escape_markdown(section.method)}\n",
        ]
        for part in section.parts:
            prefix = f"{_plain(section.name or '') or number} {part.name}"
            for name, table in part.tables.items():
                stem = _free_stem(f"{prefix} {name}", ".csv", files)
                files[f"{stem}.csv"] = table.csv()
                files[f"{stem}.tex"] = latex(
                    table, f"tab:{_plain(f'{output.resolve().name} {stem}')}"
                )
                markdown.append(table.markdown())
            for name, png in part.figures.items():
                stem = _free_stem(f"{prefix} {name}", ".png", files)
                files[f"{stem}.png"] = png
                markdown.append(f"![{stem}]({stem}.png)\n")
    files["report.md"] = "\n".join(markdown)
    files[PAGE] = _page(title=title, note=note, sections=sections)
    _replace_report(output, files)
    return output / PAGE


def _page(**content: object) -> str:
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader("avste.report", "."),
        autoescape=True,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.filters["embed"] = embed
    templates.tests["estimate"] = lambda cell: isinstance(cell, Estimate)
    templates.tests["difference"] = lambda cell: isinstance(cell, Difference)
    return templates.get_template("page.html").render(content)


def _replace_report(output: Path, files: dict[str, str | bytes]) -> None:
    """A table that only an earlier report had is removed, or it could pass for a current one."""
    earlier = set(read_text(output / MARKER).split()) - files.keys()
    for path in [path for path in output.iterdir() if path.name in earlier]:
        path.unlink()
    write_text(output / MARKER, "\n".join(files))
    for name, content in files.items():
        with replacing(output / name) as partial:
            partial.write_bytes(content if isinstance(content, bytes) else content.encode())


def _plain(text: str) -> str:
    """Fit for the name of a file, and for a label in LaTeX."""
    return re.sub(r"[^a-z0-9_]+", "-", text.lower()).strip("-")[:160]


def _free_stem(text: str, suffix: str, taken: Collection[str]) -> str:
    stems = (_plain(text) + (f"-{n}" if n > 1 else "") for n in range(1, len(taken) + 2))
    return next(stem for stem in stems if stem + suffix not in taken)
