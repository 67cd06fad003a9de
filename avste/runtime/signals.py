"""The signals with which a user or a scheduler asks a job to stop."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager

# Slurm sends one of these before a job's time is up, if it was asked to. submitit asks for USR2.
WARNINGS = [getattr(signal, name) for name in ("SIGUSR1", "SIGUSR2") if hasattr(signal, name)]


@contextmanager
def catching() -> Iterator[set[int]]:
    """Collect SIGTERM, Ctrl-C and the warnings, so that a job can stop where it chooses."""
    caught: set[int] = set()
    previous = {}
    if threading.current_thread() is threading.main_thread():
        for number in (signal.SIGTERM, signal.SIGINT, *WARNINGS):
            previous[number] = signal.signal(number, lambda number, _: caught.add(number))
    try:
        yield caught
    finally:
        for number, handler in previous.items():
            signal.signal(number, handler)


def pass_on_warnings(caught: set[int]) -> None:
    """Call the handlers that `catching` stood in for. submitit's requeues the job, and exits."""
    for number in caught.intersection(WARNINGS):
        if callable(signal.getsignal(number)):
            signal.raise_signal(number)
