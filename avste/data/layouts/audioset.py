"""AudioSet, as audio files with its segment lists or as parquet files, with `ontology.json`.

It gives four manifests: `{noise,speech}_{train,test}`. The evaluation list is the test split.
"""

import io
import re
from collections.abc import Iterator
from pathlib import Path

from avste.data.layouts import parquet
from avste.data.layouts.common import Job
from avste.data.tasks import Kept, Task
from avste.errors import InputError, UnusableClip
from avste.io.text import read_json, read_table
from avste.media.audio import AUDIO_SUFFIXES, read_audio

SPEECH = "/m/09x0r"
ID_LENGTH = 11  # an id may hold `-` and `_`, and may start with `Y`
TIMES = re.compile(r"([_-]\d+(\.\d+)?){0,2}")


def tasks(job: Job) -> list[Task]:
    speech = _speech_labels(job)
    if shards := job.files(".parquet"):
        return _parquet_tasks(job, shards, speech)
    lists = job.files("segments.csv")
    if not lists:
        raise InputError(f"{job.source} holds neither *_segments.csv nor .parquet files")
    manifests = {}
    for path in sorted(lists, key=_is_test):  # the test list last, so that it wins a shared id
        for id, labels in _read_list(path):
            manifests[id] = _manifest(labels, speech, _is_test(path))
    files: dict[str, Path] = {}
    for path in job.require(*AUDIO_SUFFIXES):
        if (known := _id_of(path.stem, manifests)) is not None:
            files.setdefault(known, path)  # per-label folders hold a clip more than once
    # The two million rows of the unbalanced list are rarely all downloaded, and not worth a task.
    expected = {id for path in lists if "unbal" not in path.name for id, _ in _read_list(path)}
    wanted = [id for id in manifests if id in files or id in expected]
    return [job.task(id, _file, manifests[id], id, files.get(id)) for id in wanted]


def _speech_labels(job: Job) -> set[str]:
    """Speech and everything below it in the ontology."""
    paths = job.files("ontology.json")
    if not paths:
        raise InputError(f"{job.source} needs ontology.json, from github.com/audioset/ontology")
    try:
        children = {node["id"]: node["child_ids"] for node in read_json(paths[0])}
        labels, todo = set(), [SPEECH]
        while todo:
            labels.add(label := todo.pop())
            todo += [child for child in children[label] if child not in labels]
    except (KeyError, TypeError):
        raise InputError(f"{paths[0]} is not AudioSet's ontology") from None
    return labels


def _is_test(path: Path) -> bool:
    return any(name.lower().startswith("eval") for name in (path.name, path.parent.name))


def _manifest(labels: list[str], speech: set[str], test: bool) -> str:
    return f"{'speech' if speech.intersection(labels) else 'noise'}_{'test' if test else 'train'}"


def _read_list(path: Path) -> Iterator[tuple[str, list[str]]]:
    rows = read_table(path)
    if not rows:
        raise InputError(f"{path} is empty")
    for number, row in rows:
        if row[0].startswith("#") or row[0].upper() == "YTID":
            continue
        labels = [label.strip(' "') for label in ",".join(row[3:]).split(",")]
        if not all(re.fullmatch(r"/[mtg]/\w+", label) for label in labels):
            raise InputError(f"{path}, line {number}: expected id, start, end and labels")
        yield row[0], labels


def _id_of(stem: str, known: dict[str, str]) -> str | None:
    """Names seen in the wild: `<id>`, `Y<id>`, and either with its start and end after it."""
    for name in (stem, stem.removeprefix("Y")):
        if name[:ID_LENGTH] in known and TIMES.fullmatch(name[ID_LENGTH:]):
            return name[:ID_LENGTH]
    return None


def _file(job: Job, manifest: str, id: str, path: Path | None) -> Iterator[Kept]:
    if path is None:
        raise UnusableClip("missing file", id)
    yield job.adopt(manifest, id, path)


def _parquet_tasks(job: Job, shards: list[Path], speech: set[str]) -> list[Task]:
    shards = sorted(shards, key=_is_test, reverse=True)  # the test split wins a shared id
    return [
        job.task(None, _shard, path, sorted(speech), repeated)
        for path, repeated in zip(shards, parquet.repeated_ids(shards, "video_id"), strict=True)
    ]


def _shard(
    job: Job, path: Path, speech: list[str], repeated: list[str]
) -> Iterator[Kept | UnusableClip]:
    seen = set(repeated)
    for batch in parquet.rows(path, ["video_id", "audio", "labels"]):
        id, audio, labels = (batch[name][0].as_py() for name in ("video_id", "audio", "labels"))
        try:
            if id in seen:
                raise UnusableClip("listed twice, or also in the test split", id)
            seen.add(id)
            samples = read_audio(io.BytesIO((audio or {}).get("bytes") or b""))
            yield job.store(_manifest(labels or [], set(speech), _is_test(path)), id, samples)
        except UnusableClip as error:
            yield UnusableClip(error.reason, f"{id} in {path}")
