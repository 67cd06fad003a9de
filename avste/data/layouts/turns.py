"""Cutting long recordings into clips, at pauses between timed words."""

from collections.abc import Sequence
from itertools import pairwise

from avste.data.manifest import Word


def cut_at_pauses(words: Sequence[Word], pause_s: float, max_s: float) -> list[list[Word]]:
    """Runs of words between pauses over `pause_s`. A run over `max_s` is cut at its longest."""
    if not words:
        return []
    gaps = [after[0] - before[1] for before, after in pairwise(words)]
    edges = [0, *(index + 1 for index, gap in enumerate(gaps) if gap > pause_s), len(words)]
    todo, runs = list(pairwise(edges)), []
    while todo:
        start, stop = todo.pop()
        if stop - start == 1 or words[stop - 1][1] - words[start][0] <= max_s:
            runs.append(list(words[start:stop]))
            continue
        # Among equal gaps, the one nearest the middle.
        middle = (start + stop) / 2
        cut = max(range(start + 1, stop), key=lambda i: (round(gaps[i - 1], 2), -abs(i - middle)))
        todo += [(start, cut), (cut, stop)]
    return sorted(runs)


def with_margins(runs: list[list[Word]], margin_s: float) -> list[tuple[float, float]]:
    """Each run's start and end, widened by up to `margin_s`, but never into a neighbour's half."""
    middles = [(before[-1][1] + after[0][0]) / 2 for before, after in pairwise(runs)]
    return [
        (max(run[0][0] - margin_s, low), min(run[-1][1] + margin_s, high))
        for run, low, high in zip(runs, [0.0, *middles], [*middles, float("inf")], strict=False)
    ]
