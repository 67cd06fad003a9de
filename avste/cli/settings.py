"""From Hydra's config to the plain, typed values that the library takes."""

import hashlib
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict
from pathlib import Path
from typing import Any, TypeVar

from hydra import compose, initialize_config_module
from hydra.core.global_hydra import GlobalHydra
from hydra.core.hydra_config import HydraConfig
from hydra.errors import ConfigCompositionException, HydraException, MissingConfigException
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import MissingMandatoryValue, OmegaConfBaseException

from avste.cli.quoting import advice, quote_if_needed
from avste.errors import InputError
from avste.training.config import RunConfig

Settings = TypeVar("Settings")

CONFIG_MODULE = "avste.configs"
LINKED_GROUPS = ("size", "fusion")  # top-level for short overrides; the model refers to them
MAX_NAME = 100


def _config_or(group: str, name: str, otherwise: str) -> str:
    """`name` if the config group has such a file, so that a new file needs no twin in `group`."""
    known = GlobalHydra.instance().config_loader().get_group_options(group)
    return name if name in known else otherwise


OmegaConf.register_new_resolver("config_or", _config_or, replace=True)


def settings(schema: type[Settings], config_name: str, overrides: Sequence[str]) -> Settings:
    """What a command would run with, given these overrides."""
    with config_errors(), initialize_config_module(CONFIG_MODULE, version_base="1.3"):
        return typed(schema, compose(config_name, [*map(quote_if_needed, overrides)]))


def typed(schema: type[Settings], config: DictConfig) -> Settings:
    """Check names and types against the dataclass, and then build it, which checks values."""
    with config_errors():
        values: Any = OmegaConf.to_container(config, resolve=True, throw_on_missing=True)
        if isinstance(values.get("model"), dict) and values["model"].pop("from_init", False):
            values["model"] = OmegaConf.merge(_model_of_init(values), values["model"])
        values = {key: value for key, value in values.items() if key not in LINKED_GROUPS}
        checked: Any = OmegaConf.to_object(OmegaConf.merge(OmegaConf.structured(schema), values))
        return checked


def _model_of_init(values: dict[str, Any]) -> dict[str, Any]:
    """For `model=init`."""
    if not values.get("init"):
        raise InputError("model=init needs a checkpoint, as init=...")
    if chosen := [group for group in LINKED_GROUPS if group in values]:
        raise InputError(f"model=init takes its {chosen[0]} from {values['init']}, and no other")
    from avste.model import checkpoint

    return asdict(checkpoint.read(values["init"])[0])


def start_job(
    schema: type[Settings], config: DictConfig, parent: str, operational: Sequence[str] = ()
) -> Settings:
    """Name the output and check the options. Only then is torch imported, so errors are instant."""
    if unnamed := config.output is None:
        config.output = default_output(parent, HydraConfig.get().overrides.task, operational)
    checked = typed(schema, config)
    if unnamed and isinstance(checked, RunConfig):
        checked.start_from_shorter = True
    if hasattr(checked, "device"):  # the other jobs run no model
        from avste.runtime.hardware import tune_process

        tune_process()
    return checked


def default_output(parent: str, overrides: Sequence[str], operational: Sequence[str]) -> str:
    """A folder named after the overrides, so that the same command finds its run again."""
    kept = sorted(o for o in overrides if o.lstrip("+").split("=")[0] not in operational)
    name = ",".join(kept) or "default"
    safe = re.sub(r"[^\w.,=+-]+", "_", name).replace("=", "-").replace(",", "_")
    if re.search(r"[^\w.,=+-]", name) or len(safe) > MAX_NAME:
        safe = f"{safe[:MAX_NAME]}_{hashlib.sha256(name.encode()).hexdigest()[:8]}"
    return str(Path(parent, safe))


@contextmanager
def config_errors() -> Iterator[None]:
    try:
        yield
    except MissingMandatoryValue as error:
        raise InputError(f"{error.full_key} must be given, as {error.full_key}=...") from None
    except OmegaConfBaseException as error:
        raise InputError(f"option {error.full_key}: {str(error).splitlines()[0]}") from None
    except MissingConfigException as error:
        choices = f"; choose from {', '.join(error.options)}" if error.options else ""
        raise InputError(_first_line(error) + choices) from None
    except ConfigCompositionException as error:
        if listed := re.match(r"Ambiguous value for argument '(.*=.*)'", _first_line(error)):
            raise InputError(f"{listed[1]} needs -m to be a sweep; {advice(listed[1])}") from None
        raise InputError(f"{_first_line(error)} `--cfg job` lists the options.") from None
    except HydraException as error:
        raise InputError(_first_line(error)) from None


def _first_line(error: Exception) -> str:
    return str(error).strip().splitlines()[0]
