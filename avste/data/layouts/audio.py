"""A folder of noise or speech. Top folders called train, valid and test become those splits."""

import re
from collections.abc import Iterator
from pathlib import Path

from avste.data.layouts.common import Job, split_of
from avste.data.prepare import Kept, Task
from avste.io.text import read_text
from avste.media.audio import AUDIO_SUFFIXES

LIBRISPEECH_NAME = re.compile(r"(\d+)-\d+-\d{4}")


def tasks(job: Job) -> list[Task]:
    texts: dict[tuple[Path, str], str] = {}
    for path in job.files("transcripts.tsv", ".trans.txt"):
        rows = (line.split(maxsplit=1) for line in read_text(path).splitlines())
        texts |= {(path.parent, row[0]): row[1].strip() for row in rows if len(row) == 2}
    return [
        job.task(_clip, path, texts.get((path.parent, path.stem)) or text_beside(path))
        for path in job.require(*AUDIO_SUFFIXES)
    ]


def text_beside(path: Path) -> str | None:
    beside = path.with_suffix(".txt")
    return " ".join(read_text(beside).split()) if beside.is_file() else None


def place(id: str) -> tuple[str, str | None]:
    """The manifest and the speaker that a clip's folders name: `[split/][speaker/]name`."""
    split = split_of(id)
    folders = id.split("/")[1 if split else 0 : -1]
    return split or "all", folders[0] if folders else None


def _clip(job: Job, path: Path, text: str | None) -> Iterator[Kept]:
    id = job.name(path)
    manifest, speaker = place(id)
    if numbered := LIBRISPEECH_NAME.fullmatch(path.stem):
        speaker = numbered[1]
    yield Kept(manifest, job.adopt(id, path, speaker=speaker, text=text))
