"""Checkpoints: safetensors files that describe their own model. Loading one runs no code."""

import logging
import zipfile
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import torch

from avste.errors import InputError
from avste.io import hub
from avste.io.weights import ENHANCER, Weights, check_fit, read_tensors, write_tensors
from avste.model import fairseq
from avste.model.config import ModelConfig
from avste.model.network import Network

log = logging.getLogger(__name__)

HUB_PREFIX = "hf://"
RUN_CHECKPOINT = "best.safetensors"
AUTHORS_REPOSITORY = "bgdv99/av-ste"
AUTHORS_FILES = ("avste.pt", "avste_lrs3_interference.pt")


def save(network: Network, path: Path, notes: dict[str, Any] | None = None) -> None:
    description = {"model": asdict(network.config), "notes": notes or {}}
    write_tensors(path, ENHANCER, network.state_dict(), description)


def locate(name: str | Path) -> Path:
    """A file, a run's folder, `hf://owner/repository/file`, or one of the authors' hub files."""
    path, text = Path(name), str(name)
    if path.exists():
        path = path / RUN_CHECKPOINT if path.is_dir() else path
    elif text.startswith(HUB_PREFIX) and text.count("/") >= 4:
        owner, repository, filename = text.removeprefix(HUB_PREFIX).split("/", 2)
        return hub.download(f"{owner}/{repository}", filename)
    elif text == AUTHORS_REPOSITORY:
        return hub.download(AUTHORS_REPOSITORY, AUTHORS_FILES[0])
    elif text.removeprefix(f"{AUTHORS_REPOSITORY}/") in AUTHORS_FILES:
        return hub.download(AUTHORS_REPOSITORY, path.name)
    if not path.is_file():
        raise InputError(f"no checkpoint at {path}; a hub file is hf://owner/repository/file")
    return path


def read(name: str | Path) -> tuple[ModelConfig, Weights]:
    path = locate(name)
    with path.open("rb") as file:
        if file.read(4) == zipfile.stringFileHeader:  # type: ignore[attr-defined]
            return fairseq.read(path)
    with read_tensors(path, ENHANCER) as (description, weights):
        return ModelConfig.from_dict(description["model"]), weights


def load(name: str | Path) -> Network:
    """A trained model, in evaluation mode on the CPU."""
    config, weights = read(name)
    if not _is_trained(weights):
        raise InputError(f"{name} is AV-HuBERT's encoder alone; train from it with init={name}")
    if config.size.layers + config.size.video_blocks > len(weights):
        raise InputError(f"{name} does not fit its model: it has fewer tensors than layers")
    with torch.device("meta"):  # drawing 334M random numbers would take longer than reading them
        network = Network(config)
    expected = network.state_dict()
    check_fit(name, weights, expected)
    owned = {key: torch.empty_like(expected[key], device="cpu") for key in expected}
    network.load_state_dict({key: owned[key].copy_(weights[key]) for key in owned}, assign=True)
    return network.eval()


def initialise(network: Network, name: str | Path) -> None:
    """Start from any checkpoint. The encoder must fit; other parts start afresh if they differ."""
    config, weights = read(name)
    target = network.config
    if config.size != target.size:
        changed = [
            key for key, value in vars(config.size).items() if value != vars(target.size)[key]
        ]
        raise InputError(
            f"{name} has {config.size}, and the model has {target.size}: set "
            + " ".join(f"size.{key}={vars(config.size)[key]}" for key in changed)
        )
    if target.centred and not config.centred:
        raise InputError(f"{name} has causal convolutions, so model.centred must be false")
    if config.centred and not target.centred:
        weights = fairseq.make_causal(weights)

    fresh = set()
    if replace(config.fusion, temperature=target.fusion.temperature) != target.fusion:
        fresh |= {"fusion"}
    if not _is_trained(weights) or (config.name, config.without) != (target.name, target.without):
        fresh |= {"downsample", "fusion", "head", "listen", "familiarity"}
    elif weights["downsample.weight"].shape != network.downsample.weight.shape:
        fresh |= {"downsample"}
    expected = network.state_dict()
    weights, expected = (
        {key: value for key, value in tensors.items() if key.split(".")[0] not in fresh}
        for tensors in (weights, expected)
    )
    check_fit(name, weights, expected)
    network.load_state_dict(weights, strict=False)
    log.info(
        "Took %d tensors from %s; new: %s", len(weights), name, ", ".join(sorted(fresh)) or "none"
    )


def _is_trained(weights: Weights) -> bool:
    return "downsample.weight" in weights
