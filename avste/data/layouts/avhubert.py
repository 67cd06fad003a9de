"""AV-HuBERT's prepared layout: a `.tsv` list and a `.wrd` transcript for each split."""

import os
from collections import Counter, defaultdict
from collections.abc import Iterator
from pathlib import Path, PurePosixPath

from avste.data.config import SPLITS
from avste.data.layouts.common import Job
from avste.data.manifest import Word, timed_word
from avste.data.tasks import Kept, Task
from avste.errors import InputError
from avste.io.text import read_columns, read_table, read_text

LIST_FOLDERS = (".", "433h_data", "30h_data")
WORD_COLUMNS = ("id", "start", "end", "word")


def tasks(job: Job) -> list[Task]:
    folders = (job.source / name for name in LIST_FOLDERS)
    folder = next((f for f in folders if any((f / f"{s}.tsv").exists() for s in SPLITS)), None)
    if folder is None:
        raise InputError(f"{job.source} holds no train.tsv, valid.tsv or test.tsv")
    words = _word_times(folder / "words.tsv")
    clips = []
    for split in (split for split in SPLITS if (folder / f"{split}.tsv").exists()):
        root, rows = _read_list(folder / f"{split}.tsv")
        texts = _read_transcripts(folder / f"{split}.wrd", len(rows))
        ids_differ = len({row[0] for row in rows}) == len(rows)
        for (id, video, audio, *_), text in zip(rows, texts, strict=True):
            video_path, audio_path = (_relocate(root / path, folder) for path in (video, audio))
            if not ids_differ:  # some published lists give every row the same id
                id = "/".join(video_path.with_suffix("").parts[-3:])
            clips.append((split, id, audio_path, video_path, text, words.get(id)))
    # Lists that number their rows use an id in several splits, for different clips.
    splits_with = Counter(id for _, id in {clip[:2] for clip in clips})
    names = [id if splits_with[id] == 1 else f"{split}/{id}" for split, id, *_ in clips]
    return [job.task(name, _clip, name, *clip) for name, clip in zip(names, clips, strict=True)]


def _clip(
    job: Job,
    name: str,
    split: str,
    id: str,
    audio: Path,
    video: Path,
    text: str | None,
    words: list[Word] | None,
) -> Iterator[Kept]:
    # A clip's folder is its talk in LRS3, and its speaker in GRID.
    yield job.adopt(
        split, id, audio, video, name, speaker=video.parent.name, text=text, words=words
    )


def _read_list(path: Path) -> tuple[PurePosixPath, list[list[str]]]:
    """The root that the first line gives, and rows of id, video, audio, frames and samples."""
    root, rows = PurePosixPath(), list[list[str]]()
    for number, row in read_table(path):
        row = [cell.replace("\\", "/") for cell in row]
        if len(row) == 1 and not rows:
            root = PurePosixPath(row[0])
        elif len(row) >= 3 and "." in row[1]:
            rows.append(row)
        elif rows or len(row) < 3:  # otherwise it is a line of column names
            raise InputError(f"{path}, line {number}: expected id, video and audio")
    if not rows:
        raise InputError(f"{path} lists no clips")
    return root, rows


def _read_transcripts(path: Path, count: int) -> list[str | None]:
    if not path.exists():
        return [None] * count
    lines = [line.strip() for line in read_text(path).removesuffix("\n").split("\n")]
    if len(lines) != count:  # a blank line is a clip without words only where the counts agree
        lines = list(filter(None, lines))
    if len(lines) != count:
        raise InputError(f"{path} has {len(lines)} lines for {count} clips")
    return list(lines)


def _relocate(listed: PurePosixPath, folder: Path) -> Path:
    """Find a file whose absolute path went stale, by the longest tail of it near the list."""
    for start in range(1 if listed.is_absolute() else 0, max(1, len(listed.parts) - 1)):
        for base in (folder, folder.parent):
            if os.path.isfile(path := base.joinpath(*listed.parts[start:])):
                return path.resolve()
        if os.path.isfile(path := folder / listed):
            return path.resolve()
    return folder / listed


def _word_times(path: Path) -> dict[str, list[Word]]:
    """An optional list with the columns id, start, end and word, and times in seconds."""
    words = defaultdict(list)
    for number, (id, start, end, word) in read_columns(path, WORD_COLUMNS) if path.exists() else []:
        try:
            words[id].append(timed_word(float(start), float(end), word))
        except ValueError:
            raise InputError(f"{path}, line {number}: expected id, start, end and word") from None
    return words
