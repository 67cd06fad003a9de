import json
from pathlib import Path

import pytest
from helpers import avste, refusal

from avste.evaluation.dialogue.turns import score_turn


def words(*spans):
    return [(start, end, f"w{n}") for n, (start, end) in enumerate(spans)]


def quick(count, start=5.0):
    return words(*[(start + 0.1 * n, start + 0.1 * n + 0.1) for n in range(count)])


@pytest.mark.parametrize(
    ("said", "by_paper", "by_fdb"),
    [
        ([], None, None),
        (words((5.0, 5.99)), None, None),  # one second
        (words((5.0, 6.0)), 1.0, 1.0),
        (quick(2), None, None),  # three words for the paper, four for the benchmark
        (quick(3), 1.0, None),
        (quick(4), 1.0, 1.0),
        (words((5.0, 5.2), (5.99, 6.1)), 1.0, 1.0),  # the gap that splits utterances
        (words((5.0, 5.2), (6.0, 6.1)), None, 1.0),
        (quick(4, start=3.5), 0.0, 0.0),  # half a second early
        (quick(4, start=3.49), None, 0.0),
        (quick(4, start=1.0) + quick(4, start=6.0), 2.0, 0.0),
        (words((4.2, 4.4)) + quick(4, start=6.0), 2.0, 0.2),  # a backchannel first
    ],
)
def test_each_threshold_from_either_side(said, by_paper, by_fdb):
    for rules, latency_s in (("paper", by_paper), ("fdb", by_fdb)):
        turn = score_turn(said, 4.0, rules)
        assert (turn.taken, turn.latency_s) == (latency_s is not None, pytest.approx(latency_s))


def scores(folder, rules, capsys):
    avste("eval", "turns", folder, "--rules", rules, "--json")
    printed = json.loads(capsys.readouterr().out)
    return printed["tor"], printed["latency"]


@pytest.mark.parametrize(
    ("task", "latency_s"),
    [("pause_handling", None), ("smooth_turn_taking", 1.35), ("user_interruption", 4.08)],
)
@pytest.mark.parametrize("rules", ["fdb", "paper"])
def test_the_benchmarks_own_results(shared, task, latency_s, rules, capsys):
    folder = shared / f"data/full_duplex_bench/{task}_example"
    assert scores(folder, rules, capsys) == (1.0, pytest.approx(latency_s, abs=1e-9))


def test_no_take_over_is_no_latency_and_an_open_end_is_tolerated(capsys):
    def sample(name, spans):
        Path("task", name).mkdir(parents=True)
        chunks = [{"text": "a", "timestamp": span} for span in spans]
        Path("task", name, "output.json").write_text(json.dumps({"chunks": chunks}))
        Path("task", name, "turn_taking.json").write_text('[{"timestamp": [1.0, 1.5]}]')

    sample("silent", [])
    assert scores("task", "fdb", capsys) == (0.0, None)
    sample("late", [[3.0, 3.5], [4.0, None]])
    assert scores("task", "fdb", capsys) == (0.5, 2.0)
    sample("broken", [["soon"]])
    assert "not in the benchmark's form" in refusal("eval", "turns", "task")
    assert "holds no <ID>/output.json" in refusal("eval", "turns", ".")
