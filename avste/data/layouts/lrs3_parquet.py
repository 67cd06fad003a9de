"""LRS3's test split in parquet files: `idx`, int16 `audio`, 96x96 `video` and `label`.

These copies name no talk, so any other clip may interfere, the same speaker's included.
"""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

from avste.data.layouts import parquet
from avste.data.layouts.common import Job
from avste.data.tasks import Kept, Task
from avste.errors import UnusableClip
from avste.media.video import Mouths
from avste.rates import MOUTH_PIXELS


def tasks(job: Job) -> list[Task]:
    shards = job.require(".parquet")
    repeated = parquet.repeated_ids(shards, "idx")
    return [job.task(None, _clips, *shard) for shard in zip(shards, repeated, strict=True)]


def _clips(job: Job, path: Path, repeated: list[int]) -> Iterator[Kept | UnusableClip]:
    seen = {f"test/{index}" for index in repeated}
    for row in parquet.rows(path, ["idx", "audio", "video", "label"]):
        id = f"test/{row['idx'][0].as_py()}"
        audio, frames = row["audio"].flatten().to_numpy(), row["video"].flatten()
        pixels = frames.flatten().flatten().to_numpy().astype(np.uint8)
        try:
            if id in seen:
                raise UnusableClip("listed twice", id)
            seen.add(id)
            if len(pixels) != len(frames) * MOUTH_PIXELS**2:
                raise UnusableClip("not a 96x96 mouth crop", id)
            if audio.dtype.kind != "i":
                raise UnusableClip("audio is not 16-bit samples", id)
            images = pixels.reshape(-1, MOUTH_PIXELS, MOUTH_PIXELS)
            mouths, text = Mouths(images, np.ones(len(images), bool)), row["label"][0].as_py()
            # The hub calls this split `train`, but it is LRS3's test split.
            yield job.store("test", id, (audio / 32768).astype(np.float32), mouths, text=text)
        except UnusableClip as error:
            yield error
