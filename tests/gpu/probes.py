"""What the GPU tests observe, on a real GPU and on the stand-in of on_standin.py."""

import gc
import sys
import warnings
from contextlib import contextmanager, nullcontext

import pytest
import torch
from helpers import TINY_TRAINING
from torch.utils._python_dispatch import TorchDispatchMode

STANDIN = sys.modules.get("cuda_standin")
GPU, CPU = torch.device("cuda", 0), torch.device("cpu")
needs_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no GPU")
needs_real_gpu = pytest.mark.skipif(bool(STANDIN), reason="the stand-in cannot do this")

# Short scenes, since the stand-in runs Mimi on the CPU.
QUICK = [*TINY_TRAINING, "trainer.batch_frames=60", "trainer.compile=false", "trainer.workers=0"]
SCENES = ["variety.scenes.seconds=[0.6]", "variety.scenes.count=2"]


@contextmanager
def counting_waits():
    """Yields a list that then holds an entry for each time that the host waited for the device."""
    waits = []
    if STANDIN:
        STANDIN.syncs.clear()
        yield waits
        waits += STANDIN.syncs.elements()
        return
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        torch.cuda.set_sync_debug_mode("warn")
        try:
            yield waits
        finally:
            torch.cuda.set_sync_debug_mode("default")
    waits += [f"{w.filename}:{w.lineno}" for w in caught if "called a synchron" in str(w.message)]


@contextmanager
def free_memory(size_bytes):
    """Lets torch take only so much more."""
    gc.collect()
    torch.cuda.empty_cache()
    total = torch.cuda.mem_get_info(GPU)[1]
    limit = torch.cuda.memory_reserved(GPU) + size_bytes
    torch.cuda.set_per_process_memory_fraction(min(1.0, limit / total))
    try:
        yield
    finally:
        torch.cuda.set_per_process_memory_fraction(1.0)


class PlannedShapes(TorchDispatchMode):
    """Collects the shapes of convolutions and attention, for each of which cuDNN makes a plan."""

    def __init__(self):
        super().__init__()
        self.seen = set()

    def __torch_dispatch__(self, op, types, args=(), kwargs=None):
        name = op.overloadpacket.__name__
        if (name == "convolution" or name.startswith("_scaled_dot")) and "backward" not in name:
            self.seen.add((name, tuple(args[0].shape), tuple(args[1].shape)))
        return op(*args, **kwargs or {})


class _ZerosFromMeta(TorchDispatchMode):
    def __torch_dispatch__(self, op, types, args=(), kwargs=None):
        try:
            return op(*args, **kwargs or {})
        except NotImplementedError:
            if op is not torch.ops.aten._to_copy.default:
                raise
            return torch.zeros(args[0].shape, dtype=args[0].dtype, device=CPU)


@contextmanager
def _on_meta():
    STANDIN.Rules.backing = torch.device("meta")
    try:
        with _ZerosFromMeta():
            yield
    finally:
        STANDIN.Rules.backing = CPU


def at_full_size():
    """Here the stand-in's tensors have sizes and no values, so that Large costs next to nothing."""
    return _on_meta() if STANDIN else nullcontext()


def same_share(first, second):
    return (first.cpu() == second.cpu()).float().mean().item()
