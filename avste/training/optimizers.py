"""The optimisers of a run."""

from collections.abc import Callable
from typing import Any

import torch
from torch import nn

from avste.training.config import TrainerConfig


def build_optimizers(
    parameters: dict[str, nn.Parameter], config: TrainerConfig, rate_factor: Callable[[str], float]
) -> dict[str, torch.optim.Optimizer]:
    """By their names in a saved state. Each group has a `factor` on the learning rate."""

    def groups(names: list[str]) -> list[dict[str, Any]]:
        return [
            {"params": [parameters[n] for n in names if rate_factor(n) == factor], "factor": factor}
            for factor in dict.fromkeys(map(rate_factor, names))
        ]

    least, most = config.muon_sides
    matrices = [
        name
        for name, weight in parameters.items()
        if config.optimizer == "muon" and weight.ndim == 2
        if least <= min(weight.shape) and max(weight.shape) <= most
    ]
    optimizers: dict[str, torch.optim.Optimizer] = {
        "optimizer": torch.optim.AdamW(
            groups([name for name in parameters if name not in matrices]),
            betas=(config.beta1, config.beta2),
            eps=config.epsilon,
            weight_decay=config.weight_decay,
            fused=True,
        )
    }
    if matrices:
        optimizers["muon"] = torch.optim.Muon(
            groups(matrices),
            weight_decay=config.weight_decay,
            momentum=config.muon_momentum,
            adjust_lr_fn="match_rms_adamw",  # so that one learning rate serves both
        )
    return optimizers
