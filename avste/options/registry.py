"""Parts by registered name: the one way in which configs and checkpoints choose a class.

A part is a class with a nested dataclass `Options`. A config gives its name and some of its
options. The rest take their defaults, and all are stored with the run or the checkpoint.
"""

import functools
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, fields
from typing import Annotated, Any, Generic, TypeVar

from pydantic import Field, TypeAdapter, ValidationError

from avste.errors import InputError

# Types for the fields of an `Options` class.
Share = Annotated[float, Field(ge=0, le=1)]
Positive = Annotated[float, Field(gt=0, allow_inf_nan=False)]
NonNegative = Annotated[float, Field(ge=0, allow_inf_nan=False)]
Count = Annotated[int, Field(ge=1, le=2**16)]  # bounded, since a checkpoint can set it

Part = TypeVar("Part")
Registered = TypeVar("Registered", bound=type)


@dataclass(kw_only=True)
class PartConfig:
    """The choice of one part."""

    name: str
    options: Any = field(default_factory=dict)  # a mapping; the part's `Options` once resolved

    def __post_init__(self) -> None:
        self.name = str(self.name)  # a damaged checkpoint can hold anything here


class Registry(dict[str, type[Part]], Generic[Part]):
    """The classes of one kind of part, by name.

    `strength` names an option, such as a weight, that all parts of the kind have. A bare number
    in a config sets it, and a part whose strength is zero is left out.
    """

    def __init__(self, kind: str, strength: str | None = None) -> None:
        super().__init__()
        self.kind, self.strength = kind, strength

    def __missing__(self, name: str) -> type[Part]:
        raise InputError(
            f"no {self.kind} is registered as {name!r} (known: {', '.join(self)}); "
            "import the module that registers it first"
        )

    def register(self, name: str) -> Callable[[Registered], Registered]:
        """A class decorator that lets configs and checkpoints ask for the class by `name`."""

        def add(part: Any) -> Any:
            if name in self and self[name].__qualname__ != part.__qualname__:
                raise InputError(f"another {self.kind} is already registered as {name!r}")
            if self.strength and not hasattr(part.Options, self.strength):
                raise InputError(f"{part.__name__}.Options must inherit its base class's Options")
            self[name] = part
            return part

        return add

    def resolve(self, choice: PartConfig) -> PartConfig:
        """The same choice, with its options checked and their defaults filled in."""
        return PartConfig(name=choice.name, options=self._options(choice.name, choice.options))

    def resolve_all(self, chosen: Mapping[str, Any] | list[str]) -> dict[str, Any]:
        """The options of each part that is on, from a list of names or names with options."""
        named = chosen if isinstance(chosen, Mapping) else {name: {} for name in chosen}
        resolved = {name: self._options(name, given) for name, given in named.items()}
        return {
            name: options
            for name, options in resolved.items()
            if not self.strength or getattr(options, self.strength)
        }

    def _options(self, name: str, given: Any) -> Any:
        part: Any = self[str(name)]
        if isinstance(given, part.Options):
            return given
        if self.strength and isinstance(given, int | float):
            given = {self.strength: given}
        if not isinstance(given, Mapping):
            raise InputError(f"the {self.kind} {name} takes options by name, not {given!r}")
        known = [option.name for option in fields(part.Options)]
        if unknown := [key for key in given if key not in known]:
            offered = ", ".join(known) or "none"
            raise InputError(f"the {self.kind} {name} has no option {unknown[0]}; it has {offered}")
        try:
            return _validator(part.Options).validate_python(given)
        except ValidationError as error:
            first = error.errors()[0]
            option = "".join(f", option {key}" for key in first["loc"][:1])
            raise InputError(f"the {self.kind} {name}{option}: {first['msg']}") from None


@functools.cache
def _validator(options: type) -> TypeAdapter[Any]:
    return TypeAdapter(options)
