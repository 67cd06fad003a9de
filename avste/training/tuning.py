"""Switches that change how fast a step runs, and not what it computes.

Any module can take part. One with a `recompute` attribute has it set, and one that lists methods
without streaming state in `compile_regions` has them compiled.
"""

import importlib.util
import shutil

import torch
from torch import nn

from avste.training.config import EnhancerTrainerConfig


def apply(network: nn.Module, config: EnhancerTrainerConfig, device: torch.device) -> None:
    compiles = _can_compile(device) if config.compile is None else config.compile
    for module in network.modules():
        if hasattr(module, "recompute"):
            module.recompute = config.recompute  # type: ignore[assignment]
        for name in getattr(module, "compile_regions", ()) if compiles else ():
            # At dynamic lengths, so that one graph for each region serves every batch.
            setattr(module, name, torch.compile(getattr(module, name), dynamic=True))


def _can_compile(device: torch.device) -> bool:
    return device.type == "cuda" and bool(
        importlib.util.find_spec("triton") and shutil.which("gcc")
    )
