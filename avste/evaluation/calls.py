"""Metrics of a call: what comes through the speaker's pauses, and what is lost of their speech."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from torch import Tensor

from avste.data.lip_cue import widen
from avste.evaluation.metrics import Metric, register_metric
from avste.evaluation.systems import Outcome
from avste.evaluation.tokens import token_levels_db
from avste.options.registry import NonNegative
from avste.rates import FPS, FRAMES_PER_TOKEN


@register_metric("leak")
class Leak(Metric):
    """The steps of a scene's pauses whose codes decode to sound."""

    @dataclass
    class Options:
        after_s: NonNegative = 0.5  # from the start of a pause
        above_dbfs: float = -46.0

    title = "Leak: steps of the speaker's pauses that hold sound (%)"
    percent = True
    lower_is_better = True

    def score(self, outcome: Outcome, codes: Tensor) -> tuple[float, float] | None:
        spoken = np.concatenate([[True], ~outcome.paused])  # an opening pause has a start too
        counted = ~widen(spoken, 0, round(self.options.after_s * FPS))[1:]
        whole = len(counted) // FRAMES_PER_TOKEN
        steps = counted[: whole * FRAMES_PER_TOKEN].reshape(whole, FRAMES_PER_TOKEN).all(1)
        levels_db = token_levels_db(self.systems.decode(codes))[:whole]
        return _share(levels_db[steps] > self.options.above_dbfs)


@register_metric("lost")
class Lost(Metric):
    """The loud steps of the speaker that come out far too quiet."""

    @dataclass
    class Options:
        above_dbfs: float = -30.0
        too_quiet_db: NonNegative = 15.0

    title = "Lost: steps of the speaker's own speech that come out too quiet (%)"
    percent = True
    lower_is_better = True

    def score(self, outcome: Outcome, codes: Tensor) -> tuple[float, float] | None:
        wanted_db = token_levels_db(outcome.speech)
        shortfall_db = wanted_db - token_levels_db(self.systems.decode(codes))
        return _share(
            shortfall_db[wanted_db > self.options.above_dbfs] >= self.options.too_quiet_db
        )


def _share(hits: NDArray[np.bool_]) -> tuple[int, int] | None:
    return (int(hits.sum()), len(hits)) if len(hits) else None
