"""Fitting the micro-batch to a GPU's memory, by trying the run's largest batches."""

import gc
import logging
from collections.abc import Iterator

import torch
from accelerate.utils import gather_object

from avste.errors import InputError
from avste.training.data import TrainingData
from avste.training.step import Trainer

log = logging.getLogger(__name__)

PARTS = (2, 3, 4, 6, 8, 12, 16, 32)  # into which a batch may be divided
# Kept free in a trial, for later batches' padding and for fragmentation: 2 GiB at 4,000 frames.
MARGIN_BYTES_PER_FRAME = 2**19


def fit_micro_batch(trainer: Trainer, data: TrainingData) -> None:
    """Give `data` the largest micro-batch, up to its present one, that fits every process's GPU."""
    wanted = data.micro_batch_frames
    fitting = next((frames for frames in micro_batches(data) if _fits(trainer, data, frames)), 0)
    frames = min(gather_object([fitting]))
    if not frames:
        advice = "lower trainer.max_clip_frames or take a smaller model"
        if not trainer.config.recompute:
            advice = f"set trainer.recompute=true, or {advice}"
        raise InputError(f"the GPU has too little free memory for even one clip; {advice}")
    data.micro_batch_frames = frames
    if frames < wanted:
        log.info("To fit the GPU, gradients accumulate over micro-batches of %d frames.", frames)


def micro_batches(data: TrainingData) -> Iterator[int]:
    """Sizes in frames, from the present one down to that of the longest clip."""
    most, longest = data.micro_batch_frames, max(clip.frames for clip in data.train.clips)
    share = min(most, data.share_frames)
    smaller = {max(longest, -(-share // parts)) for parts in PARTS} | {longest}
    yield most
    yield from sorted((frames for frames in smaller if frames < share), reverse=True)


def _fits(trainer: Trainer, data: TrainingData, frames: int) -> bool:
    data.micro_batch_frames = frames
    margin = MARGIN_BYTES_PER_FRAME * min(frames, data.share_frames)
    try:
        _rehearse(trainer, data, trainer.bytes_to_come() + margin)
    except torch.OutOfMemoryError:
        fits = False
    else:
        fits = True
    if not fits:
        gc.collect()  # the error's traceback held the activations
    torch.cuda.empty_cache()
    return fits


def _rehearse(trainer: Trainer, data: TrainingData, reserved_bytes: int) -> None:
    reserved = torch.empty(reserved_bytes, dtype=torch.uint8, device=trainer.device)
    for batches in data.largest_steps():
        trainer.rehearse(batches)
    del reserved
