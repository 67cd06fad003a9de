"""LRS3 as auto_avsr prepares it: `labels/*.csv`, with mouths, audio and text in folders beside."""

import re
from collections.abc import Iterator
from pathlib import Path, PurePosixPath

from avste.data.layouts.common import Job
from avste.data.layouts.files import plain_transcript
from avste.data.layouts.lrs3 import HELD_OUT, assign_splits
from avste.data.tasks import Kept, Task
from avste.errors import InputError, UnusableClip
from avste.io.text import read_table


def tasks(job: Job) -> list[Task]:
    lists = sorted((job.source / "labels").glob("*.csv"))
    if not lists:
        raise InputError(f"{job.source} holds no labels/*.csv")
    # Pieces of 16 s and of 24 s are the same recordings twice: take one length.
    lengths = sorted({m[0] for path in lists if (m := re.search(r"seg\d+s", path.name))})
    videos, named = {}, {}
    for path in (p for p in lists if not lengths or lengths[0] in p.name or "seg" not in p.name):
        for number, row in read_table(path):
            if len(row) < 3 or not row[2].isdigit():
                raise InputError(f"{path}, line {number}: expected dataset, path, frames, tokens")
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
