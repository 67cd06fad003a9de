"""GRID as published: a folder of `.mpg` files for each speaker, and `.align` files anywhere."""

import re
from collections.abc import Iterator
from pathlib import Path

from avste.data.config import SPLITS
from avste.data.layouts.common import Job
from avste.data.layouts.files import transcript_text
from avste.data.manifest import Word, timed_word
from avste.data.tasks import Kept, Task
from avste.errors import InputError, UnusableClip
from avste.io.text import read_text

TICKS_PER_S = 25_000
SILENCES = ("sil", "sp")


def tasks(job: Job) -> list[Task]:
    videos = {_id(path): path for path in job.require(".mpg")}
    aligns = {_id(path): path for path in job.files(".align")}
    speakers = {id: id.split("/")[0] for id in videos}
    splits = _listed_splits(job.splits) if job.splits else job.divide(speakers)
    if not videos.keys() & splits.keys():
        raise InputError(f"{job.splits} lists none of the clips in {job.source}")
    return [
        job.task(id, _clip, splits[id], id, videos.get(id), aligns.get(id)) for id in sorted(splits)
    ]


def _id(path: Path) -> str:
    speakers = [match[1] for part in path.parts if (match := re.match(r"(s\d+)(_|$)", part))]
    return f"{speakers[-1] if speakers else path.parent.name}/{path.stem}"


def _listed_splits(folder: Path) -> dict[str, str]:
    splits: dict[str, str] = {}
    for split in SPLITS:
        for id in read_text(folder / f"{split}.txt").split():
            if splits.setdefault(id, split) != split:
                raise InputError(f"{folder} lists {id} in both {splits[id]} and {split}")
    return splits


def _clip(job: Job, split: str, id: str, video: Path | None, align: Path | None) -> Iterator[Kept]:
    if video is None:
        raise UnusableClip("missing file", f"{id}.mpg")
    words = _words(align) if align else None
    text = " ".join(word for _, _, word in words) if words else None
    yield job.crop(split, id, video, speaker=id.split("/")[0], text=text, words=words)


def _words(path: Path) -> list[Word]:
    rows = [line.split() for line in transcript_text(path).splitlines() if line.strip()]
    try:
        words = [
            timed_word(float(start) / TICKS_PER_S, float(end) / TICKS_PER_S, word)
            for start, end, word in rows
        ]
    except ValueError:
        raise UnusableClip("unreadable transcript", path) from None
    return [word for word in words if word[2].lower() not in SILENCES]
