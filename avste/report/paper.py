"""The figures that the AV-STE paper prints in its Tables 1, 6, 7 and 8, to show beside ours."""

import csv
import functools
from importlib.resources import files

from avste.evaluation.results import MIMI, Results


def published(results: Results, system: str, metric: str, source: str) -> dict[str, str] | None:
    """The paper's row for the same variant, if it has one, by `clean`, SNR and `mean`."""
    model = results.about["model"]
    variant = (MIMI, "") if system == MIMI else (model["fusion"]["name"], model["modalities"])
    as_in_paper = (
        (model["video"]["name"], model["head"]["name"], model["mimi_input"])
        == ("resnet", "token", False)
        and (model["lookahead_frames"], model["lookahead_scope"]) == (4, "layer")
        and model["logits"] != "distance"
    )
    if system != MIMI and not as_in_paper:
        return None
    corpus = "Seamless" if "seamless" in results.manifest.lower() else "LRS3"
    return _rows().get((metric, corpus, *variant, source))


@functools.cache
def _rows() -> dict[tuple[str, ...], dict[str, str]]:
    lines = files("avste.report").joinpath("paper.csv").read_text().splitlines()
    return {tuple(row.values())[:5]: row for row in csv.DictReader(lines)}
