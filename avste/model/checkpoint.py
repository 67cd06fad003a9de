"""Checkpoints: safetensors files that describe their own model. Loading one runs no code."""

import zipfile
from dataclasses import asdict
from importlib import resources
from pathlib import Path
from typing import Any

import torch

from avste.errors import InputError
from avste.io import hub
from avste.io.weights import ENHANCER, Weights, check_fit, read_tensors, write_tensors
from avste.model import fairseq
from avste.model.config import ModelConfig
from avste.model.migrations import model_from_v1, weights_from_v1
from avste.model.network import Network, model_parts

HUB_PREFIX = "hf://"
RUN_CHECKPOINT = "best.safetensors"
AUTHORS_REPOSITORY = "bgdv99/av-ste"
AUTHORS_FILES = ("avste.pt", "avste_lrs3_interference.pt")
# Meta publishes another file of this name, under clean-pretrain/.
AV_HUBERT_URL = (
    "https://dl.fbaipublicfiles.com/avhubert/model/lrs3_vox/noise-pretrain/large_vox_iter5.pt"
)


def save(network: Network, path: Path, notes: dict[str, Any] | None = None) -> None:
    description = {"model": asdict(network.config), "notes": notes or {}}
    write_tensors(path, ENHANCER, network.state_dict(), description)


def general() -> Path:
    """The shipped model for any speaker."""
    return Path(str(resources.files("avste.checkpoints") / "general.safetensors"))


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
    if not path.is_file() and path.name == Path(AV_HUBERT_URL).name:
        raise InputError(f"no checkpoint at {path}; the authors start from {AV_HUBERT_URL}")
    if not path.is_file():
        raise InputError(f"no checkpoint at {path}; a hub file is hf://owner/repository/file")
    return path


def read(name: str | Path) -> tuple[ModelConfig, Weights]:
    """The config and the weights in any checkpoint. The parts that it names need not be known."""
    path = locate(name)
    with path.open("rb") as file:
        if file.read(4) == zipfile.stringFileHeader:  # type: ignore[attr-defined]
            return fairseq.read(path)
    with read_tensors(path, ENHANCER) as (description, weights):
        model = description["model"]
        if description["version"] == 1:
            model, weights = model_from_v1(model), weights_from_v1(weights)
        return ModelConfig.from_dict(model), weights


def parts(name: str | Path | None) -> list[type]:
    """The registered classes that a checkpoint's model is made of; none without a checkpoint."""
    return model_parts(read(name)[0]) if name else []


def load(name: str | Path) -> Network:
    """A trained model, in evaluation mode on the CPU."""
    config, weights = read(name)
    if "downsample.weight" not in weights:
        raise InputError(f"{name} is AV-HuBERT's encoder alone; train from it with init={name}")
    if config.size.layers + config.size.video_blocks > len(weights):
        raise InputError(f"{name} does not fit its model: it has fewer tensors than layers")
    if all(part.__module__.startswith("avste.") for part in model_parts(config)):
        with torch.device("meta"):  # drawing 334M random numbers takes longer than reading them
            network = Network(config)
        expected = network.state_dict()
        check_fit(name, weights, expected)
        # Copies, in the memory layout of each layer, and no longer tied to the mapped file.
        owned = {k: torch.empty_like(expected[k], device="cpu").copy_(weights[k]) for k in expected}
        network.load_state_dict(owned, assign=True)
    else:  # a part from outside may compute tensors that it does not save, or tie its weights
        network = Network(config)
        check_fit(name, weights, network.state_dict())
        network.load_state_dict(weights)
    return network.eval()
