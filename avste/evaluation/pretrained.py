"""Speech recognisers from transformers."""

from typing import Any

import torch
import transformers

from avste.io import hub
from avste.runtime.hardware import DTYPES, fastest_precision


def load_pretrained(model_class: str, name: str, device: torch.device) -> tuple[Any, Any]:
    """The processor, and the model in the device's fastest precision, by hub name or folder."""
    with hub.loading(name):
        processor = transformers.AutoProcessor.from_pretrained(name, trust_remote_code=False)
    model = hub.load_model(model_class, name, dtype=DTYPES[fastest_precision(device)])
    return processor, model.to(device).eval()
