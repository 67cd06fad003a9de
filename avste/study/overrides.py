"""The options of a study file as overrides, in the form that they have on a command line."""

import json
import re
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from hydra.core.override_parser.types import Quote, QuotedString

from avste.errors import InputError


def as_overrides(options: Mapping[str, Any]) -> Iterator[str]:
    for name, value in options.items():
        if not re.fullmatch(r"[~+]*[\w.@/-]+", name):
            raise InputError(f"{name!r} is no option's name; write it as `name: value`")
        if name == "data" and isinstance(value, Mapping):  # test sets take some of these by name
            yield from as_overrides({f"data.{key}": inner for key, inner in value.items()})
        else:
            yield name if name.startswith("~") and value is None else f"{name}={_written(value)}"


def option(override: str) -> str:
    """The name of the option that `override` sets."""
    return override.partition("=")[0].lstrip("+~")


def in_turn(*layers: Iterable[str]) -> list[str]:
    """Later overrides win. Hydra refuses to add an option twice, so the earlier `+` is dropped."""
    overrides = [override for layer in layers for override in layer]
    last_added = {option(o): place for place, o in enumerate(overrides) if o.startswith("+")}
    return [
        override
        for place, override in enumerate(overrides)
        if not override.startswith("+") or last_added[option(override)] == place
    ]


def _written(value: Any) -> str:
    if isinstance(value, Mapping):
        return "{" + ",".join(f"{key}:{_written(inner)}" for key, inner in value.items()) + "}"
    if isinstance(value, list):
        return "[" + ",".join(map(_written, value)) + "]"
    if isinstance(value, str):
        return QuotedString(value, Quote.single).with_quotes()
    return json.dumps(value) if value is None or isinstance(value, bool) else str(value)
