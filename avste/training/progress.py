"""How far a run has come. Its saved states hold this, and so does its `summary.json`."""

import math
from dataclasses import dataclass, field
from typing import Any

from avste.training.validation import higher_is_better

Scores = dict[str, Any]  # a validation's `step`, and the model's score by each metric


@dataclass
class Progress:
    step: int = 0
    total_steps: int | None = None
    best_metric: str = "loss"  # the only one before format version 3
    best_step: int | None = None
    best_loss: float | None = None  # these two are the scores at `best_step`
    best_accuracy: float | None = None
    seconds: float = 0.0  # spent on steps that count, over all restarts
    skipped: dict[str, str] = field(default_factory=dict)  # clip id to reason
    validations: list[Scores] = field(default_factory=list)
    # The steps whose checkpoints an extension starts with; None until its state is saved.
    kept_for_extension: list[int] | None = None

    def __post_init__(self) -> None:
        if self.best_step is not None and not self.validations:  # before format version 3
            scores = {"loss": self.best_loss, "accuracy": self.best_accuracy}
            self.validations = [{"step": self.best_step, **scores}]

    @property
    def is_validated(self) -> bool:
        return bool(self.validations) and self.validations[-1]["step"] == self.step

    def add_validation(self, scores: dict[str, float]) -> None:
        self.validations.append({"step": self.step, **scores})
        best = best_first(self.validations, self.best_metric)[0]
        self.best_step = best["step"]
        self.best_loss, self.best_accuracy = best.get("loss"), best.get("accuracy")


def best_first(validations: list[Scores], metric: str) -> list[Scores]:
    """Of equals the later comes first, as it has trained longer. One without a score comes last."""
    sign = -1 if higher_is_better(metric) else 1
    return sorted(
        validations, key=lambda v: (sign * v[metric] if metric in v else math.inf, -v["step"])
    )
