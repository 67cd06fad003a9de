"""Overrides whose values hold characters that Hydra's grammar reserves, as paths often do."""

import re
import shlex

from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import Quote, QuotedString
from hydra.errors import HydraException

from avste.errors import InputError


def quote_if_needed(argument: str) -> str:
    """`argument` as Hydra can parse it. A value that may be meant as several is refused."""
    if not (parts := re.fullmatch(r"([~+]*[\w.@/]+)=(.*)", argument, re.DOTALL)):
        return argument  # a flag, or a flag's value
    try:
        OverridesParser.create().parse_overrides([argument])
    except HydraException:
        if "," in parts[2] or parts[2].startswith(("[", "{", "'", '"')):
            raise InputError(f"cannot read the value of {parts[1]}; {advice(argument)}") from None
        return _quoted(argument)
    return argument


def advice(override: str) -> str:
    """What to type in a shell so that the value is taken as it is."""
    return f"if it is one path or name, write {shlex.quote(_quoted(override))}"


def _quoted(override: str) -> str:
    key, value = override.split("=", 1)
    return f"{key}={QuotedString(value, Quote.double).with_quotes()}"
