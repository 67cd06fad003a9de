"""What the machine is, and whether it has room for a run."""

import os
import platform
import shutil
from importlib.metadata import version
from pathlib import Path
from typing import Any

import psutil
import torch
from torch import Tensor

from avste.training.batch import Batch
from avste.training.config import TrainerConfig
from avste.training.step import Trainer

GIB = 2**30
STATE_COPIES = 3  # of each weight: itself, and Adam's two moments
PEAK_PER_KEPT = 1.5  # of the activations: room for what a step holds only briefly


def describe(device: torch.device) -> dict[str, Any]:
    about: dict[str, Any] = {name: version(name) for name in ("avste", "torch", "transformers")}
    about |= {"python": platform.python_version(), "system": platform.platform()}
    about |= {"cores": os.cpu_count(), "ram_gib": psutil.virtual_memory().total / GIB}
    if device.type != "cuda":
        return about | {"device": f"CPU, {torch.get_num_threads()} threads"}
    return about | {
        "device": torch.cuda.get_device_name(device),
        "capability": list(torch.cuda.get_device_capability(device)),
        "gpu_gib": torch.cuda.mem_get_info(device)[1] / GIB,
        "cuda": torch.version.cuda,
        "cudnn": torch.backends.cudnn.version(),
    }


def weight_copies_on_disk(options: TrainerConfig) -> int:
    """In a run's folder at its fullest: each state with its checkpoints, and the last model.

    The states are the saved one, the one being written, and under `wsd` the one for an extension.
    """
    states = 2 + (options.schedule == "wsd" and options.extendable)
    return states * (STATE_COPIES + 1 + options.keep_last + options.keep_best) + 1


def nearest_folder(path: Path) -> Path:
    """`path`, or the first of its parents that exists."""
    return next(folder for folder in (path.absolute(), *path.absolute().parents) if folder.exists())


def free_disk_bytes(path: Path) -> int:
    """Nothing is free in a folder that cannot be written."""
    folder = nearest_folder(path)
    return shutil.disk_usage(folder).free if folder.is_dir() and os.access(folder, os.W_OK) else 0


def frames_that_fit_ram(trainer: Trainer, batch: Batch) -> int:
    """For a CPU, where running out of memory ends the process. It scales up what `batch` keeps."""
    weights = {p.untyped_storage().data_ptr() for p in trainer.module.parameters()}
    shapes = {shape for p in trainer.module.parameters() for shape in (p.shape, p.shape[::-1])}
    kept: dict[int, int] = {}

    def note(x: Tensor) -> Tensor:
        storage = x.untyped_storage()
        # Autocast's copies of the weights do not grow with the batch either.
        if storage.data_ptr() not in weights and x.shape not in shapes:
            kept[storage.data_ptr()] = storage.nbytes()
        return x.detach()

    with torch.autograd.graph.saved_tensors_hooks(note, lambda x: x):
        trainer.rehearse([batch])
    gradients = sum(p.nbytes for p in trainer.parameters)
    room = psutil.virtual_memory().available - trainer.bytes_to_come() - gradients
    return max(0, int(room * batch.present.numel() / (PEAK_PER_KEPT * max(1, sum(kept.values())))))
