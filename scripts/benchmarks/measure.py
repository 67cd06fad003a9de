"""Clocks and gauges that the benchmarks share."""

import multiprocessing
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from typing import Any, TypeVar

import psutil
import torch

from avste.runtime.hardware import peak_bytes

Result = TypeVar("Result")
CPU = torch.device("cpu")


def seconds(work: Callable[[], object], device: torch.device = CPU) -> float:
    start = time.perf_counter()
    work()
    if device.type == "cuda":
        torch.cuda.synchronize(device)
    return time.perf_counter() - start


def best_seconds(work: Callable[[], object], device: torch.device = CPU, tries: int = 4) -> float:
    return min(seconds(work, device) for _ in range(tries))


def alone(work: Callable[..., Result], *arguments: Any) -> Result:
    """In a new process, so that memory and process-wide settings are this variant's own."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(work, *arguments).result()


def peak_gib(device: torch.device) -> float:
    return peak_bytes(device) / 2**30


def resident_mib() -> float:
    return psutil.Process().memory_info().rss / 2**20


def matrix_gflops(device: torch.device, dtype: torch.dtype) -> float:
    side = 2048 if device.type == "cpu" else 8192
    matrix = torch.randn(side, side, device=device).to(dtype)
    return 2 * side**3 / best_seconds(lambda: matrix @ matrix, device) / 1e9


def read_gb_per_s(device: torch.device) -> float:
    values = torch.ones(2**28, device=device)
    return values.nbytes / best_seconds(values.sum, device) / 1e9


def machine(device: torch.device) -> str:
    if device.type == "cuda":
        return torch.cuda.get_device_name(device)
    return f"CPU, {torch.get_num_threads()} threads, {torch.backends.cpu.get_cpu_capability()}"
