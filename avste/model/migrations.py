"""Enhancer checkpoints of format version 1, brought up to today's.

Runs and results of that version hold the same model config, and a run's state the same weights.
"""

import re
from typing import Any

from avste.io.weights import Weights

TENSOR_NAMES: list[tuple[str, Any]] = [
    (r"encoder\.video\.trunk\.0\.(bn|relu)\.", r"encoder.video.stem_\1."),
    (r"encoder\.video\.trunk\.(\d+)\.", lambda found: f"encoder.video.blocks.{int(found[1]) - 1}."),
    (r"head\.(weight|bias)$", r"head.linear.\1"),
    (r"(head\.)?listen\.", r"\1mimi_projection."),
    (r"familiarity\.", "head.face_check."),
]
ATTENTION_FUSIONS = ("hard", "soft", "gated", "reversed")
REMOVED = ("name", "deaf_share", "mimi_dropout")


def model_from_v1(model: dict[str, Any]) -> dict[str, Any]:
    """Version 1 had two models, told apart by name, and kept options of training among theirs."""
    restoring, fusion = model["name"] == "avste", model["fusion"]
    options = {} if fusion["name"] == "none" else fusion["options"]
    if fusion["name"] in ATTENTION_FUSIONS:
        options = {name: fusion[name] for name in ("heads", "embed_width", "temperature")}
    return {name: value for name, value in model.items() if name not in REMOVED} | {
        "video": {"name": "resnet", "options": {}},
        "mask": None,
        "fusion": {"name": fusion["name"], "options": options},
        "head": {"name": "restoring" if restoring else "token", "options": {}},
        "without": [name for name in model["without"] if name in ("keep_gate", "face_check")],
        "mimi_input": restoring and "mimi_input" not in model["without"],
        "readout_delay_frames": 0 if restoring else 1,
    }


def weights_from_v1(weights: Weights) -> Weights:
    return {_tensor_name(name): tensor for name, tensor in weights.items()}


def _tensor_name(name: str) -> str:
    for old, new in TENSOR_NAMES:
        if re.match(old, name):
            return re.sub(old, new, name, count=1)
    return name
