"""The manifest: one JSON object per clip and line. docs/data.md describes the format."""

import json
import math
import os
from collections.abc import Iterable
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any

from avste.errors import InputError
from avste.files import check_version, read_text, write_text
from avste.media.audio import audio_seconds
from avste.rates import SAMPLE_RATE, count_frames

VERSION = 1
HEADER_KEY = "avste_manifest"
PATH_FIELDS = ("audio", "video", "clean")

Word = tuple[float, float, str]  # start and end in seconds, and the word


@dataclass(frozen=True, slots=True, kw_only=True)
class Clip:
    """In memory its paths are absolute; on disk they are relative to the manifest."""

    id: str
    audio: str
    seconds: float
    start_s: float | None = None  # set where the clip is only a stretch of its files
    video: str | None = None  # 96x96 mouths
    speaker: str | None = None
    text: str | None = None
    words: list[Word] | None = None
    # Set by `avste mix`, where `audio` is a mixture in which the target is `gain` times `clean`.
    condition: str | None = None
    snr_db: float | None = None
    clean: str | None = None
    gain: float | None = None

    @property
    def target_id(self) -> str:
        """The same for all mixtures of one clip, whose ids are `<set>/<id of the clip>`."""
        return self.id.split("/", 1)[-1] if self.condition else self.id

    @property
    def samples(self) -> int:
        return round(self.seconds * SAMPLE_RATE)

    @property
    def frames(self) -> int:
        return count_frames(self.samples)


FIELD_TYPES: dict[str, tuple[type, ...]] = {field.name: (str,) for field in fields(Clip)}
FIELD_TYPES |= dict.fromkeys(("seconds", "start_s", "snr_db", "gain"), (float, int))
FIELD_TYPES |= {"id": (str, int), "speaker": (str, int), "words": (list,)}


def read_manifest(path: str | Path) -> list[Clip]:
    path = Path(path)
    if not path.is_file():
        raise InputError(f"no manifest at {path}; `avste prepare` writes one")
    folder = str(path.resolve().parent)
    clips: dict[str, Clip] = {}
    for number, line in enumerate(read_text(path).split("\n"), start=1):
        if not line.strip():
            continue
        try:
            row = json.loads(line)
            if isinstance(row, dict) and HEADER_KEY in row:
                check_version(path, row[HEADER_KEY], VERSION)
                continue
            clip = parse_clip(row, folder)
            if clips.setdefault(clip.id, clip) is not clip:
                raise InputError(f"the id {clip.id!r} is used twice")
        except json.JSONDecodeError as error:
            raise InputError(f"{path}, line {number}: not JSON ({error.msg})") from None
        except InputError as error:
            raise InputError(f"{path}, line {number}: {error}") from None
    if not clips:
        raise InputError(f"{path} lists no clips")
    return list(clips.values())


def write_manifest(path: Path, clips: Iterable[Clip]) -> None:
    folder = path.resolve().parent
    rows = [{HEADER_KEY: VERSION}, *(clip_row(clip, folder) for clip in clips)]
    write_text(path, "".join(json.dumps(row, ensure_ascii=False) + "\n" for row in rows))


def clip_row(clip: Clip, folder: Path) -> dict[str, Any]:
    row = {key: getattr(clip, key) for key in FIELD_TYPES if getattr(clip, key) is not None}
    for key in row.keys() & PATH_FIELDS:
        row[key] = Path(os.path.relpath(row[key], folder)).as_posix()
    return row


def parse_clip(row: object, folder: str) -> Clip:
    if not isinstance(row, dict):
        raise InputError('expected an object such as {"audio": "a.wav", "video": "a.mp4"}')
    values = {key: value for key, value in row.items() if value is not None}
    for key, value in values.items():
        if key not in FIELD_TYPES:
            raise InputError(f"unknown key {key!r}; the keys are {', '.join(FIELD_TYPES)}")
        if type(value) not in FIELD_TYPES[key]:
            raise InputError(f"{key} must be a {FIELD_TYPES[key][0].__name__}, not {value!r}")
    if "audio" not in values:
        raise InputError("audio is missing")
    values["id"] = str(values["id"]) if "id" in values else os.path.splitext(values["audio"])[0]
    if "speaker" in values:
        values["speaker"] = str(values["speaker"])
    if "words" in values:
        values["words"] = [_parse_word(word) for word in values["words"]]
    for key in values.keys() & PATH_FIELDS:
        values[key] = os.path.normpath(os.path.join(folder, values[key].replace("\\", "/")))
    if "seconds" not in values:
        values["seconds"] = audio_seconds(values["audio"]) - values.get("start_s", 0)
    if not 0 <= values.get("start_s", 0) < math.inf:
        raise InputError(f"start_s must be 0 or more, not {values['start_s']}")
    if not 1 / SAMPLE_RATE <= values["seconds"] < math.inf:
        raise InputError(f"seconds must be positive, not {values['seconds']}")
    return Clip(**values)


def _parse_word(word: object) -> Word:
    match word:
        case [int() | float() as start, int() | float() as end, str() as text]:
            return start, end, text
    raise InputError(f'each of words must be like [0.5, 0.8, "word"], not {word!r}')
