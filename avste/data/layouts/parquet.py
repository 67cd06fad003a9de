"""Reading parquet files a row at a time, since a row can hold a whole video."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

import pyarrow
import pyarrow.parquet

from avste.errors import InputError, UnusableClip


def rows(path: Path, columns: list[str]) -> Iterator[Any]:
    """Record batches of one row."""
    try:
        file = pyarrow.parquet.ParquetFile(path)
        if missing := [name for name in columns if name not in file.schema_arrow.names]:
            raise InputError(f"{path} lacks the columns {', '.join(missing)}")
        yield from file.iter_batches(batch_size=1, columns=columns)
    except (pyarrow.ArrowException, OSError) as error:
        raise UnusableClip("unreadable file", f"{path} ({error})") from None


def repeated_ids(shards: list[Path], column: str) -> list[list[Any]]:
    """For each shard, its ids that an earlier shard has too. Both would write the same media."""
    seen: set[Any] = set()
    repeated = []
    for path in shards:
        ids = set()
        with suppress(UnusableClip):  # the shard's own task reports it
            ids = {row[column][0].as_py() for row in rows(path, [column])}
        repeated.append(sorted(ids & seen, key=str))
        seen |= ids
    return repeated
