"""The figures that the AV-STE paper prints in its Tables 1, 6, 7 and 8, to show beside ours."""

import csv
import functools
from importlib.resources import files
from typing import Any

from avste.evaluation.results import MIMI, Results


def published(results: Results, system: str, metric: str, source: str) -> dict[str, str] | None:
    """The paper's row for the same variant, if it has one, by `clean`, SNR and `mean`."""
    model = results.about["model"]
    if system != MIMI and not _as_in_paper(model):
        return None
    variant = (MIMI, "") if system == MIMI else (model["fusion"]["name"], model["modalities"])
    corpus = "Seamless" if "seamless" in results.manifest.lower() else "LRS3"
    return _rows().get((metric, corpus, *variant, source))


def _as_in_paper(model: dict[str, Any] | None) -> bool:
    return (
        model is not None
        and (model["video"]["name"], model["head"]["name"]) == ("resnet", "token")
        and not (model["mask"] or model["mimi_input"])
        and (model["lookahead_frames"], model["lookahead_scope"]) == (4, "layer")
        and model["logits"] != "distance"
    )


@functools.cache
def _rows() -> dict[tuple[str, ...], dict[str, str]]:
    lines = files("avste.report").joinpath("paper.csv").read_text().splitlines()
    return {tuple(row.values())[:5]: row for row in csv.DictReader(lines)}
