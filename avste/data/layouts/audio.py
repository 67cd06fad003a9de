"""A folder of noise or speech. Top folders called train, valid and test become those splits."""

import re
from collections.abc import Iterator
from pathlib import Path

from avste.data.layouts.common import Job
from avste.data.layouts.files import plain_transcript, transcript_text
from avste.data.splits import named_by_folders
from avste.data.tasks import Kept, Task
from avste.errors import UnusableClip
from avste.media.audio import AUDIO_SUFFIXES

LIBRISPEECH_NAME = re.compile(r"(\d+)-\d+-\d{4}")


def tasks(job: Job) -> list[Task]:
    listed: dict[Path, str] = {}  # by the clip's path, with or without its suffix
    unreadable: dict[Path, Path] = {}  # lists, by their folders
    for path in job.files("transcripts.tsv", ".trans.txt"):
        try:
            listed |= {path.parent / name: text for name, text in _read_list(path)}
        except UnusableClip:
            unreadable[path.parent] = path
    beside, found = job.by_name(".txt"), []
    for path in job.require(*AUDIO_SUFFIXES):
        id, text = job.name(path), listed.get(path.with_suffix("")) or listed.get(path)
        # Reading an unreadable list again makes the task skip its clip, with the cause.
        transcript = None if text else beside.get(id) or unreadable.get(path.parent)
        found.append(job.task(id, _clip, path, text, transcript))
    return found


def _read_list(path: Path) -> list[list[str]]:
    """Each line's name and text, which a tab divides, or else the first space."""
    lines = transcript_text(path).split("\n")
    rows = [line.strip().split("\t" if "\t" in line else None, maxsplit=1) for line in lines]
    return [[cell.strip() for cell in row] for row in rows if len(row) == 2]


def _clip(job: Job, path: Path, text: str | None, transcript: Path | None) -> Iterator[Kept]:
    id = job.name(path)
    split, speaker = named_by_folders(id)
    if numbered := LIBRISPEECH_NAME.fullmatch(path.stem):
        speaker = numbered[1]
    text = text or plain_transcript(transcript)
    yield job.adopt(split or "all", id, path, speaker=speaker, text=text)
