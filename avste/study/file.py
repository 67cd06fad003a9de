"""A study's file. docs/studies.md describes the format."""

import io
import itertools
from importlib import resources
from pathlib import Path
from typing import Annotated, Any, Literal

import yaml
from omegaconf import OmegaConf
from omegaconf.errors import OmegaConfBaseException
from pydantic import BaseModel, ConfigDict, Field, StrictInt, ValidationError, model_validator

from avste.errors import InputError
from avste.io.text import check_version, read_text

VERSION = 1
SHIPPED = Path(str(resources.files("avste.configs") / "study"))
MAX_ROWS, MAX_SEEDS = 200, 50
UNNAMED = "test"  # a test set that tables call by its corpus
# The options of an evaluation that leave its mixtures and their scoring as they are.
OF_A_SYSTEM = ("lookahead_ms", "restore_acoustic", "precision", "video")

Options = dict[str, Any]  # overrides, by the name of their option
Metrics = list[str] | dict[str, Any] | None


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", coerce_numbers_to_str=True)

    @model_validator(mode="before")
    @classmethod
    def _without_empty_keys(cls, given: Any) -> Any:
        """A key with nothing after it stands for its default."""
        given = {} if given is None else given
        return (
            {k: v for k, v in given.items() if v is not None or k not in cls.model_fields}
            if isinstance(given, dict)
            else given
        )


class Variant(Section):
    train: Options = {}
    eval: Options = {}
    after: str | None = None  # a later stage, which starts from this variant's run of the same seed
    run: str | None = None  # this variant's own model, under other options of evaluation
    checkpoint: str | None = None
    enhanced: str | None = None

    @property
    def parent(self) -> str | None:
        return self.after or self.run


class TestSet(Section):
    kind: Literal["tokens", "wer", "dialogue"] = "tokens"
    eval: Options = {}
    metrics: Metrics = None
    variants: Annotated[list[str], Field(min_length=1)] | None = None  # by default all
    optional: bool = False  # it is left out where its manifest is absent


class Study(Section):
    title: str = ""
    train: Options = {}
    eval: Options = {}
    # For each option, its values, or its values by the names that they have in tables.
    grid: dict[str, list[Any] | dict[str, Any]] = {}
    variants: dict[str, Variant] = {}
    seeds: list[StrictInt] = [0]
    tests: dict[str, TestSet] = Field(default={UNNAMED: TestSet()}, min_length=1)
    metrics: Metrics = None  # of the test sets of kind `tokens` that name none
    reference: str | None = None
    by: list[str] = []
    output: str = "runs/studies"


def find_study(name: str, folder: Path = Path()) -> Path:
    """A file, relative to `folder`, or else one of those that the package holds."""
    for path in (folder / name, SHIPPED / name, SHIPPED / f"{name}.yaml"):
        if path.is_file():
            return path
    shipped = ", ".join(sorted(path.stem for path in SHIPPED.glob("*.yaml")))
    raise InputError(f"no study file at {folder / name}; the package holds {shipped}")


def read_study(path: Path, corpus: str | None = None) -> Study:
    """With the files that it extends, its part for `corpus`, and its grid among its variants."""
    values = _with_parents(path, [])
    try:
        study = Study.model_validate(_for_corpus(values, corpus))
        study.variants = _named_once([*_grid_variants(study.grid), *study.variants.items()])
        _check(study)
    except ValidationError as error:
        raise InputError(f"{path}: {_first_problem(error)}") from None
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
    study.title = (study.title or path.stem) + (f", on {corpus}" if corpus else "")
    return study


def check_seeds(seeds: list[int]) -> None:
    if not (0 < len(seeds) == len(set(seeds)) <= MAX_SEEDS and all(0 <= n < 2**32 for n in seeds)):
        raise InputError(f"seeds takes 1 to {MAX_SEEDS} different numbers from 0 to 2^32 - 1")


def _load(path: Path) -> dict[str, Any]:
    text = io.StringIO(read_text(path))
    try:
        values = OmegaConf.to_container(OmegaConf.load(text), resolve=False)
    except yaml.MarkedYAMLError as error:
        line = f", line {error.problem_mark.line + 1}" if error.problem_mark else ""
        raise InputError(f"{path}{line}: not YAML ({error.problem})") from None
    except (yaml.YAMLError, OmegaConfBaseException, OSError, RecursionError, ValueError) as error:
        raise InputError(f"{path} is no study: {str(error).splitlines()[0]}") from None
    if not isinstance(values, dict):
        raise InputError(f"{path} is no study: it needs keys such as `variants:`")
    return {str(key): value for key, value in values.items()}


def _with_parents(path: Path, children: list[Path]) -> dict[str, Any]:
    if path.resolve() in children:
        raise InputError(f"{path} extends itself")
    values = _load(path)
    merged: dict[str, Any] = {}
    check_version(path, values.pop("version", VERSION), VERSION)
    parents = values.pop("extends", None) or []
    for name in parents if isinstance(parents, list) else [parents]:
        parent = find_study(str(name), path.parent)
        merged = _merge(merged, _with_parents(parent, [*children, path.resolve()]))
    return _merge(merged, values)


