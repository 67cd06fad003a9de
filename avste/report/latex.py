"""A table as a LaTeX float, for `\\input`. Whatever its cells hold stays text."""

import re
import unicodedata

from avste.report.formats import Cell, Table

PREAMBLE = r"\usepackage{booktabs,graphicx}"
MAX_ROWS = 20  # of two lines each. A float cannot go over a page, so a longer table is divided.

GREEK = "alpha beta gamma delta epsilon zeta eta theta iota kappa lambda mu nu xi o pi rho varsigma"
GREEK += " sigma tau upsilon phi chi psi omega"
CAPITALS = ("gamma", "delta", "theta", "lambda", "xi", "pi", "sigma", "phi", "psi", "omega")
LETTERS = {chr(0x3B1 + place): name for place, name in enumerate(GREEK.split()) if name != "o"}
# What names of variants hold, and pdfLaTeX does not know or would set in another font.
SYMBOLS = {letter.upper(): name.title() for letter, name in LETTERS.items() if name in CAPITALS}
SYMBOLS |= LETTERS | {"±": "pm", "≤": "leq", "≥": "geq", "≈": "approx", "∞": "infty", "→": "to"}
SYMBOLS |= {"\N{MULTIPLICATION SIGN}": "times"}
ESCAPES = str.maketrans(
    {character: f"\\{character}" for character in "&%$#_{}"}
    | {character: f"$\\{name}$" for character, name in SYMBOLS.items()}
    # After a line's end, a bracket would be read as a length and a star as part of the command.
    | {"[": "{[}", "*": "{*}"}
    | {
        "\\": r"\textbackslash{}",
        "~": r"\textasciitilde{}",
        "^": r"\textasciicircum{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
        "`": r"\textasciigrave{}",
        '"': r"\texttt{\char34}",
        "\N{MINUS SIGN}": "$-$",
    }
)
# The sources that the configs name, as a paper would write them.
NAMES = {
    name: name.replace("_", " ").capitalize()
    for name in ("clean", "noise", "talkers", "same_corpus", "all in noise")
}


def latex(table: Table, label: str) -> str:
    """Each interval stands below its value. The table is scaled down only if it is too wide."""
    best = table.best()
    caption = f"{table.title}. {table.note}" + " The best is in bold." * bool(best)
    columns = "l" * table.labels + "c" * (len(table.header) - table.labels)
    lines = [f"% Needs {PREAMBLE}"]
    for start in range(0, max(1, len(table.rows)), MAX_ROWS):
        lines += [
            r"\begin{table*}[tp]",
            r"\centering\small\setlength{\belowcaptionskip}{5pt}",
            rf"\caption{{{_heading(f'{table.title}, continued.' if start else caption)}}}",
            *([] if start else [rf"\label{{{label}}}"]),
            rf"\sbox0{{\begin{{tabular}}{{{columns}}}",
            r"\toprule",
            _line([_heading(name) for name in table.header]),
        ]
        for place in range(start, min(start + MAX_ROWS, len(table.rows))):
            lines += _row(table, place, place == start or table.starts_block(place), best)
        lines += [
            r"\bottomrule",
            r"\end{tabular}}",
            r"\ifdim\wd0>\linewidth\resizebox{\linewidth}{!}{\usebox0}\else\usebox0\fi",
            r"\end{table*}",
        ]
    return "\n".join([*lines, ""])


def escape(text: str) -> str:
    printable = (c if c.isprintable() else " " for c in unicodedata.normalize("NFC", text))
    return re.sub(r"-(?=-)", "-{}", " ".join("".join(printable).split()).translate(ESCAPES))


def _row(table: Table, place: int, opens: bool, best: set[tuple[int, int]]) -> list[str]:
    values, intervals = [], []
    for column, cell in enumerate(table.rows[place]):
        value, interval = _texts(cell)
        if column < table.blocks:
            value = escape(NAMES.get(str(cell), str(cell))) if opens else ""
        if (place, column) in best:
            value = rf"\textbf{{{value}}}"
        values.append(rf"\textit{{{value}}}" if value and place in table.quoted else value)
        intervals.append(interval and rf"{{\scriptsize {interval}}}")
    lines = (
        [_line(values) + "[-2pt]", _line(intervals) + "[1pt]"]
        if any(intervals)
        else [_line(values)]
    )
    return [r"\midrule"] * opens + lines


def _texts(cell: Cell) -> tuple[str, str]:
    if isinstance(cell, str):
        return escape(cell), ""
    value, interval = (escape(text).replace("-", "$-$") for text in cell.text())
    return value, interval


def _heading(name: str) -> str:
    return re.sub(r"(?<!\S)-(?=\d)", "$-$", escape(NAMES.get(name, name)))


def _line(cells: list[str]) -> str:
    return " & ".join(cells) + r" \\"
