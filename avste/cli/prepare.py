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
    job = Job(
        source=arguments.source.resolve(),
        output=arguments.output.resolve(),
        smoothing=arguments.smoothing,
        landmark_model=arguments.landmark_model,
        valid_ids=arguments.valid_ids,
        splits=arguments.splits,
    )
    tasks = importlib.import_module(f"avste.data.layouts.{arguments.layout}").tasks(job)
    landmarks = job.landmark_model and job.landmark_model.name
    settings = {"layout": arguments.layout, "smoothing": job.smoothing, "landmarks": landmarks}
    print(prepare(tasks, job.output, settings, arguments.workers, int(part[1]) - 1, int(part[2])))
