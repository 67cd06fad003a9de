"""AV-STE: restore noisy Mimi speech tokens by reading lips."""

from pathlib import Path
from typing import TYPE_CHECKING

from avste.errors import InputError

if TYPE_CHECKING:
    import torch

    from avste.enhancer import Enhancer

__all__ = ["InputError", "load"]


def load(checkpoint: str | Path, device: "str | torch.device" = "cpu") -> "Enhancer":
    """An enhancer from our checkpoint, a run's folder, the authors' `.pt` or a hub file."""
    # Imported here, so that `avste --help` need not wait for torch.
    from avste.enhancer import Enhancer
    from avste.hardware import pick_device
    from avste.model.checkpoint import load as load_network

    return Enhancer(load_network(checkpoint).to(pick_device(device)))
