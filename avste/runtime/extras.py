"""The package's optional dependencies."""

import importlib.util

from avste.errors import InputError


def require(module: str, extra: str, purpose: str) -> None:
    if not importlib.util.find_spec(module):
        raise InputError(f'{purpose} needs {module}: pip install ".[{extra}]" in the avste folder')
