"""Dialogues from a two-channel recording: the user on the left, the agent on the right.

A table beside it, with the same name, has the columns role, start, end and text.
"""

from collections.abc import Iterator
from pathlib import Path

from avste.data.layouts.common import MAX_CLIP_S, Job, media_path
from avste.data.layouts.turns import cut_at_pauses
from avste.data.manifest import AGENT, USER, Turn, Word
from avste.data.splits import named_by_folders
from avste.data.tasks import Kept
from avste.duplex.data.conversations import role_of
from avste.duplex.data.speech import spread_words
from avste.duplex.data.synthetic import agent_turn, shifted
from avste.errors import InputError, UnusableClip
from avste.io.text import read_columns
from avste.media.audio import read_stereo, write_audio
from avste.media.resample import resample
from avste.rates import MIMI_SAMPLE_RATE, SAMPLE_RATE, TOKEN_S

TABLE_SUFFIXES = (".tsv", ".csv")
BACKCHANNEL_S = 1.0  # shorter speech that lies within the other side's turn is no turn
RUN_GAP_S = 0.5  # one side's speech is one run across shorter silences
MARGIN_S = 1.0


def write_dialogues(
    job: Job, path: Path, table: Path | None, split: str, exchanges: int
) -> Iterator[Kept]:
    """The recording, cut into dialogues of so many exchanges."""
    if table is None:
        raise UnusableClip("no .tsv or .csv of turns beside it", path)
    channels, rate = read_stereo(path, MAX_CLIP_S)
    seconds = len(channels) / rate
    try:
        pairs = pair_turns(read_segments(table, seconds))
    except (InputError, OSError) as error:
        raise UnusableClip("unreadable table of turns", error) from None
    if not pairs:
        raise UnusableClip("no turn of the user's has an answer", table)
    user = resample(channels[:, 0].copy(), rate, SAMPLE_RATE)
    onsets_s = [*(said[0][0] for said, _ in pairs), seconds + MARGIN_S]
    for first in range(0, len(pairs), exchanges):
        id, last = f"{job.name(path)}/{first // exchanges}", min(first + exchanges, len(pairs))
        after_s = pairs[first - 1][0][-1][1] if first else 0.0
        origin_s, turns = max(after_s, onsets_s[first] - MARGIN_S), []
        for index, (said, reply) in enumerate(pairs[first:last], start=first):
            file = media_path(job.media / "agent", f"{id}-{index}", ".flac")
            spoken = channels[int(reply[0][0] * rate) : int(reply[-1][1] * rate) + 1, 1].copy()
            write_audio(file, resample(spoken, rate, MIMI_SAMPLE_RATE), MIMI_SAMPLE_RATE)
            said, words = shifted(said, -origin_s), shifted(reply, -reply[0][0])
            # Only the user ever overlaps: an early reply is moved to the end of the user's turn.
            start_s = max(reply[0][0] - origin_s, said[-1][1] + TOKEN_S)
            free_s = max(reply[-1][1], onsets_s[index + 1]) - origin_s
            end_s = min(start_s + words[-1][1], max(free_s, start_s + TOKEN_S))
            turns.append(Turn(role=USER, words=said, end_s=said[-1][1]))
            turns.append(agent_turn(file, words, start_s, end_s))
        stop_s = min(origin_s + turns[-1].end_s + MARGIN_S, onsets_s[last])
        audio = user[int(origin_s * SAMPLE_RATE) : int(stop_s * SAMPLE_RATE)]
        yield job.store(split, id, audio, turns=turns, speaker=named_by_folders(job.name(path))[1])


def read_segments(table: Path, seconds: float) -> dict[str, list[Word]]:
    """Each side's words, in order."""
    words: dict[str, list[Word]] = {USER: [], AGENT: []}
    for number, (role, start, end, text) in read_columns(table, ("role", "start", "end", "text")):
        try:
            start_s, end_s = (float(cell.replace(",", ".")) for cell in (start, end))
            if not 0 <= start_s < end_s <= seconds + MARGIN_S:
                raise InputError(f"times must rise, in seconds, within {seconds:.1f} s")
            if text:
                words[role_of(role)] += spread_words(text, start_s, end_s - start_s)
        except ValueError as error:
            raise InputError(f"{table}, line {number}: {error}") from None
    return {role: sorted(spoken) for role, spoken in words.items()}


def pair_turns(words: dict[str, list[Word]]) -> list[tuple[list[Word], list[Word]]]:
    """Each of the user's turns with its reply, less backchannels and what nobody answered."""
    runs = sorted(
        (run, role) for role in words for run in cut_at_pauses(words[role], RUN_GAP_S, MAX_CLIP_S)
    )
    turns: list[list[Word]] = []  # the user's at even places
    for run, role in runs:
        short = run[-1][1] - run[0][0] < BACKCHANNEL_S
        if turns and role == (USER if len(turns) % 2 else AGENT):
            turns[-1] += run
        elif (role == USER and not turns) or (
            turns and not (short and run[-1][1] + RUN_GAP_S < turns[-1][-1][1])
        ):
            turns.append(run)
    return list(zip(turns[::2], turns[1::2], strict=False))
