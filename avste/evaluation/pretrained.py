"""Speech recognisers from transformers."""

from typing import Any

import torch
import transformers

from avste.errors import InputError
from avste.hardware import DTYPES, fastest_precision


def load_pretrained(model_class: str, name: str, device: torch.device) -> tuple[Any, Any]:
    """The processor, and the model in the device's fastest precision, by hub name or folder."""
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    try:
        processor = transformers.AutoProcessor.from_pretrained(name, trust_remote_code=False)
        model = getattr(transformers, model_class).from_pretrained(
            name,
            dtype=DTYPES[fastest_precision(device)],
            use_safetensors=True,
            trust_remote_code=False,
        )
    except (OSError, ValueError) as error:
        raise InputError(f"cannot load {name}: {str(error).splitlines()[0]}") from error
    return processor, model.to(device).eval()
