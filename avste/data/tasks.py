"""The units of work of `prepare`, and running them in parallel."""

import multiprocessing
import os
import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from dataclasses import dataclass
from typing import NamedTuple

from avste.data.manifest import Clip
from avste.errors import InputError, UnusableClip


class Kept(NamedTuple):
    manifest: str  # its name without the suffix, such as `train`
    clip: Clip
    mouths: tuple[int, int] = (0, 0)  # the frames with a mouth, and all frames


Outcome = Kept | UnusableClip


@dataclass(frozen=True)
class Task:
    """One unit of work. `run` must pickle; it yields each clip, or the reason why not."""

    key: str  # unique, and different whenever the work would be
    run: Callable[[], Iterable[Outcome]]
    id: str | None = None  # of its clip, or of the recording that it cuts into clips


def run_all(tasks: list[Task], workers: int) -> Iterator[list[Outcome]]:
    if workers <= 1 or len(tasks) <= 1:
        yield from map(_run, tasks)
        return
    pool = ProcessPoolExecutor(workers, initializer=_end_with_parent)
    try:
        yield from pool.map(_run, tasks, chunksize=min(16, 1 + len(tasks) // (64 * workers)))
    except BrokenProcessPool:
        raise OSError("a worker was killed, perhaps for memory; the same command resumes") from None
    finally:
        pool.shutdown(cancel_futures=True)


def _run(task: Task) -> list[Outcome]:
    outcomes: list[Outcome] = []
    try:
        outcomes.extend(task.run())
    except UnusableClip as error:
        outcomes.append(error)
    except (InputError, OSError):
        raise  # a wrong option or a full disk, which every other task would meet too
    except Exception as error:
        outcomes.append(UnusableClip(f"failed with {type(error).__name__}", f"{task.id}: {error}"))
    return outcomes


def _end_with_parent() -> None:
    """A parent that is killed cannot stop its workers, so each watches for that itself."""

    def watch() -> None:
        if parent := multiprocessing.parent_process():
            parent.join()
            os._exit(1)

    threading.Thread(target=watch, daemon=True).start()
