"""`init=`: starting a run from the weights of another model."""

import logging
from collections.abc import Collection
from pathlib import Path

from avste.errors import InputError
from avste.model import checkpoint, fairseq
from avste.model.network import Network

log = logging.getLogger(__name__)


def initialise(network: Network, name: str | Path) -> list[str]:
    """Load each tensor whose name and shape fit, and return the names of those that stay new."""
    config, weights = checkpoint.read(name)
    target = network.config
    if config.size.width != target.size.width:  # next to nothing would fit
        sizes = vars(config.size).items()
        changes = [f"size.{key}={value}" for key, value in sizes if value != vars(target.size)[key]]
        raise InputError(
            f"{name} has {config.size}, and the model has {target.size}: set {' '.join(changes)}"
        )
    if target.centred and not config.centred:
        raise InputError(f"{name} has causal convolutions, so model.centred must be false")
    if config.centred and not target.centred:
        weights = fairseq.make_causal(weights)

    expected = network.state_dict()
    fitting = {k: v for k, v in weights.items() if k in expected and v.shape == expected[k].shape}
    network.load_state_dict(fitting, strict=False)
    new, left_over = ([key for key in keys if key not in fitting] for keys in (expected, weights))
    log.info(
        "Took %d tensors from %s. New: %s. Left over: %s.",
        *(len(fitting), name, _summarise(new, fitting), _summarise(left_over, fitting)),
    )
    return new


def _summarise(names: list[str], loaded: Collection[str]) -> str:
    """List tensors, or in their place the largest module of which nothing was loaded."""
    touched = {prefix for name in loaded for prefix in _prefixes(name)}
    shortest = (next((p for p in _prefixes(name) if p not in touched), name) for name in names)
    return ", ".join(dict.fromkeys(shortest)) or "none"


def _prefixes(name: str) -> list[str]:
    parts = name.split(".")
    return [".".join(parts[:length]) for length in range(1, len(parts) + 1)]
