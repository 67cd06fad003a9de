"""Files from the Hugging Face hub."""

from pathlib import Path

from avste.errors import InputError


def download(repository: str, filename: str, revision: str | None = None) -> Path:
    """The local copy of a hub file, fetched on first use."""
    from huggingface_hub import hf_hub_download  # slow to import, and local files never need it

    try:
        return Path(hf_hub_download(repository, filename, revision=revision))
    except (OSError, ValueError) as error:
        cause = str(error).strip().splitlines()[0]
        raise InputError(f"cannot get {filename} from {repository} on the hub: {cause}") from error
