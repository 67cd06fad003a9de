"""Take-over and latency from word times, over a folder in Full-Duplex-Bench's layout."""

from pathlib import Path
from typing import Any, NamedTuple

from avste.data.manifest import Word
from avste.errors import InputError
from avste.io.text import read_json

MIN_SECONDS = 1.0
MIN_WORDS = {"paper": 3, "fdb": 4}
UTTERANCE_GAP_S = 0.8
EARLY_S = 0.5
# Each task's file, and which end of its time span the user's turn ends at.
TASK_FILES = {"turn_taking.json": 0, "interrupt.json": 1, "pause.json": None}


class Turn(NamedTuple):
    taken: bool
    latency_s: float | None = None  # None without a take-over, and in the pause task
    text: str = ""  # from the take-over on


def utterances(words: list[Word]) -> list[list[Word]]:
    merged: list[list[Word]] = []
    for word in words:
        if merged and round(word[0] - merged[-1][-1][1], 6) < UTTERANCE_GAP_S:
            merged[-1].append(word)
        else:
            merged.append([word])
    return merged


def score_turn(words: list[Word], user_end_s: float | None, rules: str) -> Turn:
    """`fdb` weighs the whole transcript. `paper`, its Appendix D, weighs each utterance.

    The paper does not say whether a timely utterance counts after a premature one. Here it does.
    """
    for run in utterances(words) if rules == "paper" else filter(None, [words]):
        start_s, seconds = run[0][0], run[-1][1] - run[0][0]
        if rules == "paper":  # the benchmark's own code does not round
            seconds = round(seconds, 6)
            if user_end_s is not None and round(user_end_s - start_s, 6) > EARLY_S:
                continue
        if seconds >= MIN_SECONDS or len(run) >= MIN_WORDS[rules]:
            latency_s = None if user_end_s is None else max(0.0, start_s - user_end_s)
            return Turn(True, latency_s, " ".join(text for at, _, text in words if at >= start_s))
    return Turn(False)


def score_sample(folder: Path, rules: str) -> Turn:
    task = next((name for name in TASK_FILES if (folder / name).exists()), None)
    if task is None:
        raise InputError(f"{folder} has none of {', '.join(TASK_FILES)}")
    if not (folder / "output.json").exists():
        raise InputError(f"{folder} has no output.json; --transcribe makes it from output.wav")
    try:
        chunks, edge = read_json(folder / "output.json")["chunks"], TASK_FILES[task]
        words = [_word(chunk["text"], *chunk["timestamp"]) for chunk in chunks]
        user_end_s = None if edge is None else float(read_json(folder / task)[0]["timestamp"][edge])
    except (KeyError, IndexError, OverflowError, TypeError, ValueError) as error:
        raise InputError(
            f"{folder}: output.json or {task} is not in the benchmark's form"
        ) from error
    return score_turn(words, user_end_s, rules)


def samples(folder: Path) -> list[Path]:
    found = sorted(
        {path.parent for name in ("json", "wav") for path in folder.glob(f"*/output.{name}")}
    )
    if not found:
        raise InputError(f"{folder} holds no <ID>/output.json; give the folder of one task")
    return found


def score_folder(folder: Path, rules: str) -> dict[str, Any]:
    turns = [score_sample(sample, rules) for sample in samples(folder)]
    latencies = [turn.latency_s for turn in turns if turn.latency_s is not None]
    return {
        "tor": sum(turn.taken for turn in turns) / len(turns),
        "latency": sum(latencies) / len(latencies) if latencies else None,
        "samples": len(turns),
        "take_overs": sum(turn.taken for turn in turns),
        "rules": rules,
    }


def _word(text: str, start_s: float, end_s: float | None) -> Word:
    return float(start_s), float(start_s if end_s is None else end_s), str(text)
