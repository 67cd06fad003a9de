"""The clips that every system has kept, each as one track below another."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from avste.data.config import CLEAN
from avste.data.mixing import Condition
from avste.evaluation.results import MIMI, Results
from avste.media.audio import read_audio
from avste.rates import SAMPLE_RATE, TOKEN_S
from avste.report import media
from avste.report.comparison import Comparison, System
from avste.report.methods import describe_condition

Key = tuple[str, Condition]


class Kept(NamedTuple):
    """What one evaluation has stored of one example."""

    results: Results
    about: dict[str, Any]

    def file(self, role: str) -> Path | None:
        return media.media_file(self.results, self.about["files"].get(role))


@dataclass
class Track:
    name: str
    notes: list[str]
    player: str  # a video with its sound, or the sound alone
    poster: str | None  # of a video
    spectrogram: str
    traces: dict[str, str] = field(default_factory=dict)  # the points of a line, in seconds


@dataclass
class Example:
    id: str
    condition: str
    text: str | None
    seconds: float
    opens: bool = False  # whether the page starts with it unfolded
    tracks: list[Track] = field(default_factory=list)


def examples(comparison: Comparison) -> tuple[list[Example], list[str]]:
    """The examples, and the names of the systems that have kept none of them."""
    stored = {system: _stored(system.results) for system in comparison.systems[1:]}
    most = max(stored.values(), key=len)
    present = {system: kept for system, kept in stored.items() if kept.keys() & most.keys()}
    keys = [key for key in most if all(key in kept for kept in present.values())]
    shown = [
        _example(comparison, key, {s: kept[key] for s, kept in present.items()}) for key in keys
    ]
    for example in [e for e in shown if e.condition != CLEAN][:1] or shown[:1]:
        example.opens = True
    return shown, [system.name for system in stored if system not in present]


def _stored(results: Results) -> dict[Key, Kept]:
    kept = {
        (about["id"], Condition(about["source"], about["snr_db"])): Kept(results, about)
        for about in results.about["examples"]
    }
    return {
        k: v for k, v in kept.items() if results.row(*k) and v.file("before") and v.file("after")
    }


def _example(comparison: Comparison, key: Key, kept: dict[System, Kept]) -> Example:
    first = next(iter(kept.values()))
    mixture = read_audio(str(first.file("before")))
    top_db = float(media.levels_db(mixture).max())
    seconds = len(mixture) / SAMPLE_RATE
    example = Example(key[0], describe_condition(key[1]), first.about["text"], seconds)

    def add(name: str, notes: list[str], source: Kept, role: str, mouths: Path | None) -> Track:
        sound = read_audio(str(source.file(role)))[: len(mixture)]
        sound = np.pad(sound, (0, len(mixture) - len(sound)))
        if mouths:
            player, poster = media.embed_dubbed(mouths, sound), media.embed_poster(mouths)
        else:
            player, poster = media.embed_file(source.results, source.about["files"][role]), None
        spectrogram = media.embed_spectrogram(sound, top_db)
        example.tracks.append(Track(name, notes, player, poster, spectrogram))
        return example.tracks[-1]

    def having(role: str) -> Kept | None:
        return next((source for source in kept.values() if source.file(role)), None)

    if source := having("clean"):
        add("Clean speech", ["The target"], source, "clean", None)
    intact = (k for k in kept.values() if k.results.about["config"]["video"] == "intact")
    mouths = next(filter(None, (source.file("mouth") for source in intact)), None)
    add("Input", ["What every system was given"], first, "before", mouths)
    if source := having("mimi"):
        notes = ["The input, encoded and decoded", *_scores(comparison, source.results, MIMI, key)]
        add(comparison.plain.name, notes, source, "mimi", None)
    for system, source in kept.items():
        seed = system.entries[0].seed
        notes = [f"Seed {seed}"] if len(system.entries) > 1 and seed is not None else []
        notes += _scores(comparison, source.results, system.key, key)
        track = add(system.name, notes, source, "after", source.file("mouth"))
        for name in ("confidence", "gate"):
            if values := source.about[name]:
                track.traces[name] = _stairs(values)
    return example


def _scores(comparison: Comparison, results: Results, system: str, key: Key) -> list[str]:
    """This clip's first metric, and what the recogniser heard."""
    scores, notes = results.row(*key)[system], []
    metric, about = next(iter(comparison.metrics.items()), ("", {}))
    total, count = scores.get(metric, (0, 0))
    if count and results.about["config"].get("draws", 1) == 1:  # else it is of other mixtures too
        notes.append(f"{about['title']}: {total / count * (100 if about['percent'] else 1):.1f}")
    return notes + ([f"Heard as “{scores['text'].strip()}”"] if "text" in scores else [])


def _stairs(values: list[float]) -> str:
    """A step for each token, with 1 at the top."""
    return " ".join(
        f"{n * TOKEN_S:.2f},{1 - value:.3f} {(n + 1) * TOKEN_S:.2f},{1 - value:.3f}"
        for n, value in enumerate(values)
    )
