"""`avste duplex data`: the tasks that make a corpus of dialogues."""

import os
from collections.abc import Iterator
from dataclasses import asdict, replace
from pathlib import Path

from avste.data.config import SPLITS
from avste.data.layouts.common import Job, divide, split_of
from avste.data.manifest import Clip, read_manifest
from avste.data.prepare import Kept, Summary, Task, prepare
from avste.duplex.data import recorded
from avste.duplex.data.config import DialogueDataConfig
from avste.duplex.data.conversations import Conversation, read_conversations
from avste.duplex.data.script import scripted
from avste.duplex.data.speech import phrases, voice_files
from avste.duplex.data.synthetic import write_dialogue, write_reply
from avste.errors import InputError
from avste.media.audio import AUDIO_SUFFIXES
from avste.runtime.seeds import generator

SCRIPTED = {"train": 360, "valid": 16, "test": 96}  # dialogues, unless told otherwise


def build(config: DialogueDataConfig) -> Summary:
    """Write the manifests and their media. The same command goes on where it stopped."""
    output, workers = Path(config.output).resolve(), config.workers or os.cpu_count() or 1
    config = replace(config, output="", workers=None)
    job = Job(source=Path(config.recordings or ".").resolve(), output=output)
    tasks = _recorded(job, config) if config.recordings else _synthetic(job, config)
    if not tasks:
        raise InputError("the counts under `dialogues` leave none")
    return prepare(tasks, output, asdict(config), workers)


def _recorded(job: Job, config: DialogueDataConfig) -> list[Task]:
    paths = job.require(*AUDIO_SUFFIXES)
    tables = {path.with_suffix(""): path for path in job.files(*recorded.TABLE_SUFFIXES)}
    splits = divide([job.name(path) for path in paths])
    return [
        job.task(
            recorded.write_dialogues,
            path,
            tables.get(path.with_suffix("")),
            split_of(job.name(path)) or splits[job.name(path)],
            config.exchanges,
        )
        for path in paths
    ]


def _synthetic(job: Job, config: DialogueDataConfig) -> list[Task]:
    given = {split: count for split, count in config.dialogues.items() if count is not None}
    if config.conversations:
        texts = read_conversations(Path(config.conversations))
    else:
        texts = scripted(SCRIPTED | given, config.exchanges, config.seed)
    for voice in (config.agent_voice, *config.user_voices):
        voice_files(voice)  # once, and not in each worker
    tasks, read = [], set[str]()
    for split in SPLITS:
        chosen = [text[: config.exchanges] for text in texts[split][: given.get(split)]]
        lend = config.user_turns and chosen
        pool = read_manifest(Path(str(config.user_turns), f"{split}.jsonl")) if lend else []
        for number, conversation in enumerate(chosen):
            id = f"{split}/{number:06d}"
            clips = _user_turns(pool, id, len(conversation), config)
            tasks.append(job.task(write_dialogue, config, id, conversation, clips))
        sentences = _new_sentences(chosen, read)[: config.voice_sentences]
        tasks += [job.task(_sentence, config.agent_voice, split, text) for text in sentences]
    return tasks


def _user_turns(pool: list[Clip], id: str, count: int, config: DialogueDataConfig) -> list[Clip]:
    """Clips of one speaker for this dialogue, or none if its user is synthetic."""
    random = generator("user turns", config.seed, id)
    if not pool or random.random() >= config.user_turn_share:
        return []
    speaker = pool[random.integers(len(pool))].speaker
    own = [clip for clip in pool if clip.speaker == speaker]
    return [own[index] for index in random.choice(len(own), count, replace=count > len(own))]


def _new_sentences(conversations: list[Conversation], read: set[str]) -> list[str]:
    """The agent's replies and then the user's phrases, less those of earlier splits."""
    pairs = [pair for conversation in conversations for pair in conversation]
    texts = [reply for _, reply in pairs] + [phrases(said)[-1] for said, _ in pairs]
    new = [text for text in dict.fromkeys(texts) if text not in read]
    read.update(new)
    return new


def _sentence(job: Job, voice: str, split: str, text: str) -> Iterator[Kept]:
    path, words = write_reply(text, voice, job.output)
    clip = Clip(id=path.stem, audio=str(path), seconds=words[-1][1], text=text)
    yield Kept(f"voice_{split}", clip)
