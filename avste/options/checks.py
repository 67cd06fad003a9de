"""Checks on option values, with messages that name the option."""

from collections.abc import Collection
from typing import Any

from avste.errors import InputError


def one_of(option: str, value: object, choices: Collection[object]) -> None:
    if value not in choices:
        raise InputError(f"{option} is {value!r}; choose from {', '.join(map(str, choices))}")


def at_least(minimum: float, section: str, **options: float | None) -> None:
    """Options that are None are unset, and pass."""
    for option, value in options.items():
        if value is not None and not value >= minimum:
            raise InputError(f"{section}{option} is {value}; it must be {minimum} or more")


def counts(minimum: int, maximum: int, section: str, **options: object) -> None:
    """For options that a checkpoint can set, and that decide how much memory is taken."""
    for option, value in options.items():
        if type(value) is not int or not minimum <= value <= maximum:
            raise InputError(
                f"{section}{option} is {value}; it must be from {minimum} to {maximum}"
            )


def differences(before: dict[str, Any], now: dict[str, Any], ignored: Collection[str]) -> list[str]:
    """How two nested settings differ, in words. `ignored` holds dotted names."""
    before, now = _flatten(before), _flatten(now)
    return [
        f"{key} was {before.get(key)} and is now {now.get(key)}"
        for key in sorted(before.keys() | now.keys())
        if before.get(key) != now.get(key) and key not in ignored
    ]


def _flatten(tree: dict[str, Any], prefix: str = "") -> dict[str, Any]:
    flat: dict[str, Any] = {}
    for key, value in tree.items():
        flat |= (
            _flatten(value, f"{prefix}{key}.") if isinstance(value, dict) else {prefix + key: value}
        )
    return flat
