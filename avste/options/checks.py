"""Checks on option values, with messages that name the option."""

from collections.abc import Collection

from avste.errors import InputError


def one_of(option: str, value: object, choices: Collection[object]) -> None:
    if value not in list(choices):
        listed = ", ".join(map(str, choices)) or "nothing"
        raise InputError(f"{option} is {value!r}; choose from {listed}")


def at_least(minimum: float, section: str, **options: float | None) -> None:
    """Check each keyword's value. Options that are None are unset, and pass."""
    for option, value in options.items():
        if value is not None and not value >= minimum:
            raise InputError(f"{section}{option} is {value}; it must be {minimum} or more")


def counts(minimum: int, maximum: int, section: str, **options: object) -> None:
    """Check whole numbers that a checkpoint can set, and that decide how much memory is taken."""
    for option, value in options.items():
        if type(value) is not int or not minimum <= value <= maximum:
            raise InputError(
                f"{section}{option} is {value}; it must be from {minimum} to {maximum}"
            )
