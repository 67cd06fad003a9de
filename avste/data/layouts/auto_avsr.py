"""LRS3 as auto_avsr prepares it: `labels/*.csv`, with mouths, audio and text in folders beside."""

import re
from collections.abc import Iterator
from pathlib import Path, PurePosixPath

from avste.data.layouts.audio import text_beside
from avste.data.layouts.common import Job
from avste.data.layouts.lrs3 import assign_splits
from avste.data.prepare import Kept, Task
from avste.errors import InputError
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
            id = "/".join(relative.with_suffix("").parts[-3:])
            videos[id] = job.source / row[0] / relative
            if found := re.search(r"(?:^|_)(test|val)", path.name):
                named[id] = "test" if found[1] == "test" else "valid"
    splits = assign_splits(job, [id for id in videos if id not in named]) | named
    return [job.task(_clip, splits[id], id, video) for id, video in videos.items()]


def _clip(job: Job, split: str, id: str, video: Path) -> Iterator[Kept]:
    parts = [re.sub(r"_video_(seg\d+s)$", r"_text_\1", part) for part in video.parts]
    text = text_beside(Path(*parts))
    clip = job.adopt(
        id, video.with_suffix(".wav"), video, speaker=video.parent.name, text=text and text.lower()
    )
    yield Kept(split, clip)
