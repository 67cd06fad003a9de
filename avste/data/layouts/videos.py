"""A folder of your own videos, as `[split/][speaker/]name.mp4`.

Beside a video may lie its transcript as `.txt`, and audio that replaces its own sound track.
"""

from collections.abc import Iterator
from pathlib import Path

from avste.data.layouts.common import Job
from avste.data.layouts.files import plain_transcript
from avste.data.splits import named_by_folders
from avste.data.tasks import Kept, Task
from avste.media.audio import AUDIO_SUFFIXES
from avste.media.video import VIDEO_SUFFIXES


def tasks(job: Job) -> list[Task]:
    videos = [(job.name(path), path) for path in job.require(*VIDEO_SUFFIXES)]
    audio, texts = job.by_name(*AUDIO_SUFFIXES), job.by_name(".txt")
    speakers = {id: named_by_folders(id)[1] for id, _ in videos}
    splits = job.divide(speakers)
    return [
        job.task(id, _clip, splits[id], path, audio.get(id), speakers[id], texts.get(id))
        for id, path in videos
    ]


def _clip(
    job: Job, split: str, video: Path, audio: Path | None, speaker: str | None, text: Path | None
) -> Iterator[Kept]:
    yield job.crop(
        split, job.name(video), video, audio, speaker=speaker, text=plain_transcript(text)
    )
