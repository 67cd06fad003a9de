"""Turning a corpus on disk into manifests: in parallel, resumably, and in shards if asked.

A layout lists the corpus as `Task`s. Each finished task is appended to a journal in the output
folder, and the manifests are written from the journals once every task is in one.
"""

import json
import shutil
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from tqdm import tqdm

from avste.data.manifest import Clip, clip_row, parse_clip, write_manifest
from avste.errors import InputError, UnusableClip
from avste.io.jobs import claim_settings
from avste.io.text import read_text

JOURNAL_VERSION = 1
JOURNAL_FOLDER = ".journal"


class Kept(NamedTuple):
    manifest: str  # its name without the suffix, such as `train`
    clip: Clip


@dataclass(frozen=True)
class Task:
    """One unit of work. `run` must pickle; it yields each clip, or the reason why not."""

    key: str  # unique, and different whenever the work would be
    run: Callable[[], Iterable[Kept | UnusableClip]]


@dataclass
class Summary:
    kept: Counter[str]  # by manifest
    skipped: Counter[str]  # by reason
    first_skip: dict[str, str]
    waiting: int  # tasks that other shards have yet to finish

    def __str__(self) -> str:
        lines = [f"Kept {self.kept.total()} clips and skipped {self.skipped.total()}."]
        lines += [f"  {name}.jsonl: {count}" for name, count in sorted(self.kept.items())]
        lines += [
            f"  skipped, {reason}: {count} (first: {self.first_skip[reason]})"
            for reason, count in self.skipped.most_common()
        ]
        if self.waiting:
            lines.append(
                f"{self.waiting} tasks are left to other shards; the last writes manifests."
            )
        return "\n".join(lines)


def prepare(
    tasks: list[Task],
    output: Path,
    settings: dict[str, Any],
    workers: int = 1,
    shard: int = 0,
    shards: int = 1,
) -> Summary:
    """Run this shard's unfinished tasks. `settings` tells a rerun from another job."""
    output = output.resolve()
    _claim(output, settings)
    records = _read_journals(output)
    # What gave nothing is tried again: the file may have been put right since.
    todo = [task for task in tasks[shard::shards] if not records.get(task.key, {}).get("kept")]
    with (output / JOURNAL_FOLDER / f"{shard}-of-{shards}.jsonl").open("a") as journal:
        results = tqdm(_run_all(todo, workers), total=len(todo), unit="file", disable=None)
        for task, outcomes in zip(todo, results, strict=True):
            kept = [[o.manifest, clip_row(o.clip, output)] for o in outcomes if isinstance(o, Kept)]
            skipped = [o.args for o in outcomes if isinstance(o, UnusableClip)]
            records[task.key] = {"key": task.key, "kept": kept, "skipped": skipped}
            # The line break comes first, to close a line that an interruption cut short.
            print("\n" + json.dumps(records[task.key]), end="", file=journal, flush=True)
    return _write_manifests(tasks, _read_journals(output) if shards > 1 else records, output)


def _claim(output: Path, settings: dict[str, Any]) -> None:
    if any(output.glob("*.jsonl")) and not (output / JOURNAL_FOLDER).exists():
        raise InputError(f"{output} already holds manifests; choose another output")
    claim_settings(output / JOURNAL_FOLDER, settings, JOURNAL_VERSION)


def _read_journals(output: Path) -> dict[str, dict[str, Any]]:
    records: dict[str, dict[str, Any]] = {}
    for path in sorted((output / JOURNAL_FOLDER).glob("*.jsonl")):
        for line in read_text(path).splitlines():
            try:
                record = json.loads(line)
            except json.JSONDecodeError:
                continue
            if not records.get(record["key"], {}).get("kept"):
                records[record["key"]] = record
    return records


def _run(task: Task) -> list[Kept | UnusableClip]:
    outcomes: list[Kept | UnusableClip] = []
    try:
        outcomes.extend(task.run())
    except UnusableClip as error:
        outcomes.append(error)
    return outcomes


def _run_all(tasks: list[Task], workers: int) -> Iterator[list[Kept | UnusableClip]]:
    if workers <= 1 or len(tasks) <= 1:
        yield from map(_run, tasks)
        return
    pool = ProcessPoolExecutor(workers)
    try:
        yield from pool.map(_run, tasks, chunksize=min(16, 1 + len(tasks) // (64 * workers)))
    finally:
        pool.shutdown(cancel_futures=True)


def _write_manifests(
    tasks: list[Task], records: dict[str, dict[str, Any]], output: Path
) -> Summary:
    summary = Summary(Counter(), Counter(), {}, sum(task.key not in records for task in tasks))
    manifests: dict[str, dict[str, Clip]] = defaultdict(dict)
    for record in (records[task.key] for task in tasks if task.key in records):
        skipped = list(record["skipped"])
        for name, row in record["kept"]:
            clip = parse_clip(row, str(output))
            if manifests[name].setdefault(clip.id, clip) is not clip:
                skipped.append(("listed twice", clip.id))
        for reason, detail in skipped:
            summary.skipped[reason] += 1
            summary.first_skip.setdefault(reason, detail)
    summary.kept.update({name: len(clips) for name, clips in manifests.items()})
    if summary.waiting:
        return summary
    if not manifests:
        shutil.rmtree(output / JOURNAL_FOLDER, ignore_errors=True)  # free for another layout
        causes = [f"{r}: {n} (first: {summary.first_skip[r]})" for r, n in summary.skipped.items()]
        raise InputError(f"no clip is left; skipped {'; '.join(causes)}")
    for name, clips in manifests.items():
        write_manifest(output / f"{name}.jsonl", clips.values())
    return summary
