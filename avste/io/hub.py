"""Files from the Hugging Face hub."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from avste.errors import InputError

NO_CODE: dict[str, Any] = {"use_safetensors": True, "trust_remote_code": False}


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
