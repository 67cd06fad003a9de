"""A folder of your own videos, as `[split/][speaker/]name.mp4`.

Beside a video may lie its transcript as `.txt`, and audio that replaces its own sound track.
"""

from collections.abc import Iterator
from pathlib import Path

from avste.data.layouts.audio import place, text_beside
from avste.data.layouts.common import Job, divide
from avste.data.prepare import Kept, Task
from avste.media.audio import AUDIO_SUFFIXES
from avste.media.video import VIDEO_SUFFIXES


def tasks(job: Job) -> list[Task]:
    videos = job.require(*VIDEO_SUFFIXES)
    audio = {path.with_suffix(""): path for path in job.files(*AUDIO_SUFFIXES)}
    drawn = divide([job.name(path) for path in videos if place(job.name(path))[0] == "all"])
    found = []
    for path in videos:
        split, speaker = place(id := job.name(path))
        beside = audio.get(path.with_suffix(""))
        found.append(
            job.task(_clip, drawn.get(id, split), path, beside, speaker, text_beside(path))
        )
    return found


def _clip(
    job: Job, split: str, video: Path, audio: Path | None, speaker: str | None, text: str | None
) -> Iterator[Kept]:
    yield Kept(split, job.crop(job.name(video), video, audio, speaker=speaker, text=text))
