"""95% intervals over clips, speakers and seeds. All conditions of a clip are drawn together."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.special import ndtri, stdtrit

RESAMPLES = 2000
BLOCK = 100  # resamples at a time, so that memory does not grow with their number
# Two or three speakers say next to nothing of how speakers vary, so their clips are resampled.
MIN_SPEAKERS = 5

# [clips, conditions, 2]: a count and what it is counted out of; zeros where a clip has no score.
Counts = NDArray[np.float64]


@dataclass(frozen=True)
class Estimate:
    """NaN where there was nothing to average, or too little for an interval."""

    value: float
    low: float
    high: float
    decimals: int = 1
    spread: float = math.nan  # the standard deviation over seeds, where there are several

    def __iter__(self) -> Iterator[float]:
        return iter((self.value, self.low, self.high))

    def __str__(self) -> str:
        return " ".join(self.text()).strip()

    def text(self, sign: str = "-") -> tuple[str, str]:
        """The value with its spread, and its interval. `sign` is a format specification's."""
        if math.isnan(self.value):
            return "none", ""
        value, low, high = (f"{number:{sign}.{self.decimals}f}" for number in self)
        spread = "" if math.isnan(self.spread) else f" ± {self.spread:.{self.decimals}f}"
        return value + spread, "" if math.isnan(self.low) else f"[{low}, {high}]"

    @property
    def excludes_zero(self) -> bool:
        return self.low > 0 or self.high < 0


def estimate(counts: Counts, minus: Counts | None = None, percent: bool = True) -> Estimate:
    """The mean over conditions of the pooled ratio; with `minus`, its paired difference."""

    def statistic(weights: NDArray[np.float64]) -> NDArray[np.float64]:
        ratio = _mean_ratio(weights, counts) - (0 if minus is None else _mean_ratio(weights, minus))
        return ratio * (100 if percent else 1)

    return bootstrap(statistic, len(counts), decimals=1 if percent else 2)


def estimate_over_seeds(
    seeds: Sequence[Counts],
    speakers: Sequence[str | None],
    minus: Sequence[Counts] = (),
    same_seeds: bool = False,
    percent: bool = True,
) -> Estimate:
    """The mean over a system's `seeds`, or its difference from those of `minus` on the same clips.

    The interval has two parts, whose margins add in quadrature. That of the test set is a bootstrap
    over speakers or clips, and that of the training is Student's t over the seeds. A bootstrap of
    three seeds would be less than half as wide as it should be. With `same_seeds`, the two systems
    are compared seed by seed.
    """
    sides = [np.stack(side, axis=1) for side in (seeds, minus) if side]  # [clips, seeds, ...]
    if enough_speakers(speakers):
        sides = [_add_up_speakers(side, speakers) for side in sides]
    scored = np.any([side.any(axis=(1, 2, 3)) for side in sides], axis=0)
    if not (units := int(scored.sum())):
        return Estimate(math.nan, math.nan, math.nan)
    pooled = [side[scored].reshape(units, -1, 2) for side in sides]
    tested = estimate(pooled[0], pooled[1] if minus else None, percent)

    scale, everything = 100 if percent else 1, np.ones((1, len(speakers)))
    values = [
        scale * np.concatenate([_mean_ratio(everything, counts) for counts in side])
        for side in (seeds, minus)
        if len(side) > 1
    ]
    if same_seeds and len(values) == 2:
        values = [values[0] - values[1]]
    margin = math.hypot(*(_student(len(x)) * x.std(ddof=1) / math.sqrt(len(x)) for x in values))
    # A bootstrap of few units is too narrow by what sets Student's interval apart from the normal.
    widening = math.nan
    if units > 1:
        widening = _student(units) / float(ndtri(0.975)) * math.sqrt(units / (units - 1))
    low = tested.value - math.hypot(widening * (tested.value - tested.low), margin)
    high = tested.value + math.hypot(widening * (tested.high - tested.value), margin)
    if minus:
        return Estimate(tested.value, low, high, tested.decimals)
    sums, out_of = pooled[0].T
    if percent and ((sums >= 0) & (sums <= out_of)).all():  # a share
        low, high = np.clip([low, high], 0, 100).tolist()
    spread = float(values[0].std(ddof=1)) if values else math.nan
    return Estimate(tested.value, low, high, tested.decimals, spread)


def enough_speakers(speakers: Sequence[str | None]) -> bool:
    """Whether intervals over clips of these `speakers` resample speakers, and not clips."""
    return len({*speakers} - {None}) >= MIN_SPEAKERS


def bootstrap(
    statistic: Callable[[NDArray[np.float64]], NDArray[np.float64]], clips: int, decimals: int = 1
) -> Estimate:
    """`statistic` takes how often each clip was drawn, `[resamples, clips]`."""
    random = np.random.default_rng(0)
    value = float(statistic(np.ones((1, clips)))[0])
    if np.isnan(value):
        return Estimate(value, value, value)
    chances = [1 / clips] * clips
    draws = (random.multinomial(clips, chances, BLOCK) for _ in range(RESAMPLES // BLOCK))
    resampled = np.concatenate([statistic(weights.astype(float)) for weights in draws])
    low, high = np.nanpercentile(resampled, [2.5, 97.5])
    return Estimate(value, float(low), float(high), decimals)


def _student(count: int) -> float:
    return float(stdtrit(count - 1, 0.975))


def _add_up_speakers(counts: Counts, speakers: Sequence[str | None]) -> Counts:
    """A clip that names no speaker stands alone."""
    places: dict[str | int, int] = {}
    rows = [places.setdefault(speaker or n, len(places)) for n, speaker in enumerate(speakers)]
    totals = np.zeros((len(places), *counts.shape[1:]))
    np.add.at(totals, rows, counts)
    return totals


def _mean_ratio(weights: NDArray[np.float64], counts: Counts) -> NDArray[np.float64]:
    totals = np.tensordot(weights, counts, axes=1)
    with np.errstate(invalid="ignore", divide="ignore"):
        ratios = np.where(totals[..., 1] > 0, totals[..., 0] / totals[..., 1], np.nan)
    return np.asarray(ratios.mean(axis=1))
