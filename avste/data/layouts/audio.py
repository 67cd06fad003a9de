"""A folder of noise or speech. Top folders called train, valid and test become those splits."""

import logging
import re
from collections.abc import Iterator
from pathlib import Path

from avste.data.layouts.common import Job
from avste.data.layouts.files import plain_transcript, transcript_text
from avste.data.splits import named_by_folders
from avste.data.tasks import Kept, Task
from avste.errors import InputError, UnusableClip
from avste.io.text import read_table
from avste.media.audio import AUDIO_SUFFIXES

log = logging.getLogger(__name__)

LIBRISPEECH_NAME = re.compile(r"(\d+)-\d+-\d{4}")

Listed = str | UnusableClip  # a clip's text, or why its list does not give it


def tasks(job: Job) -> list[Task]:
    paths, beside = job.require(*AUDIO_SUFFIXES), job.by_name(".txt")
    names = {*paths, *(path.with_suffix("") for path in paths)}
    listed: dict[Path, Listed] = {}  # by the clip's path, with or without its suffix, or its folder
    for path in job.files("transcripts.tsv", ".trans.txt"):
        try:
            texts = {path.parent / name: text for name, text in _read_list(path).items()}
        except UnusableClip as error:
            listed[path.parent] = error
            continue
        if not texts.keys() & names:
            log.warning("No line of %s starts with the name of a clip beside it.", path)
        listed |= texts
    found = []
    for path in paths:
        id = job.name(path)
        text = listed.get(path.with_suffix("")) or listed.get(path) or beside.get(id)
        found.append(job.task(id, _clip, path, text or listed.get(path.parent)))
    return found


def _read_list(path: Path) -> dict[str, Listed]:
    """A table of names and texts, or lines in which the first space divides the two."""
    content = transcript_text(path)
    if path.suffix.lower() != ".tsv" or not re.search(r"\t|^[^ ]*[,;]", content, re.MULTILINE):
        rows = (line.split(maxsplit=1) for line in content.split("\n"))
        return {row[0]: row[1].strip() for row in rows if len(row) == 2}
    try:
        table = read_table(path)
    except InputError as error:
        raise UnusableClip("unreadable transcript", error) from None
    return {
        name: " ".join(cells[0].split())
        if len(cells) == 1
        else UnusableClip("more cells than a name and a text", f"{path}, line {number}")
        for number, (name, *cells) in table
        if cells
    }


def _clip(job: Job, path: Path, transcript: Listed | Path | None) -> Iterator[Kept]:
    if isinstance(transcript, UnusableClip):
        raise transcript
    id = job.name(path)
    split, speaker = named_by_folders(id)
    if numbered := LIBRISPEECH_NAME.fullmatch(path.stem):
        speaker = numbered[1]
    text = transcript if isinstance(transcript, str) else plain_transcript(transcript)
    yield job.adopt(split or "all", id, path, speaker=speaker, text=text)
