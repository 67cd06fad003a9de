"""Comparing a job's settings with those that its folder has stored."""

import json
from collections.abc import Collection
from dataclasses import MISSING, asdict, fields, is_dataclass
from typing import Any


def as_json(settings: Any) -> Any:
    """Settings, which may hold dataclasses at any depth, as they read back from a JSON file."""
    return json.loads(json.dumps(settings, default=asdict))


def differences(stored: Any, settings: Any, ignored: Collection[str] = ()) -> list[str]:
    """How `settings` differ from the `stored` JSON, in words. `ignored` holds dotted names.

    An option that was added since the settings were stored counts as stored at its default.
    """
    before, now = _flatten(_with_defaults(stored, settings)), _flatten(as_json(settings))
    return [
        f"{key} was {before.get(key)} and is now {now.get(key)}"
        for key in sorted(before.keys() | now.keys())
        if before.get(key) != now.get(key) and key not in ignored
    ]


def _with_defaults(stored: Any, settings: Any) -> Any:
    if not isinstance(stored, dict):
        return stored
    if is_dataclass(settings):
        defaults = {
            field.name: field.default
            if field.default_factory is MISSING
            else field.default_factory()
            for field in fields(settings)
        }
        stored = as_json({k: v for k, v in defaults.items() if v is not MISSING}) | stored
        settings = vars(settings)
    if not isinstance(settings, dict):
        return stored
    return {key: _with_defaults(value, settings.get(key)) for key, value in stored.items()}


def _flatten(tree: dict[str, Any], prefix: str = "") -> dict[str, Any]:
    flat: dict[str, Any] = {}
    for key, value in tree.items():
        # An empty mapping is kept: it may be a part that was chosen and has no options.
        nested = isinstance(value, dict) and value
        flat |= _flatten(value, f"{prefix}{key}.") if nested else {prefix + key: value}
    return flat
