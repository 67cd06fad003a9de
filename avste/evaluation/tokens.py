"""Metrics that compare tokens."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from avste.data.lip_cue import frame_levels_db
from avste.data.manifest import Clip
from avste.evaluation.metrics import Metric, register_metric
from avste.evaluation.systems import Outcome, Systems
from avste.media.audio import Audio
from avste.options.registry import NonNegative
from avste.rates import SAMPLES_PER_TOKEN, TOKEN_MS


class TokenShare(Metric):
    """The base of those that give the share of a clip's tokens for which something holds."""

    percent = True
    words_only = False

    def holds(self, outcome: Outcome, codes: Tensor) -> Tensor:
        """`[tokens]` bool."""
        raise NotImplementedError

    def score(self, outcome: Outcome, codes: Tensor) -> tuple[float, float] | None:
        if self.words_only and not outcome.clip.words:
            return None
        hits = self.holds(outcome, codes)
        if self.words_only:
            hits = hits[in_words(outcome.clip, len(hits))]
        return int(hits.sum()), len(hits)


@register_metric("accuracy")
class Accuracy(TokenShare):
    """Semantic tokens that equal Mimi's for the clean audio."""

    title = "Semantic-token accuracy (%)"

    def holds(self, outcome: Outcome, codes: Tensor) -> Tensor:
        return codes[0] == outcome.clean[0]


@register_metric("accuracy_in_words")
class AccuracyInWords(Accuracy):
    """The same over the tokens inside words, for clips with word times."""

    title = "Semantic-token accuracy inside words (%)"
    words_only = True


@register_metric("acoustic_untouched")
class AcousticUntouched(TokenShare):
    """Tokens whose acoustic codes are still Mimi's. It is shown for models that can change them."""

    title = "Tokens whose seven acoustic codes are left as Mimi gave them (%)"
    lower_is_better = None

    def __init__(self, name: str, options: Any, systems: Systems) -> None:
        super().__init__(name, options, systems)
        self.shown = systems.enhancer is None or systems.enhancer.network.changes_acoustic_codes

    def holds(self, outcome: Outcome, codes: Tensor) -> Tensor:
        return (codes[1:] == outcome.mimi[1:]).all(dim=0)


@register_metric("acoustic_untouched_in_words")
class AcousticUntouchedInWords(AcousticUntouched):
    """The same over the tokens inside words."""

    title = "Tokens inside words whose acoustic codes are left (%)"
    words_only = True


@register_metric("kept")
class Kept(TokenShare):
    """Semantic tokens of speech that are still Mimi's. On clean clips, the rest is harm."""

    @dataclass
    class Options:
        within_db: NonNegative = 20.0  # of the loudest token; quieting a room is no harm

    title = "Semantic tokens of speech that are kept as Mimi gave them (%)"
    lower_is_better = None  # in noise, changing them is the aim

    def holds(self, outcome: Outcome, codes: Tensor) -> Tensor:
        levels_db = token_levels_db(outcome.speech)
        return (codes[0] == outcome.mimi[0])[levels_db >= levels_db.max() - self.options.within_db]


def token_levels_db(audio: Audio) -> NDArray[np.float32]:
    return frame_levels_db(audio, SAMPLES_PER_TOKEN)


def in_words(clip: Clip, tokens: int) -> Tensor:
    """`[tokens]` bool: whether the middle of each token lies inside a word."""
    middles_ms = (torch.arange(tokens)[:, None] + 0.5) * TOKEN_MS
    starts_ms, ends_ms = torch.tensor(
        [[round(1000 * t) for t in w[:2]] for w in clip.words or []]
    ).T
    return ((starts_ms <= middles_ms) & (middles_ms < ends_ms)).any(dim=1)
