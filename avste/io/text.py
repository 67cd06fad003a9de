"""Reading text, JSON and tables, with errors that name the file and the line."""

import csv
import json
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from avste.errors import InputError


def read_text(path: Path) -> str:
    try:
        return path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError:
        raise InputError(f"{path} is not UTF-8 text; save it as UTF-8") from None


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


def read_table(path: Path) -> list[tuple[int, list[str]]]:
    """Each row that holds anything, with its line number. Trailing empty cells are dropped."""
    lines = read_text(path).splitlines()
    if any("\0" in line for line in lines):
        raise InputError(f"{path} is not UTF-8 text; save it as UTF-8")
    separator = max("\t;,", key=lambda mark: sum(mark in line for line in lines[:100]))
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=True)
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


def read_columns(path: Path, names: Sequence[str]) -> list[tuple[int, list[str]]]:
    """The named cells of each row below the line that names the columns, in any order or case."""
    rows = read_table(path)
    for place, (_, row) in enumerate(rows):
        if {*names} <= {*(header := [cell.lower() for cell in row])}:
            columns = [*map(header.index, names)]
            return [
                (number, [cells[column] if column < len(cells) else "" for column in columns])
                for number, cells in rows[place + 1 :]
            ]
    raise InputError(f"{path} needs a line that names its columns: {', '.join(names)}")
