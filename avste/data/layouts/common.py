"""What the layouts share: the job's settings, and checking and storing clips."""

import hashlib
import logging
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any
from urllib.parse import quote

from avste.data import journal
from avste.data.claim import APART, media_folder
from avste.data.config import MIN_MOUTH_SHARE, SILENT_RMS, SPLITS
from avste.data.fingerprints import stamp
from avste.data.layouts.files import find_files
from avste.data.manifest import Clip, Word
from avste.data.mixing import rms
from avste.data.splits import Placed, divide, named_by_folders, recording_of
from avste.data.tasks import Kept, Outcome, Task
from avste.errors import InputError, UnusableClip
from avste.media.audio import Audio, is_quick_to_read, read_audio, read_whole, write_audio
from avste.media.mouths import MAX_GAP_FRAMES, find_mouths
from avste.media.video import Mouths, read_mouths, write_mouths
from avste.rates import FPS, SAMPLE_RATE, count_frames

log = logging.getLogger(__name__)

MAX_CLIP_S = 3600
MAX_MISMATCH_S = 0.5  # between a prepared clip's audio and its video


@dataclass(kw_only=True)
class Job:
    source: Path
    output: Path
    smoothing: str = "past"
    landmark_model: Path | None = None
    valid_ids: Path | None = None
    splits: Path | None = None
    min_mouth_share: float = MIN_MOUTH_SHARE
    media: Path = field(init=False)  # holds the audio/ and video/ that the job writes

    def __post_init__(self) -> None:
        self.media = (
            self.output / APART if self.source == self.output else media_folder(self.output)
        )

    def files(self, *suffixes: str) -> list[Path]:
        """Files under `source` in a fixed order, less hidden ones and our own output."""
        return find_files(self.source, suffixes, excluded={self.output, self.media})

    def require(self, *suffixes: str) -> list[Path]:
        if found := self.files(*suffixes):
            return found
        raise InputError(f"{self.source} holds no {', '.join(suffixes)} files")

    def by_name(self, *suffixes: str) -> dict[str, Path]:
        """Such files by their ids, to find those beside a clip. The first of an id wins."""
        return {self.name(path): path for path in reversed(self.files(*suffixes))}

    def name(self, path: Path) -> str:
        """An id: the path below `source`, without its suffix."""
        return path.relative_to(self.source).with_suffix("").as_posix()

    def earlier_splits(self) -> dict[str, Placed]:
        """Where earlier runs into this output put each clip, and each recording that they cut."""
        clips = {k: v for k, v in journal.earlier_splits(self.output).items() if v.split in SPLITS}
        return {recording_of(id): placed for id, placed in clips.items()} | clips

    def divide(self, speakers: Mapping[str, str | None]) -> dict[str, str]:
        """A split for each id: the one that its folder names, its earlier one, or a new one."""
        placed = self.earlier_splits()
        for id, speaker in speakers.items():
            if split := named_by_folders(id)[0]:
                placed[id] = Placed(split, speaker)
        drawn = [id for id in speakers if not named_by_folders(id)[0]]
        if len(drawn) >= len(SPLITS) and not all(speakers[id] for id in drawn):
            log.warning(
                "Valid and test do not have speakers of their own: some clips lie in no speaker's "
                "folder."
            )
        return divide(speakers, placed)

    def task(self, id: str | None, run: Callable[..., Iterable[Outcome]], *args: Any) -> Task:
        """`run(self, *args)`. It is redone if an argument, or a file among them, has changed."""
        stamps = [stamp(path) for path in (*args, self.landmark_model) if isinstance(path, Path)]
        gaps = [MAX_GAP_FRAMES] if self.smoothing == "future" else []
        described = repr((journal.VERSION, self.min_mouth_share, args, stamps, *gaps))
        key = hashlib.sha256(described.encode()).hexdigest()[:24]
        return Task(key, partial(run, self, *args), id)

    def store(
        self, manifest: str, id: str, audio: Audio, mouths: Mouths | None = None, **fields: Any
    ) -> Kept:
        """Write 16 kHz audio, and mouths if there are any, into the output folder."""
        check_audible(audio, id)
        counts = self._count_mouths(mouths, id)
        if mouths is not None:
            fields["video"] = str(media_path(self.media / "video", id, ".mp4"))
            write_mouths(Path(fields["video"]), mouths)
        path = self._write_audio(id, audio)
        clip = Clip(id=id, audio=str(path), seconds=len(audio) / SAMPLE_RATE, **fields)
        return Kept(manifest, clip, counts)

    def adopt(
        self,
        manifest: str,
        id: str,
        audio_path: Path,
        video_path: Path | None = None,
        stored_as: str | None = None,
        **fields: Any,
    ) -> Kept:
        """Check prepared files and list them where they lie. Only slow audio is converted.

        `stored_as` names the converted file, where the id alone is not unique.
        """
        audio, mouths = read_whole(audio_path, MAX_CLIP_S), None
        check_audible(audio, audio_path)
        if video_path is not None:
            mouths = read_mouths(video_path, frames=count_frames(len(audio)) + FPS)
            if abs(len(mouths.frames) / FPS - len(audio) / SAMPLE_RATE) > MAX_MISMATCH_S:
                raise UnusableClip("audio and video differ in length", video_path)
            fields["video"] = str(video_path)
        counts = self._count_mouths(mouths, id)
        if not is_quick_to_read(audio_path):
            audio_path = self._write_audio(stored_as or id, audio)
        clip = Clip(id=id, audio=str(audio_path), seconds=len(audio) / SAMPLE_RATE, **fields)
        return Kept(manifest, clip, counts)

    def crop(
        self,
        manifest: str,
        id: str,
        video: Path,
        audio_path: Path | None = None,
        span_s: tuple[float, float] | None = None,
        **fields: Any,
    ) -> Kept:
        """Store a face or mouth video, or a span of it, with its sound or that of `audio_path`."""
        sound, start_s = audio_path or video, span_s[0] if span_s else 0
        if span_s is None:
            audio = read_whole(sound, MAX_CLIP_S)
        else:
            audio = read_audio(sound, start_s, min(span_s[1] - start_s, MAX_CLIP_S))
        check_audible(audio, sound)
        frames = count_frames(len(audio))
        crops = find_mouths(video, self.smoothing, self.landmark_model, audio_path is None, start_s)
        mouths = Mouths.collect(islice(crops, frames)).fit(frames)
        return self.store(manifest, id, audio, mouths, **fields)

    def crop_words(
        self,
        split: str,
        id: str,
        video: Path,
        audio_path: Path | None,
        span_s: tuple[float, float],
        words: list[Word],
        speaker: str,
    ) -> Outcome:
        """One clip out of a long recording. If it is unusable, the others still count."""
        start_s = round(span_s[0] * FPS) / FPS  # on a frame, so that sound and picture stay in step
        spoken = [
            (round(a - start_s, 3), round(b - start_s, 3), text) for a, b, text in words if text
        ]
        text = " ".join(word[2] for word in spoken) or None
        fields = {"speaker": speaker, "text": text, "words": spoken or None}
        try:
            return self.crop(split, id, video, audio_path, (start_s, span_s[1]), **fields)
        except UnusableClip as error:
            return error

    def _write_audio(self, name: str, audio: Audio) -> Path:
        path = media_path(self.media / "audio", name, ".flac")
        write_audio(path, audio / max(1.0, float(abs(audio).max())), SAMPLE_RATE)
        return path

    def _count_mouths(self, mouths: Mouths | None, id: str) -> tuple[int, int]:
        """The frames with a mouth, and all frames. A clip with too few is refused."""
        if mouths is None:
            return 0, 0
        with_mouth, frames = int(mouths.present.sum()), len(mouths.present)
        if not with_mouth:
            raise UnusableClip("no face with its mouth in the picture", id)
        if with_mouth < self.min_mouth_share * frames:
            raise UnusableClip("too few frames with a mouth", f"{id}, {with_mouth} of {frames}")
        return with_mouth, frames


def check_audible(audio: Audio, name: object) -> None:
    if not len(audio) or rms(audio) < SILENT_RMS:
        raise UnusableClip("silent", name)


def media_path(folder: Path, id: str, suffix: str) -> Path:
    """A file for `id` that lies inside `folder` whatever the id holds, and is no other id's."""
    parts = [quote(part, safe=" ").replace(".", "%2E") or "%" for part in id.split("/")]
    parts = [p if len(p) < 200 else hashlib.sha256(p.encode()).hexdigest() for p in parts]
    return folder.joinpath(*parts[:-1], parts[-1] + suffix)
