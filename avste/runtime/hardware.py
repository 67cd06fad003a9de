"""Choices that depend on the machine."""

import ctypes
import platform
import sys

import torch

from avste.errors import InputError

DTYPES = {"fp32": torch.float32, "bf16": torch.bfloat16, "fp16": torch.float16}
M_TRIM_THRESHOLD, M_MMAP_MAX = -1, -4  # glibc's names for two settings of its allocator


def tune_process() -> None:
    """Process-wide settings for speed. Commands call this; library code never does."""
    torch.set_flush_denormal(True)
    # On recent GPUs torch prefers cuDNN's attention, which makes a new plan for every length.
    torch.backends.cuda.enable_cudnn_sdp(False)
    if platform.libc_ver()[0] == "glibc":
        # By default each large tensor is handed back to the kernel and page-faulted in again.
        libc = ctypes.CDLL(None)
        libc.mallopt(M_MMAP_MAX, 0)
        libc.mallopt(M_TRIM_THRESHOLD, 2**31 - 1)


def pick_device(name: str | torch.device) -> torch.device:
    """`auto` is a GPU where there is one."""
    if name == "auto":
        name = "cuda" if torch.cuda.is_available() else "cpu"
    try:
        return torch.empty(0, device=name).device
    except (RuntimeError, AssertionError, ImportError) as error:
        raise InputError(f"cannot use device {name}: {str(error).splitlines()[0]}") from None


def fastest_precision(device: torch.device) -> str:
    """bf16 where the hardware has it; else fp16 on a GPU and fp32 on a CPU."""
    if device.type == "cuda":
        return "bf16" if torch.cuda.is_bf16_supported(including_emulation=False) else "fp16"
    return "bf16" if _cpu_has(device, "avx512_bf16") else "fp32"


def free_gpu_bytes(device: torch.device) -> int:
    """What this process can still take, with what torch holds and does not use."""
    unused = torch.cuda.memory_reserved(device) - torch.cuda.memory_allocated(device)
    return torch.cuda.mem_get_info(device)[0] + unused


def peak_bytes(device: torch.device) -> int:
    """Of a GPU's tensors, or of all that this process has held in the host's memory."""
    if device.type == "cuda":
        return torch.cuda.max_memory_allocated(device)
    import resource  # Windows lacks it

    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return peak if sys.platform == "darwin" else 1024 * peak


def has_int8(device: torch.device) -> bool:
    """Whether this is a CPU with VNNI. Without it, 8-bit products saturate and give wrong sums."""
    return _cpu_has(device, "avx512_vnni")


def _cpu_has(device: torch.device, instructions: str) -> bool:
    return device.type == "cpu" and bool(torch.cpu.get_capabilities().get(instructions))
