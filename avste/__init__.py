"""AV-STE: restore noisy Mimi speech tokens by reading lips."""

from pathlib import Path
from typing import TYPE_CHECKING

from avste.errors import InputError

if TYPE_CHECKING:
    import torch

    from avste.live.enhancer import Enhancer

__all__ = ["InputError", "load"]


def load(
    checkpoint: str | Path | None = None,
    device: "str | torch.device" = "cpu",
    *,
    lookahead_ms: float | None = None,
    restore_acoustic: bool = True,
    precision: str = "fp32",
    compiled: bool = False,
) -> "Enhancer":
    """An enhancer from our checkpoint, a run, a shared folder, a hub name or the authors' `.pt`.

    Without a checkpoint it is the general model, which is part of the package.
    `lookahead_ms` picks the longest look-ahead within it that the model was trained for.
    `restore_acoustic=False` changes only the semantic token, as the paper does.
    `precision` of "bf16" or "int8" is faster at Large, and changes a few tokens, but not Mimi's.
    `compiled=True` makes live steps faster. It takes a minute or two, once for each model.
    """
    # Imported here, so that `avste --help` need not wait for torch.
    from avste.live.enhancer import Enhancer
    from avste.model import checkpoint as checkpoints
    from avste.runtime.hardware import pick_device

    network = checkpoints.load(checkpoints.general() if checkpoint is None else checkpoint)
    if lookahead_ms is not None:
        network.limit_lookahead(lookahead_ms)
    network = network.to(pick_device(device)).for_inference(precision)
    return Enhancer(network, restore_acoustic, compiled)
