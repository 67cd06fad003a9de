"""The `results.json` of format version 1, brought up to today's. Its `clips.jsonl` is unchanged."""

from typing import Any

from avste.model.migrations import model_from_v1

TITLES = {
    "tokens": {
        "accuracy": "Semantic-token accuracy (%)",
        "accuracy_in_words": "Semantic-token accuracy inside words (%)",
        "acoustic_untouched": "Tokens whose seven acoustic codes are left as Mimi gave them (%)",
        "acoustic_untouched_in_words": "Tokens inside words whose acoustic codes are left (%)",
    },
    "wer": {"wer": "Word error rate after decoding (%)"},
}


def results_from_v1(about: dict[str, Any]) -> dict[str, Any]:
    """Version 1 had a fixed set of metrics for each kind, and no record of its code."""
    about = about | {"code": None}
    about["config"].get("trainer", {}).pop("tuned", None)  # in the results of a voice
    if about["kind"] not in TITLES:
        return about
    titles, restores = TITLES[about["kind"]], about["model"]["name"] == "avste"
    return about | {
        "config": about["config"] | {"metrics": {name: {} for name in titles}},
        "model": model_from_v1(about["model"]),
        "metrics": {
            name: {"title": title, "percent": True}
            for name, title in titles.items()
            if restores or not name.startswith("acoustic")
        },
    }
