"""Checkpoints: safetensors files that describe their own model. Loading one runs no code."""

import zipfile
from dataclasses import asdict
from importlib import resources
from pathlib import Path
from typing import Any

import torch

from avste.errors import InputError
from avste.io import hub
from avste.io.weights import ENHANCER, Weights, check_fit, kind_of, read_tensors, write_tensors
from avste.model import fairseq
from avste.model.config import ModelConfig
from avste.model.migrations import model_from_v1, weights_from_v1
from avste.model.network import Network, model_parts

HUB_PREFIX = "hf://"
RUN_CHECKPOINT, SHARED_CHECKPOINT = "best.safetensors", "model.safetensors"
GENERAL = "general"  # the name of the shipped model
# Our commands write these. A path in one is never looked for on the hub, where anyone may own it.
OWN_FOLDERS = ("runs", "results", "checkpoints", "data", "demo")
AUTHORS_REPOSITORY = "bgdv99/av-ste"
AUTHORS_FILES = ("avste.pt", "avste_lrs3_interference.pt")
# Meta publishes another file of this name, under clean-pretrain/.
AV_HUBERT_URL = (
    "https://dl.fbaipublicfiles.com/avhubert/model/lrs3_vox/noise-pretrain/large_vox_iter5.pt"
)
AV_HUBERT_FILE = Path(AV_HUBERT_URL).name


def save(network: Network, path: Path, notes: dict[str, Any] | None = None) -> None:
    description = {"model": asdict(network.config), "notes": notes or {}}
    write_tensors(path, ENHANCER, network.state_dict(), description)


def general() -> Path:
    """The shipped model for any speaker."""
    return Path(str(resources.files("avste.checkpoints") / "general.safetensors"))


def locate(name: str | Path) -> Path:
    """A file, a run's or a shared folder, `general`, or a name on the hub.

    That is `owner/repository`, `hf://owner/repository[/file]`, or one of the authors' files.
    """
    path, text = Path(name), str(name)
    if path.is_dir():
        best, shared = path / RUN_CHECKPOINT, path / SHARED_CHECKPOINT
        path = shared if shared.is_file() and not best.exists() else best
    elif path.exists():
        pass
    elif text == GENERAL:
        return general()
    elif text.startswith(HUB_PREFIX) and text.rstrip("/").count("/") >= 3:
        owner, repository, *file = text.removeprefix(HUB_PREFIX).rstrip("/").split("/", 2)
        return hub.download(f"{owner}/{repository}", file[0] if file else SHARED_CHECKPOINT)
    elif text == AUTHORS_REPOSITORY:
        return hub.download(AUTHORS_REPOSITORY, AUTHORS_FILES[0])
    elif text.removeprefix(f"{AUTHORS_REPOSITORY}/") in AUTHORS_FILES:
        return hub.download(AUTHORS_REPOSITORY, path.name)
    elif isinstance(name, str) and _may_be_on_hub(name):
        try:
            return hub.download(name, SHARED_CHECKPOINT)
        except InputError as error:
            raise InputError(f"no checkpoint at {path}, and {error}") from error
    if not path.is_file() and path.name == AV_HUBERT_FILE:
        raise InputError(f"no checkpoint at {path}; the authors start from {AV_HUBERT_URL}")
    if not path.is_file():
        raise InputError(f"no checkpoint at {path}; one on the hub is hf://owner/repository[/file]")
    return path


def _may_be_on_hub(name: str) -> bool:
    """False for what is more likely a mistyped path."""
    path = Path(name)
    is_local = path.parent.name in OWN_FOLDERS or path.parent.exists()
    return hub.is_repository(name) and not is_local and path.suffix not in (".pt", ".safetensors")


def read(name: str | Path) -> tuple[ModelConfig, Weights]:
    """The config and the weights in any checkpoint. The parts that it names need not be known."""
    path = locate(name)
    if _is_fairseq(path):
        return fairseq.read(path)
    with read_tensors(path, ENHANCER) as (description, weights):
        model = description["model"]
        if description["version"] == 1:
            model, weights = model_from_v1(model), weights_from_v1(weights)
        return ModelConfig.from_dict(model), weights


def notes(path: Path) -> dict[str, Any]:
    """What any kind of checkpoint says of its training, such as its step."""
    if _is_fairseq(path):
        return {}
    with read_tensors(path, kind_of(path)) as (description, _):
        return dict(description.get("notes", {}))


def _is_fairseq(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(4) == zipfile.stringFileHeader  # type: ignore[attr-defined]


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
