"""What a metric is. `avste eval` scores plain Mimi and the model with each that it is given."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from torch import Tensor

from avste.evaluation.results import MIMI, MODEL
from avste.evaluation.systems import Outcome, Systems
from avste.options.registry import Registry


class Metric:
    """The base class. A subclass finds its own `Options` in `self.options`."""

    @dataclass
    class Options:
        pass

    title = ""  # in tables, with its unit; by default the registered name
    percent = False  # whether tables multiply it by 100
    lower_is_better: bool | None = False  # for the best in bold; None if neither is

    def __init__(self, name: str, options: Any, systems: Systems) -> None:
        self.name, self.options, self.systems = name, options, systems
        self.shown = True  # False keeps it out of this model's tables
        self.about: dict[str, Any] = {}  # more for results.json

    def score(self, outcome: Outcome, codes: Tensor) -> tuple[float, float] | None:
        """A sum and a count for one system's `codes` `[8, tokens]`, or None to leave the clip out.

        Tables divide the sums by the counts, so a count of 1 gives the mean over clips.
        """
        raise NotImplementedError

    def score_batch(self, outcomes: Sequence[Outcome]) -> list[dict[str, Any]]:
        """What to add to each clip's row. A metric that runs a model in batches overrides this."""
        return [
            {MIMI: self._entry(outcome, outcome.mimi), MODEL: self._entry(outcome, outcome.model)}
            for outcome in outcomes
        ]

    def _entry(self, outcome: Outcome, codes: Tensor) -> dict[str, list[float]]:
        score = self.score(outcome, codes)
        if score is None:
            return {}
        return {self.name: [x if isinstance(x, int) else float(x) for x in score]}


METRICS = Registry[Metric]("metric")
register_metric = METRICS.register
