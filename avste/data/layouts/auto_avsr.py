"""LRS3 as auto_avsr prepares it: `labels/*.csv`, with mouths, audio and text in folders beside."""

import logging
import re
from collections.abc import Iterator
from pathlib import Path, PurePosixPath

from avste.data.layouts.common import Job
from avste.data.layouts.files import plain_transcript
from avste.data.layouts.lrs3 import HELD_OUT, assign_splits
from avste.data.tasks import Kept, Task
from avste.errors import InputError, UnusableClip
from avste.io.text import Rows, read_table

log = logging.getLogger(__name__)

CORPUS = "lrs3"
Listed = list[tuple[Path, int, list[str]]]  # rows, each with its list and its line


def tasks(job: Job) -> list[Task]:
    lists = sorted((job.source / "labels").glob("*.csv"))
    if not lists:
        raise InputError(f"{job.source} holds no labels/*.csv")
    rows = _one_corpus([(path, n, row) for path in lists for n, row in _read_list(path)], job)
    # Pieces of 16 s and of 24 s are the same recordings twice: take one length.
    lengths = sorted({m[0] for path, *_ in rows if (m := re.search(r"seg\d+s", path.name))})
    videos, named = {}, {}
    for path, number, row in rows:
        if lengths and "seg" in path.name and lengths[0] not in path.name:
            continue
        relative = PurePosixPath(row[1].replace("\\", "/"))
        if not relative.suffix:
            raise InputError(f"{path}, line {number}: {row[1]!r} is no video file")
        id = "/".join(relative.with_suffix("").parts[-3:])
        videos[id] = job.source / row[0] / relative
        if found := re.search(r"(?:^|_)(test|val)", path.name):
            named[id] = "test" if found[1] == "test" else "valid"
    splits = assign_splits(job, [id for id in videos if id not in named]) | named
    return [
        job.task(id, _clip, splits[id], id, video, video.with_suffix(".wav"), _transcript(video))
        for id, video in videos.items()
    ]


def _read_list(path: Path) -> Rows:
    rows = read_table(path)
    for number, row in rows:
        if len(row) < 3 or not row[2].isdigit():
            raise InputError(f"{path}, line {number}: expected dataset, path, frames, tokens")
    return rows


def _one_corpus(rows: Listed, job: Job) -> Listed:
    """auto_avsr keeps LRS2 and VoxCeleb2 under the same root, and even in the same lists."""
    corpora = {row[0].lower() for *_, row in rows}
    if len(corpora) < 2:
        return rows
    others = ", ".join(sorted(corpora - {CORPUS}))
    if CORPUS not in corpora:
        raise InputError(f"{job.source / 'labels'} lists {others}; keep the lists of one corpus")
    log.warning("Taking only %s, and leaving out %s.", CORPUS, others)
    return [listed for listed in rows if listed[2][0].lower() == CORPUS]


def _transcript(video: Path) -> Path:
    parts = [re.sub(r"_video_(seg\d+s)$", r"_text_\1", part) for part in video.parts]
    return Path(*parts).with_suffix(".txt")


def _clip(
    job: Job, split: str | None, id: str, video: Path, audio: Path, transcript: Path
) -> Iterator[Kept]:
    if split is None:
        raise UnusableClip(HELD_OUT, id)
    text = plain_transcript(transcript if transcript.is_file() else None)
    yield job.adopt(split, id, audio, video, speaker=video.parent.name, text=text and text.lower())
