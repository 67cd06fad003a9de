"""How the figures were made, in words: for a section, and for the caption of each table."""

import json
from collections.abc import Sequence
from pathlib import Path

from avste.data.config import CLEAN
from avste.data.mixing import Condition
from avste.evaluation.intervals import MIN_SPEAKERS, enough_speakers
from avste.report.comparison import SAME_MIXTURES, Comparison, System
from avste.report.paper import CORPORA


def section_method(comparison: Comparison) -> str:
    about, config = comparison.first.about, comparison.first.about["config"]
    notes = [
        f"{_clips(comparison)} from {comparison.first.manifest},",
        f"{len(comparison.skipped)} skipped.",
        f"The seed of the mixtures is {config['noise']['seed']}.",
    ]
    for source in sorted({*comparison.sources} - {CLEAN}):
        if f"noise/{source}" in about["digests"]:
            manifests = config["noise"]["sources"][source]
            notes.append(f"Source {source}: {manifests[config['split']] or manifests['train']}.")
    changed = {k: config[k] for k, unset in SAME_MIXTURES.items() if config.get(k, unset) != unset}
    if scenes := changed.pop("scenes", None):
        notes.append(f"Each clip is a scene, with pauses of up to {scenes['max_pause_s']:g} s.")
    notes += [f"{key}: {json.dumps(value)}." for key, value in changed.items()]
    authors = config["protocol"] == "authors"
    if comparison.kind == "dialogue":
        notes.append(_dialogue(comparison))
    else:
        notes.append("The authors' protocol: mean over clips." if authors else "Pooled over clips.")
    if "whisper" in about:
        reference = "its own transcript of the clean audio" if authors else "the true text"
        notes.append(f"{about['whisper']} against {reference}; normaliser: {about['normaliser']}.")
    return " ".join(notes)


def value_note(comparison: Comparison, systems: Sequence[System], in_groups: bool = False) -> str:
    """For a table of `systems`. With `in_groups`, each row has only some of the clips."""
    seeds = _seeds(systems)
    spread = f" Figures with ± are the mean and standard deviation over {seeds}." if seeds else ""
    return f"{_test_set(comparison)}{spread} {_intervals(comparison, systems, in_groups)}"


def difference_note(
    comparison: Comparison, pairs: Sequence[tuple[System, System]], in_groups: bool = False
) -> str:
    seeded = [(a, b) for a, b in pairs if min(len(a.entries), len(b.entries)) > 1]
    matched, pairing = [a.has_seeds_of(b) for a, b in seeded], "on the same mixtures"
    if any(matched):
        pairing += ", seed by seed" + ("" if all(matched) else " where both have the same seeds")
    intervals = _intervals(comparison, [system for pair in pairs for system in pair], in_groups)
    return (
        f"{_test_set(comparison)} Systems are compared {pairing}. {intervals} "
        "n.s. marks an interval that includes zero."
    )


def describe_condition(condition: Condition) -> str:
    return condition.source + ("" if condition.snr_db is None else f" at {condition.snr_db:g} dB")


def _test_set(comparison: Comparison) -> str:
    folder, name = Path(comparison.first.manifest).parent.name, comparison.name or ""
    if folder.lower() not in name.lower():
        name = CORPORA.get(folder, folder) + f" ({name})" * bool(name)
    averaged = comparison.first.about["config"]["protocol"] == "authors"
    protocol = ", under the authors' protocol" * (averaged and "protocol" not in name)
    return f"Test set: {f'{name}, ' if name else ''}{_clips(comparison)}{protocol}."


def _unit(comparison: Comparison) -> str:
    return "scene" if comparison.first.about["config"].get("scenes") else "clip"


def _clips(comparison: Comparison) -> str:
    speakers = _speakers(comparison)
    of = f" of {_count(speakers, 'speaker')}" if speakers else ""
    return _count(len(comparison.speakers), _unit(comparison)) + of


def _intervals(comparison: Comparison, systems: Sequence[System], in_groups: bool) -> str:
    units, limits = f"{_unit(comparison)}s", []
    if enough_speakers(comparison.speakers):
        units = "speakers"
        units += f" (over clips in a group of under {MIN_SPEAKERS} speakers)" if in_groups else ""
    elif speakers := _speakers(comparison):
        limits.append("other speakers" + (", as these are too few to resample" * (speakers > 1)))
    else:
        limits.append("other speakers, as no speaker is known")
    method = f"Brackets are 95% intervals from a bootstrap over {units} with a t correction"
    if seeds := _seeds(systems):
        method += f", combined with a t interval over the {seeds}"
    else:
        limits.insert(0, "other training seeds")
    return f"{method}." + (f" They do not cover {' or '.join(limits)}." if limits else "")


def _seeds(systems: Sequence[System]) -> str:
    """How many the systems have that have several."""
    counts = sorted({len(system.entries) for system in systems} - {1})
    return f"{' or '.join(map(str, counts))} seeds" if counts else ""


def _speakers(comparison: Comparison) -> int:
    return len({*comparison.speakers} - {None})


def _count(count: int, noun: str) -> str:
    return f"{count} {noun}{'s' * (count != 1)}"


def _dialogue(comparison: Comparison) -> str:
    config = comparison.first.about["config"]
    delay = "spliced in without delay, as the authors do"
    if config["protocol"] == "ours":
        delay = "delayed by its look-ahead, which latency includes"
    judge = f" Judge: {config['judge']['model']}." if config["judge"]["enabled"] else ""
    return (
        f"Dialogue model: {config['moshi']}. AV-STE's tokens are {delay}. Lead-in "
        f"{config['lead_in_tokens']} and tail {config['tail_tokens']} tokens of 80 ms. Word times: "
        f"{config['recogniser']}; rules: {config['rules']}.{judge}"
    )
