"""Choices that depend on the machine."""

import ctypes
import platform

import torch

from avste.errors import InputError

DTYPES = {"fp32": torch.float32, "bf16": torch.bfloat16, "fp16": torch.float16}
M_TRIM_THRESHOLD, M_MMAP_MAX = -1, -4  # glibc's names for two settings of its allocator


def tune_process() -> None:
    """Process-wide settings for CPU speed. Commands call this; library code never does."""
    torch.set_flush_denormal(True)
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


def has_int8(device: torch.device) -> bool:
    """Whether this is a CPU with VNNI. Without it, 8-bit products saturate and give wrong sums."""
    return _cpu_has(device, "avx512_vnni")


def _cpu_has(device: torch.device, instructions: str) -> bool:
    return device.type == "cpu" and bool(torch.cpu.get_capabilities().get(instructions))
