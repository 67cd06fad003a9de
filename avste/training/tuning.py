"""Switches that change how fast a step runs.

Any module can take part. One with a `recompute` or a `pad_shapes` attribute has it set, and one
that lists methods without streaming state in `compile_regions` has them compiled.
"""

import logging
from collections.abc import Callable

import torch
from torch import nn

log = logging.getLogger(__name__)


def set_switches(network: nn.Module, **switches: bool) -> None:
    for module in network.modules():
        for name in (name for name in switches if hasattr(module, name)):
            setattr(module, name, switches[name])


def compile_regions(network: nn.Module, rehearse: Callable[[], None]) -> bool:
    """Whether compiling worked. `rehearse` sets it off with a forward and a backward pass."""
    regions = [(m, name) for m in network.modules() for name in getattr(m, "compile_regions", ())]
    log.info("Compiling, which can take a few minutes. trainer.compile=false skips it.")
    try:
        for module, name in regions:
            # At dynamic lengths, so that one graph for each region serves every batch.
            setattr(module, name, torch.compile(getattr(module, name), dynamic=True))
        rehearse()
    except Exception as error:  # a missing compiler, header or library can fail in any way
        for module, name in regions:
            vars(module).pop(name, None)
        cause = " ".join(str(error).strip().splitlines()[:2])[:300] or type(error).__name__
        log.warning("Going on without compiling, which is slower: %s", cause)
        return False
    return True
