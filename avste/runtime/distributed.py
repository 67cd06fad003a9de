"""The processes of a job. Under `torchrun` or `accelerate launch` there are several."""

import torch
from accelerate import Accelerator, DistributedDataParallelKwargs

from avste.options.checks import one_of
from avste.runtime.hardware import pick_device


def start(device: str) -> Accelerator:
    """Join the job's processes, on the kind of device that `device` names."""
    one_of("device", device, ["auto", "cpu", "cuda"])
    # Layer-drop and missing video leave parameters unused. Batch-norm statistics are only needed
    # in validation, which shares them itself.
    ddp = DistributedDataParallelKwargs(find_unused_parameters=True, broadcast_buffers=False)
    on_cpu = pick_device(device) == torch.device("cpu")
    # Precision is ours to set: accelerate's is fixed for the life of a process, sweeps included.
    return Accelerator(cpu=on_cpu, mixed_precision="no", kwargs_handlers=[ddp])
