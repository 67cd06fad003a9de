"""Seamless Interaction: `<label>/<split>/<batch>/<archive>/<id>.{mp4,wav,json}`, cut into turns.

A file holds one participant, and a turn needs nothing of the partner's.
"""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from avste.data.layouts.common import Job
from avste.data.layouts.turns import cut_at_pauses, with_margins
from avste.data.manifest import Word
from avste.data.splits import FOLDER_NAMES
from avste.data.tasks import Kept, Task
from avste.errors import InputError, UnusableClip
from avste.io.text import read_json

MIN_S, MAX_S = 3.0, 10.0
PAUSE_S, MARGIN_S = 1.0, 0.2
MAX_WORD_S = 1.0  # the times of a longer one were often stretched over the silence beside it


def tasks(job: Job) -> list[Task]:
    videos = job.files(".mp4")
    if not videos:
        hint = "; unpack its .tar files first" if job.files(".tar") else ""
        raise InputError(f"{job.source} holds no .mp4 files{hint}")
    audio, notes = job.by_name(".wav"), job.by_name(".json")
    return [
        job.task(
            video.stem,
            _turns,
            video,
            audio.get(job.name(video), video.with_suffix(".wav")),
            notes.get(job.name(video), video.with_suffix(".json")),
            MAX_WORD_S,
        )
        for video in videos
    ]


def _turns(
    job: Job, video: Path, audio: Path, notes: Path, max_word_s: float
) -> Iterator[Kept | UnusableClip]:
    folders = (job.source.name, *video.relative_to(job.source).parts)
    split = next((FOLDER_NAMES[name] for name in reversed(folders) if name in FOLDER_NAMES), "test")
    runs = cut_at_pauses(_speech(notes, max_word_s), PAUSE_S, MAX_S - 2 * MARGIN_S - 0.04)
    if not runs:
        raise UnusableClip("no speech", notes)
    participant = video.stem.split("_")[-1]
    for number, (run, span) in enumerate(zip(runs, with_margins(runs, MARGIN_S), strict=True)):
        id = f"{video.stem}/{number}"
        if MIN_S + 0.02 <= span[1] - span[0] <= MAX_S - 0.02:  # the start moves to a frame
            yield job.crop_words(split, id, video, audio, span, run, participant)
        else:
            yield UnusableClip("turn outside 3 to 10 s", id)


def _speech(path: Path, max_word_s: float) -> list[Word]:
    """Timed words where there is a transcript, and else the stretches of voice activity."""
    try:
        notes = read_json(path)
        spans = [
            span for segment in notes.get("metadata:transcript") or [] for span in _words(segment)
        ]
        activity = notes.get("metadata:vad") or []
        voiced = sorted((float(span["start"]), float(span["end"])) for span in activity)
        if not spans:
            return [(start_s, end_s, "") for start_s, end_s in voiced]
        words = [(float(start), float(end), text) for start, end, text in spans]
        kept = (_trim(w, voiced) if voiced and w[1] - w[0] > max_word_s else w for w in words)
        return sorted(filter(None, kept))
    except FileNotFoundError:
        raise UnusableClip("missing file", path) from None
    except (OSError, ValueError, KeyError, TypeError, AttributeError):
        raise UnusableClip("unreadable transcript", path) from None


def _trim(word: Word, voiced: list[tuple[float, float]]) -> Word | None:
    """The word within the voice activity, or None if there is none during it."""
    start_s, end_s, text = word
    inside = [(max(a, start_s), min(b, end_s)) for a, b in voiced if a < end_s and start_s < b]
    if not inside:
        return None
    if " " in text:  # a whole segment, with its pauses
        return inside[0][0], inside[-1][1], text
    return *max(inside, key=lambda span: span[1] - span[0]), text


def _words(segment: dict[str, Any]) -> list[Word]:
    """A segment with an untimed word stays whole, so that its text loses nothing."""

    def timed(item: dict[str, Any]) -> bool:
        return item.get("start") is not None and item.get("end") is not None

    words = segment.get("words") or []
    if words and all(map(timed, words)):
        return [(word["start"], word["end"], word["word"].strip()) for word in words]
    text = segment.get("transcript") or segment.get("text") or ""
    return [(segment["start"], segment["end"], text.strip())] if timed(segment) else []
