"""Moshi's steps for eight dialogues in a batch, beside one at a time. Weights are random."""

import json
import tempfile
from argparse import Namespace
from pathlib import Path
from typing import Any

import torch
from safetensors.torch import save_file

from avste.dialogue.interface import converse
from avste.dialogue.moshi import Moshi, check_installed
from avste.rates import CODEBOOKS, VOCABULARY
from avste.runtime.hardware import pick_device, tune_process
from benchmarks import measure

DIALOGUES, STEPS = 8, 25


def write_random_moshi(folder: Path, width: int, layers: int) -> None:
    """The moshi package's own model, at a size that runs anywhere."""
    check_installed()
    from moshi.models import loaders

    heads = max(2, width // 128)
    config = loaders._lm_kwargs | {"dim": width, "num_heads": heads, "num_layers": layers}
    config |= {"text_card": 64, "context": 200, "depformer_num_layers": max(1, layers // 4)}
    config |= {
        "depformer_dim": width // 2,
        "depformer_num_heads": heads,
        "depformer_dim_feedforward": 2 * width,
    }
    torch.manual_seed(0)
    folder.mkdir(parents=True, exist_ok=True)
    save_file(loaders.get_moshi_lm(None, config).state_dict(), folder / "model.safetensors")
    (folder / "config.json").write_text(json.dumps(config))


def run(arguments: Namespace) -> dict[str, Any]:
    tune_process()
    device, figures = pick_device(arguments.device), dict[str, Any]()
    heard = list(torch.randint(VOCABULARY, (DIALOGUES, CODEBOOKS, STEPS)))
    for width, layers in ((32, 2), (1024, 8)):
        with tempfile.TemporaryDirectory() as folder:
            write_random_moshi(Path(folder), width, layers)
            moshi = Moshi(folder, device)
            alone, together = (_frames_per_s(moshi, heard[:count]) for count in (1, DIALOGUES))
        figures[f"width_{width}"] = {
            "alone_fps": alone,
            "batch_fps": together,
            "ratio": together / alone,
        }
    speedup = min(size["ratio"] for size in figures.values())
    return {"machine": measure.machine(device)} | figures | {"speedup": speedup}


def _frames_per_s(moshi: Moshi, heard: list[torch.Tensor]) -> float:
    seconds = measure.best_seconds(lambda: converse(moshi, heard, seed=0), moshi.device, tries=2)
    return len(heard) * STEPS / seconds
