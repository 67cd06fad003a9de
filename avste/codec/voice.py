"""Mimi with a decoder that was fine-tuned on one voice. The token ids are the stock ones."""

from pathlib import Path
from typing import Any

import torch

from avste.codec.mimi import DECODING_PARTS, Mimi, load_mimi, read_mimi
from avste.io.weights import VOICE, Weights, check_fit, read_tensors, write_tensors


def decoder_weights(mimi: Mimi) -> Weights:
    return {name: p for name, p in mimi.named_parameters() if name.startswith(DECODING_PARTS)}


def save_voice(mimi: Mimi, path: Path, notes: dict[str, Any]) -> None:
    write_tensors(path, VOICE, decoder_weights(mimi), {"notes": notes})


def load_voice(path: Path | None, device: torch.device) -> Mimi:
    """Without a file, stock Mimi."""
    if path is None:
        return load_mimi(device)
    with read_tensors(path, VOICE) as (_, weights):
        mimi = read_mimi()
    check_fit(path, weights, decoder_weights(mimi))
    for name, parameter in decoder_weights(mimi).items():
        parameter.data = torch.empty_like(parameter).copy_(weights[name])
    return mimi.to(device).freeze()
