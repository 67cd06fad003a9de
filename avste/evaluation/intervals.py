"""95% intervals by resampling clips. All conditions of a clip are drawn together."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

RESAMPLES = 2000
BLOCK = 100  # resamples at a time, so that memory does not grow with their number

# [clips, conditions, 2]: a count and what it is counted out of; zeros where a clip has no score.
Counts = NDArray[np.float64]


class Estimate(NamedTuple):
    """In percent, or in points for a difference."""

    value: float
    low: float
    high: float

    def __str__(self) -> str:
        return f"{self.value:.1f} [{self.low:.1f}, {self.high:.1f}]"

    @property
    def excludes_zero(self) -> bool:
        return self.low > 0 or self.high < 0


def estimate(counts: Counts, minus: Counts | None = None) -> Estimate:
    """The mean over conditions of the pooled ratio; with `minus`, its paired difference."""

    def statistic(weights: NDArray[np.float64]) -> NDArray[np.float64]:
        return _mean_ratio(weights, counts) - (0 if minus is None else _mean_ratio(weights, minus))

    clips, random = len(counts), np.random.default_rng(0)
    draws = (
        random.multinomial(clips, [1 / clips] * clips, BLOCK) for _ in range(RESAMPLES // BLOCK)
    )
    resampled = np.concatenate([statistic(weights.astype(float)) for weights in draws])
    low, high = np.nanpercentile(resampled, [2.5, 97.5])
    return Estimate(float(statistic(np.ones((1, clips)))[0]), float(low), float(high))


def _mean_ratio(weights: NDArray[np.float64], counts: Counts) -> NDArray[np.float64]:
    totals = np.tensordot(weights, counts, axes=1)
    with np.errstate(invalid="ignore", divide="ignore"):
        ratios = np.where(totals[..., 1] > 0, totals[..., 0] / totals[..., 1], np.nan)
    return np.asarray(100 * ratios.mean(axis=1))
