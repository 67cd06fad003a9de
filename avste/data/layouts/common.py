"""What the layouts share: the job's settings, finding files and checking clips."""

import hashlib
import os
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any
from urllib.parse import quote

from avste.data.config import SILENT_RMS, SPLITS
from avste.data.manifest import Clip, Word
from avste.data.mixing import rms
from avste.data.prepare import Kept, Task
from avste.errors import InputError, UnusableClip
from avste.media.audio import Audio, check_seconds, decode_audio, read_audio, write_audio
from avste.media.mouths import find_mouths
from avste.media.resample import resample
from avste.media.video import Mouths, read_mouths, write_mouths
from avste.rates import FPS, SAMPLE_RATE, count_frames

MAX_CLIP_S = 3600
MAX_MISMATCH_S = 0.5  # between a prepared clip's audio and its video


@dataclass(frozen=True, kw_only=True)
class Job:
    source: Path
    output: Path
    smoothing: str = "past"
    landmark_model: Path | None = None
    valid_ids: Path | None = None
    splits: Path | None = None

    def files(self, *suffixes: str) -> list[Path]:
        """Files under `source` in a fixed order, less hidden ones and our own output."""
        found = []
        for folder, folders, names in os.walk(self.source, followlinks=True):
            folders[:] = [
                name for name in folders if name[0] != "." and Path(folder, name) != self.output
            ]
            wanted = (name for name in names if name[0] != "." and name.lower().endswith(suffixes))
            found += [Path(folder, name) for name in wanted]
        return sorted(found)

    def require(self, *suffixes: str) -> list[Path]:
        if found := self.files(*suffixes):
            return found
        raise InputError(f"{self.source} holds no {', '.join(suffixes)} files")

    def name(self, path: Path) -> str:
        """An id: the path below `source`, without its suffix."""
        return path.relative_to(self.source).with_suffix("").as_posix()

    def task(self, run: Callable[..., Iterable[Kept | UnusableClip]], *args: Any) -> Task:
        """`run(self, *args)`. It is redone if an argument, or a file among them, has changed."""
        stamps = [arg.stat() for arg in args if isinstance(arg, Path) and os.path.exists(arg)]
        described = repr((args, [(stamp.st_size, stamp.st_mtime_ns) for stamp in stamps]))
        return Task(hashlib.sha256(described.encode()).hexdigest()[:24], partial(run, self, *args))

    def store(self, id: str, audio: Audio, mouths: Mouths | None = None, **fields: Any) -> Clip:
        """Write 16 kHz audio, and mouths if there are any, into the output folder."""
        check_audible(audio, id)
        if mouths is not None:
            if not mouths.present.any():
                raise UnusableClip("no face", id)
            fields["video"] = str(media_path(self.output / "video", id, ".mp4"))
            write_mouths(Path(fields["video"]), mouths)
        path = media_path(self.output / "audio", id, ".flac")
        write_audio(path, audio / max(1.0, float(abs(audio).max())), SAMPLE_RATE)
        return Clip(id=id, audio=str(path), seconds=len(audio) / SAMPLE_RATE, **fields)

    def adopt(
        self, id: str, audio_path: Path, video_path: Path | None = None, **fields: Any
    ) -> Clip:
        """Check prepared files and list them where they lie. Only slow audio is converted."""
        check_seconds(audio_path, MAX_CLIP_S)
        decoded, rate = decode_audio(audio_path, seconds=MAX_CLIP_S)
        audio = resample(decoded, rate, SAMPLE_RATE)
        check_audible(audio, audio_path)
        if video_path is not None:
            seconds = (
                len(read_mouths(video_path, frames=count_frames(len(audio)) + FPS).frames) / FPS
            )
            if abs(seconds - len(audio) / SAMPLE_RATE) > MAX_MISMATCH_S:
                raise UnusableClip("audio and video differ in length", video_path)
            fields["video"] = str(video_path)
        if rate != SAMPLE_RATE or audio_path.suffix.lower() not in (".wav", ".flac", ".ogg"):
            return self.store(id, audio, **fields)
        return Clip(id=id, audio=str(audio_path), seconds=len(audio) / SAMPLE_RATE, **fields)

    def crop(
        self,
        id: str,
        video: Path,
        audio_path: Path | None = None,
        start_s: float = 0,
        end_s: float | None = None,
        **fields: Any,
    ) -> Clip:
        """Store a stretch of a face or mouth video, with its own sound or that of `audio_path`."""
        seconds = None if end_s is None else end_s - start_s
        if seconds is None:
            check_seconds(audio_path or video, MAX_CLIP_S)
        audio = read_audio(audio_path or video, start_s, seconds or MAX_CLIP_S + 1)
        if len(audio) > MAX_CLIP_S * SAMPLE_RATE:
            raise UnusableClip(f"longer than {MAX_CLIP_S // 60} minutes", video)
        check_audible(audio, audio_path or video)
        frames = count_frames(len(audio))
        crops = find_mouths(video, self.smoothing, self.landmark_model, audio_path is None, start_s)
        return self.store(id, audio, Mouths.collect(islice(crops, frames)).fit(frames), **fields)

    def crop_words(
        self,
        split: str,
        id: str,
        video: Path,
        audio_path: Path | None,
        span_s: tuple[float, float],
        words: list[Word],
        speaker: str,
    ) -> Kept | UnusableClip:
        """One clip out of a long recording. If it is unusable, the others still count."""
        start_s = round(span_s[0] * FPS) / FPS  # on a frame, so that sound and picture stay in step
        spoken = [
            (round(a - start_s, 3), round(b - start_s, 3), text) for a, b, text in words if text
        ]
        fields = {"text": " ".join(word[2] for word in spoken) or None, "words": spoken or None}
        try:
            clip = self.crop(id, video, audio_path, start_s, span_s[1], speaker=speaker, **fields)
        except UnusableClip as error:
            return error
        return Kept(split, clip)


def check_audible(audio: Audio, name: object) -> None:
    if not len(audio) or rms(audio) < SILENT_RMS:
        raise UnusableClip("silent", name)


def media_path(folder: Path, id: str, suffix: str) -> Path:
    """A file for `id` that lies inside `folder` whatever the id holds, and is no other id's."""
    parts = [quote(part, safe=" ").replace(".", "%2E") or "%" for part in id.split("/")]
    parts = [p if len(p) < 200 else hashlib.sha256(p.encode()).hexdigest() for p in parts]
    return folder.joinpath(*parts[:-1], parts[-1] + suffix)


def split_of(id: str) -> str | None:
    """The split that a clip's top folder names, if it names one."""
    top = id.split("/")[0].lower() if "/" in id else None
    return {"val": "valid", "dev": "valid"}.get(top or "", top if top in SPLITS else None)


def divide(ids: list[str]) -> dict[str, str]:
    """A split for each id, for a corpus that comes without any: 85, 5 and 10 in a hundred."""
    if len(ids) < len(SPLITS):
        return dict.fromkeys(ids, "train")
    order, test, valid = by_hash(ids), max(1, len(ids) // 10), max(1, len(ids) // 20)
    splits = ["test"] * test + ["valid"] * valid + ["train"] * (len(ids) - test - valid)
    return dict(zip(order, splits, strict=True))


def by_hash(ids: Iterable[str]) -> list[str]:
    """A shuffle that is the same everywhere."""
    return sorted(ids, key=lambda id: hashlib.sha256(id.encode()).digest())
