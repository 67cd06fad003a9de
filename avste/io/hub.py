"""Files from the Hugging Face hub."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from avste.errors import InputError

# By default transformers fetches GPU kernels from the hub and runs them, and a model's config can
# name more of them as its implementations.
NO_CODE: dict[str, Any] = {
    "use_safetensors": True,
    "trust_remote_code": False,
    "use_kernels": False,
    "attn_implementation": None,
    "experts_implementation": None,
}


def download(repository: str, filename: str, revision: str | None = None) -> Path:
    """The local copy of a hub file, fetched on first use."""
    from huggingface_hub import hf_hub_download  # slow to import, and local files never need it
    from huggingface_hub.errors import LocalEntryNotFoundError

    try:
        return Path(hf_hub_download(repository, filename, revision=revision))
    except (OSError, ValueError) as error:
        offline = isinstance(error, LocalEntryNotFoundError)
        cause = "it cannot be reached" if offline else str(error).strip().splitlines()[0]
        raise InputError(f"cannot get {filename} from {repository} on the hub: {cause}") from error


def load_model(model_class: str, name: str, revision: str = "main", **options: Any) -> Any:
    """A model of transformers', by hub name or folder. None of the hub's code is fetched or run."""
    import transformers

    with loading(name):
        config = transformers.AutoConfig.from_pretrained(
            name, revision=revision, trust_remote_code=False
        )
        if any(getattr(c, "quantization_config", None) for c in (config, config.get_text_config())):
            raise ValueError("it is quantised, which takes kernels from the hub")
        kind = getattr(transformers, model_class)
        return kind.from_pretrained(name, revision=revision, **options, **NO_CODE)


@contextmanager
def loading(name: str) -> Iterator[None]:
    """Around transformers' `from_pretrained`: quiet, and with one line on failure."""
    import transformers

    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    try:
        yield
    except (OSError, ValueError) as error:
        raise InputError(f"cannot load {name}: {str(error).splitlines()[0]}") from error
