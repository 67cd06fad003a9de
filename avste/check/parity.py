"""One clip's loss and gradient on the run's device, against the CPU's in fp32."""

import copy
from contextlib import AbstractContextManager
from typing import Any

import torch
from torch import Tensor, nn

from avste.codec.mimi import Mimi, load_mimi
from avste.runtime.precision import exact_fp32
from avste.training.batch import Batch
from avste.training.objective import EnhancerTrainer

CPU = torch.device("cpu")
# The most by which the loss may differ, and the least cosine of the gradients. Both are wide, since
# a code that lies near a tie can change; a faulty kernel is off by far more.
LIMITS = {"fp32": (0.02, 0.98), "training_precision": (0.1, 0.8)}
MIN_SAME_CODES = 0.9


def compare_with_cpu(trainer: EnhancerTrainer, batch: Batch) -> dict[str, Any]:
    """The figures, and under `agrees` whether all are within their limits."""
    module, mimi, logits = trainer.module, load_mimi(CPU), trainer.network.config.logits
    reference = module if trainer.device == CPU else copy.deepcopy(module).to(CPU)
    loss, gradient = _gradient(reference, mimi, logits, batch, exact_fp32(CPU))
    precisions = {"fp32": exact_fp32(trainer.device), "training_precision": trainer.autocast()}
    figures: dict[str, Any] = {}
    agrees = True
    for name, precision in precisions.items():
        own_loss, own_gradient = _gradient(module, trainer.mimi, logits, batch, precision)
        error, cosine = abs(own_loss / loss - 1), _cosine(own_gradient, gradient)
        figures[name] = {"loss_error": error, "gradient_cosine": cosine}
        agrees &= error <= LIMITS[name][0] and cosine >= LIMITS[name][1]
    audio = batch.audio[:1]  # any sound will do, at any rate
    same = trainer.mimi.encode(audio.to(trainer.device)).codes.cpu() == mimi.encode(audio).codes
    figures["same_mimi_codes"] = same.float().mean().item()
    return figures | {"agrees": agrees and figures["same_mimi_codes"] >= MIN_SAME_CODES}


def _gradient(
    module: nn.Module, mimi: Mimi, logits: str, batch: Batch, precision: AbstractContextManager[Any]
) -> tuple[float, list[Tensor]]:
    """In evaluation mode, since each device draws its own dropout."""
    module.eval()
    for layer in module.modules():
        if isinstance(layer, nn.RNNBase):  # cuDNN's have no backward pass in that mode
            layer.train()
    inputs, targets = batch.prepare(mimi, logits, unstored={})
    with precision:
        loss = module(inputs, targets).losses.sum() / batch.tokens
    parameters = [p for p in module.parameters() if p.requires_grad]
    gradient = torch.autograd.grad(loss, parameters, materialize_grads=True)
    return loss.item(), [part.cpu() for part in gradient]


def _cosine(first: list[Tensor], second: list[Tensor]) -> float:
    def product(a: list[Tensor], b: list[Tensor]) -> float:
        return sum((x * y).sum().item() for x, y in zip(a, b, strict=True))

    norms = (product(first, first) * product(second, second)) ** 0.5
    return product(first, second) / max(norms, 1e-30)
