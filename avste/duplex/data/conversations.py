"""Text conversations, in the `messages` form of chat corpora such as UltraChat."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from avste.data.config import SPLITS
from avste.data.manifest import AGENT, USER
from avste.data.splits import Placed, by_hash, divide
from avste.errors import InputError
from avste.io.text import read_json_lines

Conversation = list[tuple[str, str]]  # what the user says and the agent answers, in order

ROLES = {"user": USER, "human": USER, "agent": AGENT, "assistant": AGENT, "gpt": AGENT}
MAX_CHARACTERS = 10_000  # of one turn, which is about ten minutes of speech


def read_conversations(
    path: Path, earlier: Mapping[str, Placed] | None = None
) -> dict[str, list[Conversation]]:
    """By split: the one that a line names, or else one chosen by its first turn's text.

    `earlier` holds the splits that an earlier run gave to such texts.
    """
    named: dict[str, list[Conversation]] = {split: [] for split in SPLITS}
    by_opening: dict[str, list[Conversation]] = {}
    for number, row in read_json_lines(path):
        try:
            conversation, split = _parse(row), row.get("split")
            if split is None:
                by_opening.setdefault(conversation[0][0], []).append(conversation)
            elif split in SPLITS:
                named[split].append(conversation)
            else:
                raise InputError(f"split must be one of {', '.join(SPLITS)}")
        except InputError as error:
            raise InputError(f"{path}, line {number}: {error}") from None
    splits = divide(dict.fromkeys(by_opening), earlier or {})
    for opening in by_hash(by_opening):
        named[splits[opening]] += by_opening[opening]
    if not any(named.values()):
        raise InputError(f"{path} holds no conversations")
    return named


def role_of(name: str) -> str:
    if (role := ROLES.get(name.strip().lower())) is None:
        raise InputError(f"the role {name!r} is neither user nor assistant")
    return role


def _parse(row: Any) -> Conversation:
    messages = row.get("messages") if isinstance(row, dict) else None
    turns: list[list[str]] = []  # the user's at even places
    for message in messages if isinstance(messages, list) else [None]:
        match message:
            case {"role": str() as name, "content": str() as text}:
                if name.lower() == "system" or not any(map(str.isalnum, text)):
                    continue
                if role_of(name) == (AGENT if len(turns) % 2 else USER):
                    turns.append([])
                if turns:  # a greeting before the user's first word is left out
                    turns[-1] += text.split()
            case _:
                raise InputError('expected {"messages": [{"role": "user", "content": "..."}, ...]}')
    texts = [" ".join(words) for words in turns]
    if len(texts) < 2:
        raise InputError("no turn of the user's has an answer")
    if max(map(len, texts)) > MAX_CHARACTERS:
        raise InputError(f"a turn is longer than {MAX_CHARACTERS} characters")
    return list(zip(texts[::2], texts[1::2], strict=False))
