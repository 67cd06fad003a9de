"""The `results.json` of earlier format versions, brought up to the next. `clips.jsonl` stays."""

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
LOWER_IS_BETTER = dict.fromkeys(["wer", "leak", "lost"], True) | dict.fromkeys(
    ["acoustic_untouched", "acoustic_untouched_in_words", "kept"], None
)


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


def results_from_v2(about: dict[str, Any]) -> dict[str, Any]:
    """Version 2 did not say which way a metric is better, and kept no fields of its clips."""
    for name, metric in about.get("metrics", {}).items():
        metric["lower_is_better"] = LOWER_IS_BETTER.get(name, False)
    return about
