"""What `prepare` remembers in its output folder: each finished task, and each clip's split."""

import json
import os
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from avste.data.fingerprints import stamp
from avste.data.manifest import Clip, read_manifest
from avste.data.splits import Placed
from avste.io.atomic import write_text
from avste.io.text import check_version, read_json, read_text

FOLDER, VERSION = ".journal", 2
SPLITS_FILE = "splits.json"

# `key`; `kept`, a list of [manifest, row]; `skipped`, a list of [reason, detail]; `files`, the
# size and time of each file that the rows name; and `mouths`, their frames with one, and in all.
Record = dict[str, Any]


def read_records(output: Path) -> Iterator[Record]:
    for path in sorted((output / FOLDER).glob("*.jsonl")):
        for line in read_text(path).split("\n"):
            try:
                yield json.loads(line)
            except json.JSONDecodeError:  # an interruption cut it short
                continue


def usable_records(output: Path, keys: set[str]) -> dict[str, Record]:
    """A record for each of these tasks that has one, unless its media have changed since."""
    records: dict[str, Record] = {}
    for record in read_records(output):
        key, files = record["key"], record.get("files")  # version 1 noted no files
        wanted = key in keys and files is not None and not records.get(key, {}).get("kept")
        if wanted and describe_files(record["files"], output) == files:
            records[key] = record
    return records


def describe_files(paths: Iterable[str], output: Path) -> dict[str, list[int]]:
    """The size and the time of last writing of each file, by its path from `output`."""
    return {path: (stamp(os.path.join(output, path)) or [])[:2] for path in paths}


def written_manifests(output: Path) -> list[Path]:
    """The manifests that earlier runs wrote, without any that the user has put beside them."""
    names = {name for record in read_records(output) for name, _ in record["kept"]}
    return [path for name in sorted(names) if (path := output / f"{name}.jsonl").exists()]


def listed_clips(output: Path) -> Iterator[tuple[str, Clip]]:
    """Each clip of those manifests, with the manifest's name."""
    for path in written_manifests(output):
        yield from ((path.stem, clip) for clip in read_manifest(path))


def earlier_splits(output: Path) -> dict[str, Placed]:
    """Where earlier runs put each clip, including those that have left the corpus since."""
    path = output / FOLDER / SPLITS_FILE
    if not path.exists():  # version 1 had only the manifests; a clip in two counts as trained on
        listed = sorted(listed_clips(output), key=lambda pair: pair[0] == "train")
        return {clip.id: Placed(name, clip.speaker) for name, clip in listed}
    stored = read_json(path)
    check_version(path, stored["version"], VERSION)
    return {id: Placed(*place) for id, place in stored["clips"].items()}


def remember_splits(output: Path, manifests: dict[str, list[Clip]]) -> None:
    now = {c.id: Placed(name, c.speaker) for name, clips in manifests.items() for c in clips}
    stored = {"version": VERSION, "clips": earlier_splits(output) | now}
    write_text(output / FOLDER / SPLITS_FILE, json.dumps(stored), durable=True)
