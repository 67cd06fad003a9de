"""How a checkpoint was trained, told without this machine's paths and names."""

import getpass
import re
import socket
from contextlib import suppress
from pathlib import Path, PurePosixPath
from typing import Any

from avste.data.config import SECTIONS
from avste.errors import InputError
from avste.model import checkpoint
from avste.training import files
from avste.training.config import OPERATIONAL
from avste.training.recordings import HELD_OUT
from avste.training.run import read_record

PUBLIC_CHECKPOINTS = (
    checkpoint.GENERAL,
    checkpoint.AUTHORS_REPOSITORY,
    *checkpoint.AUTHORS_FILES,
    checkpoint.AV_HUBERT_FILE,
)


def origin(path: Path, notes: dict[str, Any]) -> dict[str, Any] | None:
    """The `settings` and the `data` of an enhancer's run; None where they are not known.

    An averaged or a shared checkpoint has them in its `notes`, and any other in its run's folder.
    """
    if "origin" in notes:
        return notes["origin"]
    path = path.resolve()
    run = path.parents[1] if path.parent.name == files.KEPT else path.parent
    is_its_own = path.name in (files.BEST, files.LAST) or run != path.parent
    if not (is_its_own and (run / files.RECORD).exists()):
        return None
    try:
        record = read_record(run)
        config, root = record["config"], record["config"]["data"]["root"]
        data = [
            {"use": use, "name": name, "manifest": public_name(manifest, root)}
            | record["corpora"].get(manifest, {})
            for manifest, use, name in _uses(config)
        ]
        return {"settings": _settings(config, root), "data": data}
    except (LookupError, TypeError, AttributeError) as error:
        raise InputError(f"{run / files.RECORD} is damaged") from error


def public_name(path: str, root: str) -> str:
    """A file's name, and its corpus's folder if that lies in `root`; never a user's or a host's."""
    file, folder = (PurePosixPath(text.replace("\\", "/")) for text in (path, root))
    name = "/".join(file.parts[-2:]) if file.parent.parent == folder else file.name
    private = {Path.home().name, socket.gethostname()}
    with suppress(KeyError, OSError):  # a container's user may have no name
        private.add(getpass.getuser())
    for word in sorted(filter(None, private), key=len, reverse=True):
        name = re.sub(rf"(?i)(?<![a-z]){re.escape(word)}(?![a-z])", "user", name)
    return name


def _uses(config: dict[str, Any]) -> list[tuple[str, str, str | None]]:
    """Each manifest that the run drew from, what for, and under which name in its options."""
    data, variety = config["data"], config["variety"]
    valid = data["valid"] or data["train"] + HELD_OUT
    uses: list[Any] = [(data["train"], "speech", None), (valid, "validation", None)]
    corpora = {None: {"share": variety["speech_share"], "train": variety["speech"]}}
    corpora |= (variety.get("scenes") or {}).get("corpora", {})
    for use, chosen in (("further speech", corpora), ("interference", config["noise"]["sources"])):
        uses += [(own["train"], use, name) for name, own in chosen.items() if own["share"]]
    for chosen in (variety.get(section, {}) for section in SECTIONS):
        uses += [(own.get("manifest"), "augmentation", name) for name, own in chosen.items()]
    return [use for use in uses if use[0]]


def _settings(config: dict[str, Any], root: str) -> dict[str, Any]:
    left_out = {*OPERATIONAL, "model", "data.root", "data.dialogues"}

    def public(value: Any, key: str) -> Any:
        if isinstance(value, dict):
            keys = {name: f"{key}.{name}".lstrip(".") for name in value}
            return {k: public(v, keys[k]) for k, v in value.items() if keys[k] not in left_out}
        if isinstance(value, list):
            return [public(item, key) for item in value]
        return public_name(value, root) if isinstance(value, str) else value

    return public(config, "") | {"init": config["init"] and _public_checkpoint(config["init"])}


def _public_checkpoint(name: str) -> str:
    if name.startswith(checkpoint.HUB_PREFIX) or name in PUBLIC_CHECKPOINTS:
        return name
    file = PurePosixPath(name).name
    return file if file.endswith(".pt") and file in PUBLIC_CHECKPOINTS else "another checkpoint"
