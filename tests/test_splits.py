"""Valid and test have speakers of their own, and no clip ever changes its split."""

from collections import Counter

import pytest
from hypothesis import given
from hypothesis import strategies as st

from avste.data.splits import Placed, divide

CORPORA = st.lists(st.integers(1, 30), min_size=1, max_size=25)  # clips of each speaker


def corpus(sizes):
    return {f"s{s}/{n}": f"s{s}" for s, size in enumerate(sizes) for n in range(size)}


def speakers_of(splits, split):
    return {id.split("/")[0] for id in splits if splits[id] == split}


def assert_no_shared_speaker(splits):
    sets = [speakers_of(splits, split) for split in ("train", "valid", "test")]
    assert sum(map(len, sets)) == len(set.union(*sets))


@given(CORPORA.filter(lambda sizes: len(sizes) >= 3))
def test_with_three_speakers_or_more_each_split_has_its_own(sizes):
    splits = divide(corpus(sizes), {})
    assert set(splits.values()) == {"train", "valid", "test"}
    assert_no_shared_speaker(splits)


@given(before=CORPORA, added=CORPORA)
def test_a_growing_corpus_moves_no_clip_and_starts_no_leak(before, added):
    first = divide(corpus(before), {})
    placed = {id: Placed(split, id.split("/")[0]) for id, split in first.items()}
    second = divide(corpus(before) | corpus(added), placed)
    assert first.items() <= second.items()
    if len(before) >= 3:
        assert_no_shared_speaker(second)


def test_a_large_corpus_has_the_stated_shares_and_needs_no_memory_to_keep_them():
    small, large = (divide({str(n): None for n in range(count)}, {}) for count in (1000, 1500))
    assert small.items() <= large.items()
    shares = {split: count / 1500 for split, count in Counter(large.values()).items()}
    assert shares == pytest.approx({"train": 0.85, "valid": 0.05, "test": 0.1}, abs=0.02)


@pytest.mark.parametrize("main", range(12))
def test_a_speaker_who_is_most_of_the_corpus_is_trained_on(main):
    splits = divide(corpus([200 if s == main else 3 for s in range(12)]), {})
    assert splits[f"s{main}/0"] == "train"