def _merge(base: Any, changes: Any) -> Any:
    if not (isinstance(base, dict) and isinstance(changes, dict)):
        return changes
    return base | {key: _merge(base.get(key), value) for key, value in changes.items()}


def _for_corpus(values: dict[str, Any], corpus: str | None) -> dict[str, Any]:
    corpora = values.pop("corpora", None) or {}
    if not (
        isinstance(corpora, dict) and all(isinstance(c, dict | None) for c in corpora.values())
    ):
        raise InputError("corpora takes names, each with the keys of a study")
    if corpus and not corpora:
        raise InputError(f"it has no `corpora`, so leave out --corpus, or give data={corpus}")
    if corpora and corpus not in corpora:
        raise InputError(f"choose --corpus from {', '.join(map(str, corpora))}")
    return _merge(values, corpora.get(corpus) or {})


def _grid_variants(grid: dict[str, list[Any] | dict[str, Any]]) -> list[tuple[str, Variant]]:
    """A variant for each combination. Options of evaluation need no further training."""
    ends, axes = [option.rpartition(".")[2] for option in grid], []
    for (option, values), end in zip(grid.items(), ends, strict=True):
        if not values:
            raise InputError(f"grid.{option} has no values")
        name = (end if ends.count(end) == 1 else option).lstrip("+")
        named = (
            values.items()
            if isinstance(values, dict)
            else [(f"{name}={_shown(v)}", v) for v in values]
        )
        axes.append([(label, option, value) for label, value in named])
    variants = []
    # One more than the limit, so that a huge grid is refused before it is laid out.
    for point in itertools.islice(itertools.product(*axes), MAX_ROWS + 1) if axes else ():
        train = {option: value for _, option, value in point if option not in OF_A_SYSTEM}
        evaluation = {option: value for _, option, value in point if option in OF_A_SYSTEM}
        variants.append(
            (", ".join(label for label, *_ in point), Variant(train=train, eval=evaluation))
        )
    return variants


def _shown(value: Any) -> str:
    return (
        "null" if value is None else str(value).lower() if isinstance(value, bool) else str(value)
    )


def _named_once(variants: list[tuple[str, Variant]]) -> dict[str, Variant]:
    if not 0 < len(variants) <= MAX_ROWS:
        raise InputError(f"a study needs 1 to {MAX_ROWS} variants, under `variants` or as a `grid`")
    names = ["Mimi", *(name for name, _ in variants)]
    if twice := [name for name in names if names.count(name) > 1]:
        raise InputError(f"two rows would be called {twice[0]!r}")
    return dict(variants)


def _check(study: Study) -> None:
    def check_known(name: str | None, key: str) -> None:
        if name is not None and name not in study.variants:
            known = ", ".join(map(repr, study.variants))
            raise InputError(f"{key} names {name!r}, which is no variant; choose from {known}")

    check_seeds(study.seeds)
    check_known(None if study.reference == "Mimi" else study.reference, "reference")
    for name, test in study.tests.items():
        for listed in test.variants or ():
            check_known(listed, f"tests.{name}.variants")
        if test.kind == "dialogue" and test.metrics:
            raise InputError(f"tests.{name} is a dialogue, whose metrics are fixed")
    for name, variant in study.variants.items():
        sources = [key for key in ("after", "run", "checkpoint", "enhanced") if vars(variant)[key]]
        if len(sources) > 1:
            raise InputError(f"variants.{name} takes `{sources[0]}` or `{sources[1]}`, not both")
        if variant.train and sources and not variant.after:
            raise InputError(f"variants.{name} has `{sources[0]}`, so it takes no `train`")
        if others := [key for key in variant.eval if key not in OF_A_SYSTEM]:
            raise InputError(
                f"variants.{name}.eval takes only {', '.join(OF_A_SYSTEM)}; put {others[0]} in a "
                "test set, so that all systems are tested alike"
            )
        check_known(variant.parent, f"variants.{name}")
    for name, variant in study.variants.items():
        line = [name]
        while parent := study.variants[line[-1]].parent:
            if parent in line:
                raise InputError(f"variants.{parent} starts from itself")
            line.append(parent)
        source = study.variants[line[-1]]
        if source.enhanced and (variant.parent or variant.eval):
            raise InputError(f"variants.{name} needs a model, and {source.enhanced} holds audio")


def _first_problem(error: ValidationError) -> str:
    problem = error.errors()[0]
    # Where a value may have several types, pydantic names the one that it tried.
    *parents, key = [str(part) for part in problem["loc"] if "[" not in str(part)] or ["the file"]
    where = ".".join([*parents, key])
    if problem["type"] == "extra_forbidden":
        section = Study if not parents else Variant if parents[0] == "variants" else TestSet
        hint = "; options go under `train` or `eval`"
        return f"unknown key {where}; the keys are {', '.join(section.model_fields)}{hint}"
    if problem["type"] in ("dict_type", "model_type"):
        return f"{where} takes names with their values, such as {{name: value}}"
    if isinstance(problem["input"], bool):
        return f"{where}: YAML reads no, yes, off and on as true or false; put the name in quotes"
    return f"{where}: {problem['msg']}"
