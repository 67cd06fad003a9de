"""The corpora that a check is given, and a random one for when it has none."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from avste.data.config import SECTIONS
from avste.data.manifest import Clip, read_manifest, write_manifest
from avste.errors import InputError
from avste.media.audio import write_audio
from avste.media.video import Mouths, write_mouths
from avste.rates import FPS, MOUTH_PIXELS, SAMPLE_RATE, SAMPLES_PER_FRAME
from avste.runtime.seeds import generator
from avste.training.config import TrainConfig

ASSUMED_HOURS = 433  # without a corpus, the run's time is given for one of LRS3's size
RECORDINGS, CLIPS = 4, 2000
MEDIAN_FRAMES, SPREAD = 125, 0.7  # of log-normal lengths
ROOM_S = 0.5


def manifests(config: TrainConfig) -> list[str]:
    """Those that the run will open."""
    unused = None if config.variety.speech_share else config.variety.speech
    listed = config.manifests()
    if unused:
        listed.remove(unused)
    return list(dict.fromkeys(filter(None, listed)))


def read_checked(manifest: str) -> list[Clip]:
    """A manifest that lists a missing file is refused."""
    clips = read_manifest(manifest)
    files = dict.fromkeys(path for clip in clips for path in clip.files)
    if absent := [path for path in files if not Path(path).is_file()]:
        raise InputError(f"{manifest} lists {len(absent)} missing files; first: {absent[0]}")
    return clips


def describe(manifest: str) -> dict[str, float]:
    clips = read_checked(manifest)
    return {"clips": len(clips), "hours": sum(clip.seconds for clip in clips) / 3600}


def use_random(config: TrainConfig, folder: Path) -> None:
    """Write a corpus into `folder`, and let it stand for every manifest of `config`."""
    longest = min(config.trainer.max_clip_frames, config.trainer.batch_frames)
    corpus, rooms = _write(folder, longest)
    config.data.train = config.data.valid = corpus
    config.variety.speech = config.variety.speech and corpus
    for source in config.noise.sources.values():
        source.train = source.valid = corpus
    for other in config.variety.scenes.corpora.values() if config.variety.scenes else ():
        other.train, other.valid = corpus, None
    for section in SECTIONS:
        augmentations: dict[str, Any] = vars(config.variety)[section]
        for name, options in augmentations.items():
            if getattr(options, "manifest", None):
                options.manifest = rooms if name == "room" else corpus


def _write(folder: Path, longest: int) -> tuple[str, str]:
    """Many clips that start a few real files, so that loading them costs what a corpus would."""
    random, recordings = generator("check"), []
    for index in range(RECORDINGS):
        syllables = np.repeat(random.uniform(0.1, 1, longest), SAMPLES_PER_FRAME)
        audio = (0.1 * syllables * random.standard_normal(len(syllables))).astype(np.float32)
        coarse = (128 + 20 * random.standard_normal((longest, 12, 12))).astype(np.uint8)
        frames = np.stack([cv2.resize(x, (MOUTH_PIXELS, MOUTH_PIXELS)) for x in coarse])
        sound, video = folder / f"{index}.flac", folder / f"{index}.mp4"
        write_audio(sound, audio, SAMPLE_RATE)
        write_mouths(video, Mouths(frames, np.ones(longest, bool)))
        recordings.append(
            Clip(id=str(index), audio=str(sound), video=str(video), speaker=str(index), seconds=0)
        )
    lengths = random.lognormal(np.log(MEDIAN_FRAMES), SPREAD, CLIPS).clip(FPS, longest).astype(int)
    clips = [
        replace(recordings[n % RECORDINGS], id=f"clip_{n}", start_s=0, seconds=length / FPS)
        for n, length in enumerate(lengths.tolist())
    ]
    write_manifest(corpus := folder / "corpus.jsonl", clips)
    decay = np.geomspace(0.5, 1e-4, round(ROOM_S * SAMPLE_RATE))
    response = (decay * random.uniform(-1, 1, len(decay))).astype(np.float32)
    write_audio(folder / "room.flac", response, SAMPLE_RATE)
    room = Clip(id="room", audio=str(folder / "room.flac"), seconds=ROOM_S)
    write_manifest(rooms := folder / "rooms.jsonl", [room])
    return str(corpus), str(rooms)
