"""The scores of one pass of validation."""

import math
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple


class Score(NamedTuple):
    """What a mean is of."""

    metric: str
    source: str | None = None  # of the noise in the clips that it covers; None is all clips
    plain_mimi: bool = False  # True: of Mimi on the mixtures, without the model


def higher_is_better(metric: str) -> bool:
    return metric in ("accuracy", "acoustic_accuracy")


@dataclass
class Validation:
    means: dict[Score, float]  # over tokens; all are finite

    @classmethod
    def of(cls, totals: Iterable[tuple[Score, list[float]]]) -> "Validation | None":
        """From the batches' sums and counts of tokens; None if there are none."""
        parts = defaultdict(list)
        for key, total in totals:
            parts[key].append(total)
        added = {key: [*map(sum, zip(*pairs, strict=True))] for key, pairs in parts.items()}
        means = {key: x / count for key, (x, count) in added.items() if count and math.isfinite(x)}
        return cls(means) if parts else None

    @property
    def overall(self) -> dict[str, float]:
        """The model's scores over all clips."""
        return {key.metric: mean for key, mean in self.means.items() if key == Score(key.metric)}

    @property
    def loss(self) -> float:
        return self.means.get(Score("loss"), math.nan)

    @property
    def sources(self) -> list[str]:
        return sorted({key.source for key in self.means if key.source is not None})

    def describe(self, metrics: list[str], source: str | None = None) -> str:
        """Such as `loss 2.310, accuracy 51.0% (plain Mimi 34.7%)`."""
        parts = []
        for metric in metrics:
            style = ".1%" if higher_is_better(metric) else ".3f"
            own, plain = (self.means.get(Score(metric, source, side)) for side in (False, True))
            if own is not None:
                beside = "" if plain is None else f" (plain Mimi {plain:{style}})"
                parts.append(f"{metric} {own:{style}}{beside}")
        return ", ".join(parts)
