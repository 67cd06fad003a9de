"""LRS3 as published: `{pretrain,trainval,test}/<talk>/<number>.{mp4,txt}`."""

import re
from collections.abc import Iterable, Iterator
from pathlib import Path, PurePosixPath

from avste.data.layouts.common import Job
from avste.data.layouts.files import transcript_text
from avste.data.layouts.turns import cut_at_pauses, with_margins
from avste.data.manifest import Word, timed_word
from avste.data.splits import divide
from avste.data.tasks import Kept, Task
from avste.errors import InputError, UnusableClip
from avste.io.text import read_text

PARTS = ("pretrain", "trainval", "test")
VALID_CLIPS, MAX_VALID_SHARE = 1200, 0.1  # about as many clips as AV-HuBERT holds out of trainval
HELD_OUT = "its talk is held out for validation"
LONG_S, PAUSE_S = 15.0, 0.4  # AV-HuBERT cuts clips this long at pauses this long
MAX_PIECE_S, MARGIN_S = 19.0, 0.4  # so that every piece is within training's 500 frames


def tasks(job: Job) -> list[Task]:
    videos, texts = job.files(".mp4"), job.by_name(".txt")
    videos = [path for path in videos if job.name(path).split("/")[0] in PARTS]
    have_videos = {job.name(path).split("/")[0] for path in videos}
    for part in sorted({id.split("/")[0] for id in texts} & {*PARTS} - have_videos):
        raise InputError(f"{job.source / part} holds transcripts but no .mp4 files")
    if not videos:
        raise InputError(f"{job.source} has no .mp4 files under {', '.join(PARTS)}")
    splits = assign_splits(job, map(job.name, videos))
    return [
        job.task(id, _clips, splits[id], video, texts.get(id, video.with_suffix(".txt")))
        for video in videos
        for id in [job.name(video)]
    ]


def assign_splits(job: Job, ids: Iterable[str]) -> dict[str, str | None]:
    """LRS3 has no validation split: it is `--valid-ids`, or else some talks of trainval.

    Pretrain has further clips of those talks, which get None and are left out.
    """
    splits: dict[str, str | None] = {
        id: "test" if id.startswith("test/") else "train" for id in ids
    }
    trainval = [id for id in splits if id.startswith("trainval/")]
    if job.valid_ids:
        lines = read_text(job.valid_ids).split()
        listed = {"trainval/" + line.removeprefix("trainval/") for line in lines}
        valid = [id for id in trainval if id in listed]
        if not valid:
            raise InputError(f"{job.valid_ids} lists none of the trainval clips")
        return splits | dict.fromkeys(valid, "valid")
    talks = {id: PurePosixPath(id).parent.name for id, split in splits.items() if split == "train"}
    pool = {id: talks[id] for id in trainval or talks}
    earlier = {id: placed for id, placed in job.earlier_splits().items() if id in talks}
    share = min(MAX_VALID_SHARE, VALID_CLIPS / max(1, len(pool)))
    drawn = divide(pool, earlier, {"valid": share})
    trained = {talks[id] for id, split in drawn.items() if split == "train"}
    trained |= {talks[id] for id, placed in earlier.items() if placed.split == "train"}
    held_out = {talks[id] for id in drawn} - trained
    return splits | {id: None for id, talk in talks.items() if talk in held_out} | drawn


def read_transcript(path: Path) -> tuple[str, list[Word]]:
    """The text and, in pretrain files, its timed words. Sections are found by their headers."""
    text, words, in_words = None, [], False
    for line in transcript_text(path).split("\n") if path.is_file() else []:
        cells = line.split()
        if found := re.match(r"\s*text:(.*)", line, re.IGNORECASE):
            text = " ".join(found[1].split()).lower()
        elif [cell.upper() for cell in cells[:2]] in (["WORD", "START"], ["FRAME", "X"]):
            in_words = cells[0].upper() == "WORD"
        elif in_words and cells:
            try:
                words.append(timed_word(float(cells[1]), float(cells[2]), cells[0].lower()))
            except (IndexError, ValueError):
                raise UnusableClip("unreadable transcript", path) from None
    if not text:
        raise UnusableClip("no transcript", path)
    return text, words


def _clips(
    job: Job, split: str | None, video: Path, transcript: Path
) -> Iterator[Kept | UnusableClip]:
    id, talk = job.name(video), video.parent.name
    if split is None:
        raise UnusableClip(HELD_OUT, id)
    text, words = read_transcript(transcript)
    if split == "test" or not words or words[-1][1] < LONG_S:
        yield job.crop(split, id, video, speaker=talk, text=text, words=words or None)
        return
    runs = cut_at_pauses(words, PAUSE_S, MAX_PIECE_S)
    for number, (run, span) in enumerate(zip(runs, with_margins(runs, MARGIN_S), strict=True)):
        yield job.crop_words(split, f"{id}_{number}", video, None, span, run, speaker=talk)
