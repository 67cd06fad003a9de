"""`avste prepare`."""

import importlib
import re
from argparse import Namespace

from avste.data.layouts.common import Job
from avste.data.prepare import prepare
from avste.errors import InputError


def run(arguments: Namespace) -> None:
    part = re.fullmatch(r"(\d+)/(\d+)", arguments.shard)
    if not part or not 1 <= int(part[1]) <= int(part[2]):
        raise InputError(
            f"--shard takes I/N with I from 1 to N, such as 2/8, not {arguments.shard}"
        )
    if not arguments.source.is_dir():
        raise InputError(f"{arguments.source} is not a folder")
    for path in (str(arguments.source.resolve()), str(arguments.output.resolve())):
        if (shown := path.encode(errors="replace").decode()) != path:
            raise InputError(f"the name of {shown} is not UTF-8, so no manifest can hold it")
    if not 0 <= arguments.min_mouth_share <= 1:
        raise InputError(f"--min-mouth-share is a fraction, unlike {arguments.min_mouth_share}")
    job = Job(
        source=arguments.source.resolve(),
        output=arguments.output.resolve(),
        smoothing=arguments.smoothing,
        landmark_model=arguments.landmark_model,
        valid_ids=arguments.valid_ids,
        splits=arguments.splits,
        min_mouth_share=arguments.min_mouth_share,
    )
    tasks = importlib.import_module(f"avste.data.layouts.{arguments.layout}").tasks(job)
    landmarks = job.landmark_model and job.landmark_model.name
    settings = {"layout": arguments.layout, "smoothing": job.smoothing, "landmarks": landmarks}
    shard, shards = int(part[1]) - 1, int(part[2])
    print(prepare(tasks, job.output, settings, arguments.workers, shard, shards, job.source))
