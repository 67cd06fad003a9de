"""A table, and its Markdown and CSV. Whatever its cells hold stays text."""

import csv
import io
import math
import re
from collections import defaultdict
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


@dataclass
class Table:
    title: str
    header: list[str]
    labels: int = 1  # how many columns name the row; numbers follow
    rows: list[list[Cell]] = field(default_factory=list)
    quoted: set[int] = field(default_factory=set)  # rows whose figures are the paper's
    note: str = ""  # the method, which follows the title in a caption
    blocks: int = 0  # how many of those name a block of rows, and are printed once for it
    folded: bool = False  # on the page, since it adds little to the tables before it
    # By column. The best is marked in those that have True or False.
    lower_is_better: dict[int, bool | None] = field(default_factory=dict)

    def best(self) -> set[tuple[int, int]]:
        """The row and column of the best of each column of a block, as far as it is printed."""
        rivals: dict[tuple[tuple[Cell, ...], int], dict[int, float]] = defaultdict(dict)
        for place, row in enumerate(self.rows):
            for column, lower in self.lower_is_better.items():
                cell = row[column]
                if lower is not None and isinstance(cell, Estimate) and not math.isnan(cell.value):
                    score = round(-cell.value if lower else cell.value, cell.decimals)
                    rivals[tuple(row[: self.blocks]), column][place] = score
        return {
            (place, column)
            for (_, column), scores in rivals.items()
            for place, score in scores.items()
            if score == max(scores.values()) > min(scores.values())
        }

    def starts_block(self, place: int) -> bool:
        names = self.rows[place][: self.blocks]
        return bool(names) and (place == 0 or names != self.rows[place - 1][: self.blocks])

    def markdown(self) -> str:
        rows: list[Sequence[Cell]] = [self.header, *self.rows]
        lines = [[escape_markdown(str(cell)) for cell in row] for row in rows]
        widths = [max(3, *map(len, column)) for column in zip(*lines, strict=True)]
        lines.insert(1, ["-" * width for width in widths])
        padded = (" | ".join(map(str.ljust, line, widths)) for line in lines)
        text = f"{escape_markdown(self.title)}\n\n" + "".join(f"| {line} |\n" for line in padded)
        return f"{text}\n{escape_markdown(self.note)}\n" if self.note else text

    def csv(self) -> str:
        """A line for each number, with the ends of its interval and its spread over seeds."""
        text = io.StringIO()
        writer = csv.writer(text, lineterminator="\n")
        names = [_escape_formula(name) for name in self.header[: self.labels]]
        writer.writerow([*names, "Column", "Value", "Low", "High", "SD"])
        for row in self.rows:
            for column, cell in list(zip(self.header, row, strict=True))[self.labels :]:
                names = [_escape_formula(str(name)) for name in (*row[: self.labels], column)]
                value = cell.estimate if isinstance(cell, Difference) else cell
                if isinstance(value, Estimate):
                    numbers = ("" if math.isnan(n) else f"{n:.3f}" for n in (*value, value.spread))
                    writer.writerow([*names, *numbers])
                elif value:
                    writer.writerow([*names, _escape_formula(value), "", "", ""])
        return text.getvalue()


def escape_markdown(text: str) -> str:
    """Only what would act: an underscore inside a word, or brackets without a link, does not."""
    return re.sub(r"[\\`*<>|~&]|(?<![^\W_])_|\](?=[(\[])", r"\\\g<0>", " ".join(text.split()))


def _escape_formula(text: str) -> str:
    return f"'{text}" if text.lstrip().startswith(("=", "+", "-", "@")) else text
