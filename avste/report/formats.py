"""A table as Markdown, CSV and LaTeX. Whatever its cells hold stays text."""

import csv
import io
import math
import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from avste.evaluation.intervals import Estimate


class Difference(NamedTuple):
    estimate: Estimate

    def __str__(self) -> str:
        return " ".join(self.text()).strip()

    def text(self) -> tuple[str, str]:
        value, interval = self.estimate.text(sign="+")
        return (
            value,
            f"{interval} n.s." if interval and not self.estimate.excludes_zero else interval,
        )


Cell = str | Estimate | Difference

LATEX_ESCAPES = {character: f"\\{character}" for character in "&%$#_{}"} | {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "[": "{[}",  # after a line's end, a bracket would be read as a length
    "\n": " ",
}


@dataclass
class Table:
    title: str
    header: list[str]
    labels: int = 1  # how many columns name the row; numbers follow
    rows: list[list[Cell]] = field(default_factory=list)
    quoted: set[int] = field(default_factory=set)  # rows whose figures are the paper's

    def _lines(self) -> list[Sequence[Cell]]:
        return [self.header, *self.rows]

    def markdown(self) -> str:
        lines = [[escape_markdown(str(cell)) for cell in row] for row in self._lines()]
        widths = [max(3, *map(len, column)) for column in zip(*lines, strict=True)]
        lines.insert(1, ["-" * width for width in widths])
        padded = (" | ".join(map(str.ljust, line, widths)) for line in lines)
        return f"{escape_markdown(self.title)}\n\n" + "".join(f"| {line} |\n" for line in padded)

    def csv(self) -> str:
        """A line for each number, with the ends of its interval."""
        text = io.StringIO()
        writer = csv.writer(text, lineterminator="\n")
        writer.writerow([*self.header[: self.labels], "Column", "Value", "Low", "High"])
        for row in self.rows:
            for column, cell in list(zip(self.header, row, strict=True))[self.labels :]:
                names = [_escape_formula(str(name)) for name in (*row[: self.labels], column)]
                value = cell.estimate if isinstance(cell, Difference) else cell
                if isinstance(value, Estimate):
                    writer.writerow([*names, *("" if math.isnan(n) else f"{n:.3f}" for n in value)])
                elif value:
                    writer.writerow([*names, _escape_formula(value), "", ""])
        return text.getvalue()

    def latex(self) -> str:
        """Needs the booktabs package."""
        table = str.maketrans(LATEX_ESCAPES)
        header, *rows = (
            " & ".join(str(cell).translate(table) for cell in row) + r" \\" for row in self._lines()
        )
        columns = "l" * self.labels + "r" * (len(self.header) - self.labels)
        lines = [
            r"\begin{table*}\centering\scriptsize",
            rf"\caption{{{self.title.translate(table)}}}",
        ]
        lines += [rf"\begin{{tabular}}{{{columns}}}", r"\toprule", header, r"\midrule", *rows]
        return "\n".join([*lines, r"\bottomrule", r"\end{tabular}", r"\end{table*}", ""])


def escape_markdown(text: str) -> str:
    """Only what would act: an underscore inside a word, or brackets without a link, does not."""
    return re.sub(r"[\\`*<>|~&]|(?<![^\W_])_|\](?=[(\[])", r"\\\g<0>", " ".join(text.split()))


def _escape_formula(text: str) -> str:
    return f"'{text}" if text.lstrip().startswith(("=", "+", "-", "@")) else text
