"""Which code made a run or a result.

A job depends on its own module, on those of the parts that it uses, and on all that they import
from this package or from the user's own files. Editing anything else, or only a comment, changes
nothing here. Installed libraries are recorded by torch's version alone, and are not compared.
"""

import ast
import functools
import hashlib
import sys
from collections.abc import Iterable, Iterator
from importlib.metadata import version
from pathlib import Path
from typing import Any

PACKAGE = "avste"
PACKAGE_ROOT = Path(__file__).resolve().parents[2]  # the folder that holds the package

Code = dict[str, Any]


def describe_code(job_module: str, parts: Iterable[type] = ()) -> Code:
    """The versions of avste and torch, and a digest of each source file that the job depends on.

    A class without a source file, such as one from a notebook, has None for its digest.
    """
    files = _digests(PACKAGE_ROOT, _module_file(PACKAGE_ROOT, job_module))
    for part in {base for used in parts for base in used.__mro__}:
        if part.__module__.split(".")[0] not in (PACKAGE, "torch", *sys.stdlib_module_names):
            files |= _outside_digests(part)
    versions = {name: version(name) for name in (PACKAGE, "torch")}
    return versions | {"files": dict(sorted(files.items()))}


def code_change(stored: Code | None, now: Code) -> str | None:
    """How the code differs from the `stored` description, in words; None if it is the same."""
    if stored is None:
        return "it has no record of its code"
    before, after = stored["files"], now["files"]
    if unknown := [name for name, digest in after.items() if digest is None]:
        return f"{unknown[0]} has no source file to compare"
    changed = sorted(name for name in before | after if before.get(name) != after.get(name))
    others = f" and {len(changed) - 1} more files" if len(changed) > 1 else ""
    return f"{changed[0]}{others} changed" if changed else None


def _outside_digests(part: type) -> dict[str, str | None]:
    source = getattr(sys.modules.get(part.__module__), "__file__", None)
    if source is None or not source.endswith(".py"):
        return {part.__qualname__: None}
    path = Path(source).resolve()
    root = next(folder for folder in path.parents if not (folder / "__init__.py").exists())
    return _digests(root, path)


def _digests(root: Path, start: Path | None) -> dict[str, str | None]:
    """The digests of `start` and of all that it imports from below `root`, by relative path."""
    digests: dict[str, str | None] = {}
    waiting = [start] if start else []
    while waiting:
        path = waiting.pop()
        relative = path.relative_to(root)
        if relative.as_posix() in digests:
            continue
        digests[relative.as_posix()], imported = _read_source(root, relative)
        own_package = relative.parts[0]
        # Beside our package, or an installed one, lie other people's libraries.
        stays_within = own_package == PACKAGE or root.name.endswith("-packages")
        for module in imported:
            package = module.split(".")[0]
            follow = package == own_package if stays_within else package != PACKAGE
            if follow and (found := _module_file(root, module)):
                waiting.append(found)
    return digests


@functools.cache  # a process goes on running the code that it started with, whatever is edited
def _read_source(root: Path, relative: Path) -> tuple[str, list[str]]:
    """A file's digest, without its comments and layout, and the modules that it may import."""
    tree = ast.parse((root / relative).read_bytes())
    digest = hashlib.sha256(ast.unparse(tree).encode()).hexdigest()[:16]
    return digest, list(_imports(tree, relative.parts[:-1]))


def _imports(tree: ast.Module, package: tuple[str, ...]) -> Iterator[str]:
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            parents = package[: len(package) + 1 - node.level] if node.level else ()
            module = ".".join(filter(None, [*parents, node.module]))
            yield module
            yield from (f"{module}.{alias.name}" for alias in node.names)


def _module_file(root: Path, module: str) -> Path | None:
    path = root.joinpath(*module.split("."))
    return next((p for p in (Path(f"{path}.py"), path / "__init__.py") if p.is_file()), None)
