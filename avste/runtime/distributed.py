"""The processes of a job. Under `torchrun` or `accelerate launch` there are several."""

from datetime import timedelta

from accelerate import Accelerator, DistributedDataParallelKwargs, InitProcessGroupKwargs
from accelerate.state import AcceleratorState

from avste.options.checks import one_of
from avste.runtime.hardware import pick_device

# How long a process waits for the others. NCCL's own limit is 10 minutes. In an evaluation each
# works through its whole share alone, so they can finish many hours apart.
STEP_TIMEOUT, EVALUATION_TIMEOUT = timedelta(hours=1), timedelta(days=14)


def start(device: str, timeout: timedelta = EVALUATION_TIMEOUT) -> Accelerator:
    """Join the job's processes, on the kind of device that `device` names."""
    one_of("device", device, ["auto", "cpu", "cuda"])
    kind = pick_device(device).type
    # accelerate keeps the device of a process's first job, also for the later ones of a sweep.
    if AcceleratorState._shared_state and AcceleratorState().device.type != kind:
        AcceleratorState._reset_state(reset_partial_state=True)
    # Layer-drop and missing video leave parameters unused. Batch-norm statistics are only needed
    # in validation, which shares them itself.
    ddp = DistributedDataParallelKwargs(find_unused_parameters=True, broadcast_buffers=False)
    handlers = [ddp, InitProcessGroupKwargs(timeout=timeout)]
    # Precision is ours to set: accelerate's is fixed for the life of a process too.
    return Accelerator(cpu=kind == "cpu", mixed_precision="no", kwargs_handlers=handlers)
