"""Moshi, frozen, through the `moshi` package."""

import importlib.util
import logging
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from avste.dialogue.interface import Reply, Step, check_frame
from avste.errors import InputError
from avste.io.text import read_json
from avste.rates import CODEBOOKS
from avste.runtime.hardware import free_gpu_bytes, pick_device

log = logging.getLogger(__name__)

DEFAULT = "kyutai/moshiko-pytorch-bf16"
# Its own pins are older than this project's, and it runs without them.
INSTALL = "pip install --no-deps moshi==0.2.13 einops sentencepiece"
PADDING_IDS = (0, 3)
RESERVED_BYTES = 2 * 2**30  # of a GPU: for a step's own work, and for Mimi and an enhancer's


class Moshi:
    """By hub name, or a folder with `model.safetensors` and, unless it is 7B, `config.json`."""

    def __init__(self, name: str | Path = DEFAULT, device: str | torch.device = "auto") -> None:
        check_installed()
        self.device = pick_device(device)
        from moshi.models import loaders

        try:
            if Path(name).is_dir():
                weights, config, self.sampling = _from_folder(Path(name))
            else:
                info = loaders.CheckpointInfo.from_hf_repo(str(name))
                weights, config, self.sampling = (
                    info.moshi_weights,
                    info.lm_config,
                    info.lm_gen_config,
                )
            self.model = loaders.get_moshi_lm(weights, config, self.device, torch.bfloat16)
        except (OSError, ValueError) as error:
            raise InputError(
                f"cannot load Moshi from {name}: {str(error).splitlines()[0]}"
            ) from error
        self.model.requires_grad_(False)

    @property
    def dialogue_bytes(self) -> int:
        """The keys and values of a whole context, which each dialogue takes from its first step."""
        model: Any = self.model
        values = 2 * len(model.transformer.layers) * model.context * model.dim
        return values * next(model.parameters()).element_size()

    def fitting_batch(self, batch_size: int) -> int:
        """`batch_size`, or as many dialogues as the GPU's free memory holds."""
        if self.device.type != "cuda":
            return batch_size
        room = max(1, (free_gpu_bytes(self.device) - RESERVED_BYTES) // self.dialogue_bytes)
        if room < batch_size:
            log.info("To fit the GPU, Moshi takes %d dialogues at a time.", room)
        return min(batch_size, room)

    @contextmanager
    def converse(self, batch_size: int = 1, seed: int = 0) -> Iterator[Step]:
        from moshi.models.lm import LMGen

        generator = LMGen(self.model, **self.sampling)
        padding = torch.tensor(PADDING_IDS, device=self.device)

        @torch.no_grad()
        def step(codes: Tensor) -> Reply:
            check_frame(codes, batch_size)
            # Moshi discards its first frame and answers nothing, so that one is given twice.
            with torch.autocast(self.device.type, enabled=False):  # a caller's
                while (tokens := generator.step(codes.to(self.device)[..., None])) is None:
                    pass
            text = tokens[:, 0, 0]
            return Reply(tokens[:, 1 : 1 + CODEBOOKS, 0], text, torch.isin(text, padding))

        # Its sampler draws from the global generator, which the caller gets back as it was.
        devices = [self.device] if self.device.type == "cuda" else []
        with torch.random.fork_rng(devices), generator.streaming(batch_size):
            torch.manual_seed(seed)
            yield step


def check_installed() -> None:
    if not importlib.util.find_spec("moshi"):
        raise InputError(f"dialogue needs the moshi package: {INSTALL}")
    if not torch.cuda.is_available():  # it reads this on import, and compiling gains a CPU nothing
        os.environ.setdefault("NO_TORCH_COMPILE", "1")


def _from_folder(folder: Path) -> tuple[Path, dict[str, Any] | None, dict[str, Any]]:
    """The weights, the model's shape and its sampling settings."""
    path = folder / "config.json"
    config = read_json(path) if path.exists() else {}
    if config.get("lora") or config.get("model_type", "moshi") != "moshi":
        raise InputError("only plain Moshi is supported; fuse a LoRA into its weights first")
    weights, sampling = (
        folder / config.get("moshi_name", "model.safetensors"),
        config.get("lm_gen_config", {}),
    )
    described = ("model_type", "model_id", "lm_gen_config", "tts_config", "stt_config")
    shape = {k: v for k, v in config.items() if k not in described and not k.endswith("_name")}
    return weights, shape or None, sampling
