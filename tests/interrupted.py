"""`avste` with a timed signal: `interrupted.py KILL|TERM save|step N arguments...`."""

import itertools
import os
import signal
import sys

import torch

from avste.cli import main
from avste.training.step import Trainer

name, moment, count, *arguments = sys.argv[1:]
calls, save, step = itertools.count(1), torch.save, Trainer.step


def due():
    return next(calls) == int(count) and os.environ.get("RANK", "0") == "0"


def interrupted_save(state, file):
    if due():
        file.write(b"half a checkpoint")
        file.flush()
        os.kill(os.getpid(), signal.Signals[f"SIG{name}"])
    save(state, file)


def interrupted_step(*given):
    if due():
        os.killpg(0, signal.Signals[f"SIG{name}"])  # the data workers too, as a scheduler does
    return step(*given)


if moment == "save":
    torch.save = interrupted_save
else:
    Trainer.step = interrupted_step
main(arguments)
