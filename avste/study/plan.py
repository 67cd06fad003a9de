"""From a study's file to its jobs: the runs to train, and what to evaluate on each test set."""

import logging
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, NamedTuple

from avste.errors import InputError
from avste.evaluation.config import EvalConfig
from avste.evaluation.dialogue.config import DialogueConfig
from avste.study.file import Study, TestSet
from avste.study.folders import run_folder
from avste.study.overrides import as_overrides, in_turn, option
from avste.training.config import TrainConfig
from avste.training.enhancer import enhancer_run

log = logging.getLogger(__name__)

# What test sets take from the study's training. The last four are of its own corpus alone.
OF_ANY_CORPUS = ("data.root", "device", "accept_other_code", "hydra.searchpath")
OF_ONE_CORPUS = ("data.train", "data.valid", "data.test", "ids")
SET_BY_THE_STUDY = {
    "output": "give --output, or `output` at the top of the file",
    "checkpoint": "give --beside, or a variant with `checkpoint`",
    "name": "a variant's name is that of its row",
}
UNSET = "none"  # stands for a path until that is known


class Composer(NamedTuple):
    """The two things that a plan asks of Hydra."""

    settings: Callable[[Any, str, Sequence[str]], Any]  # of a schema, a config's name and overrides
    corpus: Callable[[Sequence[str]], str]  # the `data` that the overrides of a training choose


class Training(NamedTuple):
    config: TrainConfig
    variant: str  # the first that needs it
    stage: int  # how many runs come before it


class Model(NamedTuple):
    """What a variant stands for under one seed."""

    seed: int | None = None  # None where all seeds have the same
    checkpoint: str | None = None
    enhanced: str | None = None


@dataclass
class Evaluation:
    test: str
    kind: str
    variant: str
    seed: int | None
    config: Any  # an EvalConfig or a DialogueConfig; its output is chosen once its model exists


