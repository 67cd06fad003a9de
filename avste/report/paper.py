"""The figures that the AV-STE paper prints in its Tables 1, 6, 7 and 8, to show beside ours."""

import csv
import functools
import re
from importlib.resources import files
from pathlib import Path
from typing import Any

from avste.evaluation.results import MIMI, Results
from avste.report.comparison import SAME_MIXTURES

CORPORA = {"lrs3": "LRS3", "seamless": "Seamless", "grid": "GRID"}  # by their folders


def published(results: Results, system: str, metric: str, source: str) -> dict[str, str] | None:
    """The paper's row for the same corpus and variant, if any, by `clean`, SNR and `mean`."""
    config, model = results.about["config"], results.about.get("model")
    # The paper's WER is against Whisper's own transcript, which is another quantity than ours.
    if not (corpus := _corpus(results)) or (metric == "wer" and config["protocol"] != "authors"):
        return None
    if system == MIMI:
        return _rows().get((metric, corpus, MIMI, "", source))
    if (
        model
        and _as_in_paper(model)
        and (config["video"], config["lookahead_ms"]) == ("intact", None)
    ):
        return _rows().get((metric, corpus, model["fusion"]["name"], model["modalities"], source))
    return None


def _corpus(results: Results) -> str | None:
    """The corpus whose test clips these are, as they are, by the name of their folder."""
    config, manifest = results.about["config"], Path(results.manifest)
    unchanged = all(
        config.get(key, SAME_MIXTURES[key]) == SAME_MIXTURES[key] for key in ("scenes", "audio")
    )
    if not (unchanged and config["split"] == "test" and manifest.stem.startswith("test")):
        return None
    return CORPORA.get(re.split(r"[\W_]", manifest.parent.name.lower())[0])


def _as_in_paper(model: dict[str, Any]) -> bool:
    return (
        (model["video"]["name"], model["head"]["name"]) == ("resnet", "token")
        and not (model["mask"] or model["mimi_input"])
        and (model["lookahead_frames"], model["lookahead_scope"]) == (4, "layer")
        and model["logits"] != "distance"
    )


@functools.cache
def _rows() -> dict[tuple[str, ...], dict[str, str]]:
    lines = files("avste.report").joinpath("paper.csv").read_text().splitlines()
    return {tuple(row.values())[:5]: row for row in csv.DictReader(lines)}
