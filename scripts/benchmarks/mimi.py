"""Our Mimi beside transformers', in fp32."""

import os
from argparse import Namespace
from typing import Any

import torch

from avste.codec.mimi import REPOSITORY, REVISION, load_mimi
from avste.io import hub
from avste.rates import CODEBOOKS, MIMI_SAMPLE_RATE
from avste.runtime.hardware import pick_device, tune_process
from benchmarks import measure


def reference(device: torch.device) -> Any:
    name = os.environ.get("AVSTE_MIMI") or REPOSITORY
    model = hub.load_model("MimiModel", name, revision=REVISION)
    return model.to(device).eval()


def run(arguments: Namespace) -> dict[str, Any]:
    device = pick_device(arguments.device)
    ours, theirs = (measure.alone(_time, device, is_ours) for is_ours in (True, False))
    ratios = {name: ours[name] / theirs[name] for name in ours}
    figures = {"times_real_time": ours, "transformers": theirs, "ratios": ratios}
    return {"machine": measure.machine(device)} | figures | {"speedup": min(ratios.values())}


@torch.no_grad()
def _time(device: torch.device, ours: bool) -> dict[str, float]:
    if ours:
        tune_process()
    model: Any = load_mimi(device) if ours else reference(device)

    def encode() -> Any:
        return (
            model.encode(audio)[0]
            if ours
            else model.encode(audio[None], num_quantizers=CODEBOOKS)[0]
        )

    speeds = {}
    for seconds in (4, 20):
        audio = 0.1 * torch.randn(1, seconds * MIMI_SAMPLE_RATE, device=device)
        codes = encode()
        speeds[f"encode_{seconds}s"] = seconds / measure.best_seconds(encode, device, tries=3)
        decoding = measure.best_seconds(lambda: model.decode(codes), device, tries=3)  # noqa: B023
        speeds[f"decode_{seconds}s"] = seconds / decoding
    return speeds