@dataclass
class Plan:
    study: Study
    output: Path
    composer: Composer
    train: Sequence[str] = ()  # the command line's overrides, which come after the file's
    eval: Sequence[str] = ()
    beside: Sequence[str] = ()  # variants that are in every test set
    trainings: dict[str, Training] = field(default_factory=dict, init=False)  # by folder
    evaluations: list[Evaluation] = field(default_factory=list, init=False)

    def __post_init__(self) -> None:
        self._models: dict[str, list[Model]] = {}
        self._training = in_turn(as_overrides(self.study.train), self.train)
        with _about("training"):
            self._corpus = self.composer.corpus(_checked_for_training(self._training))
        for name, test in self.study.tests.items():
            self._add_test(name, test)
        if not self.evaluations:
            raise InputError("none of the study's test sets has its manifest")

    def _add_test(self, name: str, test: TestSet) -> None:
        with _about(f"the test set {name!r}"):
            config = self._evaluation_config(test, [])
            manifest = config.data.manifest(config.split)
        if test.optional and not Path(manifest).exists():
            log.info("Leaving out the test set %s: there is no %s.", name, manifest)
            return
        rows: dict[str, Any] = {}
        for variant in dict.fromkeys([*(test.variants or self.study.variants), *self.beside]):
            models = self._models_of(variant)
            with _about(f"{variant!r} on the test set {name!r}"):
                own = self._evaluation_overrides(variant)
                base = self._evaluation_config(test, own) if own else config
                configs = [
                    replace(
                        base, checkpoint=model.checkpoint, enhanced=model.enhanced or base.enhanced
                    )
                    for model in models
                ]
            if twin := next((other for other, first in rows.items() if first == configs[0]), None):
                raise InputError(f"{twin!r} and {variant!r} are the same system with these options")
            rows[variant] = configs[0]
            for model, chosen in zip(models, configs, strict=True):
                self.evaluations.append(Evaluation(name, test.kind, variant, model.seed, chosen))

    def _evaluation_config(self, test: TestSet, of_variant: Sequence[str]) -> Any:
        general, own, given = (
            [*as_overrides(self.study.eval)],
            [*as_overrides(test.eval)],
            self.eval,
        )
        inherited = [o for o in self._training if option(o) in (*OF_ANY_CORPUS, *OF_ONE_CORPUS)]
        inherited.insert(0, f"data={self._corpus}")
        if _corpus([*inherited, *general, *own, *given]) != self._corpus:
            inherited = _for_any_corpus(inherited)
        if _corpus([*inherited, *general, *own]) != _corpus([*inherited, *general]):
            general, given = _for_any_corpus(general), _for_any_corpus(given)
        if metrics := test.metrics or (self.study.metrics if test.kind == "tokens" else None):
            own += as_overrides({"metrics": metrics})
        overrides = _checked(in_turn(inherited, general, own, of_variant, given))
        overrides += [f"output={UNSET}", f"checkpoint={UNSET}"]
        if test.kind == "dialogue":
            return self.composer.settings(DialogueConfig, "dialogue", overrides)
        return self.composer.settings(EvalConfig, "eval", overrides)

    def _evaluation_overrides(self, name: str) -> list[str]:
        variant = self.study.variants[name]
        inherited = self._evaluation_overrides(variant.run) if variant.run else []
        return [*inherited, *as_overrides(variant.eval)]

    def _models_of(self, name: str) -> list[Model]:
        if name not in self._models:
            variant, seeds = self.study.variants[name], self.study.seeds
            if variant.run:
                models = self._models_of(variant.run)
            elif variant.checkpoint or variant.enhanced:
                paths = (variant.checkpoint, variant.enhanced)
                models = [Model(None, *paths)]
                if "${seed}" in str(paths):
                    models = [
                        Model(
                            seed, *(path and path.replace("${seed}", str(seed)) for path in paths)
                        )
                        for seed in seeds
                    ]
            else:
                starts = self._models_of(variant.after) if variant.after else []
                with _about(f"the variant {name!r}"):
                    self._warn_of_replaced(name)
                    models = [Model(seed, self._add_training(name, seed, starts)) for seed in seeds]
            self._models[name] = models
        return self._models[name]

    def _add_training(self, name: str, seed: int, starts: Sequence[Model]) -> str:
        """Returns its folder. A later stage has the models of the one before as its `starts`."""
        overrides = in_turn(
            as_overrides(self.study.train), self._training_overrides(name), self.train
        )
        # Training reads no test clips, so other ones must not make it another run.
        overrides = [o for o in _checked_for_training(overrides) if option(o) != "data.test"]
        config = self.composer.settings(
            TrainConfig, "train", [*overrides, f"seed={seed}", f"output={UNSET}"]
        )
        if starts:
            config.init = next(m.checkpoint for m in starts if m.seed in (seed, None))
        config.output = str(run_folder(self.output, enhancer_run(config).config))
        before = self.trainings.get(config.init or "")
        self.trainings.setdefault(
            config.output, Training(config, name, before.stage + 1 if before else 0)
        )
        return config.output

    def _training_overrides(self, name: str) -> list[str]:
        """A later stage keeps those of the stages before it."""
        variant = self.study.variants[name]
        inherited = self._training_overrides(variant.parent) if variant.parent else []
        return [*inherited, *as_overrides(variant.train)]

    def _warn_of_replaced(self, name: str) -> None:
        own = {*map(option, as_overrides(self.study.variants[name].train))}
        if replaced := [override for override in self.train if option(override) in own]:
            log.warning("%s replaces what the variant %r sets.", " ".join(replaced), name)


def _corpus(overrides: Sequence[str]) -> str:
    return [o for o in overrides if option(o) == "data"][-1].partition("=")[2].strip("'\"")


def _for_any_corpus(overrides: Sequence[str]) -> list[str]:
    return [override for override in overrides if option(override) not in OF_ONE_CORPUS]


def _checked(overrides: list[str]) -> list[str]:
    for name in map(option, overrides):
        if name in SET_BY_THE_STUDY:
            raise InputError(f"the study sets `{name}` itself; {SET_BY_THE_STUDY[name]}")
    return overrides


def _checked_for_training(overrides: list[str]) -> list[str]:
    if "seed" in map(option, overrides):
        raise InputError("the study sets `seed` itself; list them as `seeds: [1, 2, 3]`")
    return _checked(overrides)


@contextmanager
def _about(subject: str) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise InputError(f"{subject}: {error}") from None
