"""Dividing a corpus into train, valid and test, so that no speaker is in two of them.

A speaker's split comes from a hash of the name, so it does not depend on the rest of the corpus.
What an earlier run has assigned always stands.
"""

import hashlib
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from avste.data.config import SPLITS

SHARES = {"test": 0.10, "valid": 0.05}  # the rest is for training
FOLDER_NAMES = {split: split for split in SPLITS} | {
    "training": "train",
    "val": "valid",
    "validation": "valid",
    "dev": "valid",
    "testing": "test",
}


class Placed(NamedTuple):
    split: str
    speaker: str | None


def named_by_folders(id: str) -> tuple[str | None, str | None]:
    """The split and the speaker of a clip that lies at `[split/][speaker/]name`."""
    folders = id.split("/")[:-1]
    split = FOLDER_NAMES.get(folders[0].lower()) if folders else None
    return split, next(iter(folders[1:] if split else folders), None)


def recording_of(id: str) -> str:
    """A clip that was cut from a recording has the recording's id, and a number after it."""
    return re.sub(r"[_/]\d+$", "", id)


def divide(
    speakers: Mapping[str, str | None],
    placed: Mapping[str, Placed],
    shares: Mapping[str, float] = SHARES,
) -> dict[str, str]:
    """A split for each id in `speakers`. Clips in `placed` keep theirs, and new ones join them.

    With fewer speakers than splits, each clip is assigned by itself.
    """
    splits_of: dict[str | None, set[str]] = defaultdict(set)
    for split, speaker in placed.values():
        splits_of[speaker].add(split)
    enough = len({*speakers.values(), *splits_of} - {None}) > len(shares)
    splits: dict[str, str] = {}
    groups: dict[str, list[str]] = defaultdict(list)  # of new clips that go to one split together
    for id, speaker in speakers.items():
        by_speaker = enough and speaker is not None and len(splits_of[speaker]) <= 1
        if id in placed:
            splits[id] = placed[id].split
        elif by_speaker and splits_of[speaker]:
            (splits[id],) = splits_of[speaker]
        else:
            groups[str(speaker) if by_speaker else id].append(id)
    counts = Counter(({id: place.split for id, place in placed.items()} | splits).values())
    drawn = _draw({name: len(ids) for name, ids in groups.items()}, counts, shares)
    return splits | {id: drawn[name] for name, ids in groups.items() for id in ids}


def by_hash(names: Iterable[str]) -> list[str]:
    """A shuffle that is the same everywhere."""
    return sorted(names, key=_fraction)


def _draw(
    sizes: dict[str, int], counts: Counter[str], shares: Mapping[str, float]
) -> dict[str, str]:
    """A split for each group of so many clips, given the `counts` that the splits have already."""
    splits = dict.fromkeys(by_hash(sizes), "train")
    counts, total = (
        counts + Counter(train=sum(sizes.values())),
        counts.total() + sum(sizes.values()),
    )

    def hold_out(name: str, split: str) -> None:
        splits[name] = split
        counts.update({"train": -sizes[name], split: sizes[name]})

    def can_spare(name: str) -> bool:
        return counts["train"] - sizes[name] >= total / 2

    start = 0.0
    for split, share in shares.items():
        for name in splits:
            if start <= _fraction(name) < start + share and can_spare(name):
                hold_out(name, split)
        start += share
        # In a small corpus, the hashes can leave a split empty.
        left = [name for name in splits if splits[name] == "train"]
        left = [name for name in left if sizes[name] < counts["train"]]
        if not counts[split] and left and total > len(shares):
            hold_out(next(filter(can_spare, left), min(left, key=sizes.__getitem__)), split)
    return splits


def _fraction(name: str) -> float:
    """A number from 0 to 1 that depends on nothing but the name."""
    digest = hashlib.sha256(name.encode(errors="surrogateescape")).digest()
    return int.from_bytes(digest[:8], "big") / 2**64
