"""Reading text, JSON and tables, with errors that name the file and the line."""

import csv
import io
import json
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from avste.errors import InputError

SEPARATORS = "\t;,"
Rows = list[tuple[int, list[str]]]  # the cells of each row, with the number of its last line


def read_text(path: Path) -> str:
    with suppress(UnicodeDecodeError):
        text = path.read_text(encoding="utf-8-sig")
        if "\0" not in text:  # UTF-16 without a byte-order mark decodes, with NULs between letters
            return text
    raise InputError(f"{path} is not UTF-8 text; save it as UTF-8")


def read_json(path: Path) -> Any:
    return parse_json(read_text(path), path)


def read_json_lines(path: Path) -> Iterator[tuple[int, Any]]:
    """The value on each line that holds anything, with its line number."""
    for number, line in enumerate(read_text(path).split("\n"), start=1):
        if line.strip():
            yield number, parse_json(line, f"{path}, line {number}")


def parse_json(text: str, where: object) -> Any:
    try:
        value = json.loads(text)
        if "\\u" in text:  # half a surrogate pair could be neither written nor shown
            json.dumps(value, ensure_ascii=False).encode()
    except (ValueError, RecursionError) as error:
        cause = getattr(error, "msg", "too deep, too long or not Unicode")
        raise InputError(f"{where}: not JSON ({cause})") from None
    return value


def check_version(path: Path, found: object, newest: int) -> None:
    if found not in range(1, newest + 1):
        raise InputError(f"{path} has format version {found!r}; this avste reads up to {newest}")


def read_table(path: Path) -> Rows:
    """Each row that holds anything. Trailing empty cells are dropped."""
    text = read_text(path)
    lines = text.split("\n", 100)[:100]
    return _rows(path, text, max(SEPARATORS, key=lambda mark: sum(mark in x for x in lines)))


def read_columns(path: Path, names: Sequence[str]) -> Rows:
    """The named cells of each row below the line that names the columns, in any order or case."""
    text = read_text(path)
    for place, line in enumerate(text.split("\n")):
        for separator in SEPARATORS:
            header = [cell.strip(' "').lower() for cell in line.split(separator)]
            if {*names} <= {*header}:
                columns = [*map(header.index, names)]
                body = "\n" * (place + 1) + "\n".join(text.split("\n")[place + 1 :])
                return [
                    (number, _pick(cells, columns, len(header), f"{path}, line {number}"))
                    for number, cells in _rows(path, body, separator)
                ]
    raise InputError(f"{path} needs a line that names its columns: {', '.join(names)}")


def _pick(cells: list[str], columns: list[int], width: int, where: str) -> list[str]:
    if len(cells) > width:
        raise InputError(
            f"{where}: {len(cells)} cells for {width} columns; put text that holds the "
            "separator in double quotes"
        )
    return [cells[column] if column < len(cells) else "" for column in columns]


def _rows(path: Path, text: str, separator: str) -> Rows:
    """Programs write tab-separated files without quoting, while spreadsheets quote as in CSV.

    So such a file is read as written unless its quotes make sense as quoting.
    """
    if separator != "\t":
        return _parse(path, text, separator, quoted=True)
    with suppress(InputError):
        rows = _parse(path, text, separator, quoted=True)
        if not any("\t" in cell and "\n" in cell for _, cells in rows for cell in cells):
            return rows
    return _parse(path, text, separator, quoted=False)


def _parse(path: Path, text: str, separator: str, quoted: bool) -> Rows:
    reader = csv.reader(
        io.StringIO(text),
        delimiter=separator,
        quoting=csv.QUOTE_MINIMAL if quoted else csv.QUOTE_NONE,
        skipinitialspace=True,
        strict=True,
    )
    rows = []
    try:
        for row in reader:
            cells = [cell.strip() for cell in row]
            while cells and not cells[-1]:
                cells.pop()
            if cells:
                rows.append((reader.line_num, cells))
    except csv.Error as error:
        raise InputError(f"{path}, line {reader.line_num}: {error}") from None
    return rows
