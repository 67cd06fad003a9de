"""Enhancing a recording on disk, of any length, in constant memory."""

import json
import logging
import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import islice
from pathlib import Path

import numpy as np
from tqdm import tqdm

from avste.errors import InputError
from avste.io.atomic import replacing
from avste.live.engine import Enhanced
from avste.live.enhancer import Enhancer
from avste.media.audio import audio_blocks, audio_seconds, audio_writer
from avste.media.container import has_track
from avste.media.mouths import find_mouths
from avste.media.video import Mouths
from avste.rates import FPS, MIMI_SAMPLE_RATE, TOKEN_MS
from avste.streaming import State

log = logging.getLogger(__name__)

VERSION = 1


@dataclass
class Recording:
    source: Path  # a face, a 96x96 mouth, or audio alone
    audio: Path | None = None  # in place of the source's own sound
    smoothing: str = "past"
    landmark_model: Path | None = None

    @cached_property
    def has_video(self) -> bool:
        return has_track(self.source, "video")

    def __post_init__(self) -> None:
        if self.audio and not self.has_video:
            raise InputError(f"{self.source} is audio too; with --audio, the input is the video")


def enhance_file(enhancer: Enhancer, recording: Recording, output: Path) -> None:
    """Write the codes, or their audio, to `output`."""
    seconds = audio_seconds(recording.audio or recording.source)
    enhancer.engine.check_length(seconds)
    parts = _enhance(enhancer, recording, seconds)
    if output.suffix.lower() == ".wav":
        left, decoder = round(seconds * MIMI_SAMPLE_RATE), State()
        with audio_writer(output, MIMI_SAMPLE_RATE) as write:
            for part in parts:
                audio = enhancer.mimi.decode(part.codes[None], decoder)[0, :left].cpu().numpy()
                left -= len(audio)
                write(audio)
        return
    with replacing(output) as partial, partial.open("wb") as file:
        enhanced = Enhanced.join(list(parts), enhancer.device)
        if output.suffix.lower() == ".npy":
            np.save(file, enhanced.codes.cpu().numpy())
        else:
            about = {"version": VERSION, "token_ms": TOKEN_MS, "codes": enhanced.codes.tolist()}
            file.write(json.dumps(about | enhanced.traces()).encode())


def _enhance(enhancer: Enhancer, recording: Recording, seconds: float) -> Iterator[Enhanced]:
    source, own_audio = recording.source, recording.audio is None
    crops = find_mouths(source, recording.smoothing, recording.landmark_model, own_audio)
    stream, samples, frames, seen = None, 0, 0, 0
    with tqdm(total=seconds, unit="s", unit_scale=True, delay=3) as progress:
        for audio, rate in audio_blocks(recording.audio or source):
            stream, samples = stream or enhancer.stream(rate, math.inf), samples + len(audio)
            count = -(-samples * FPS // rate) - frames
            mouths = Mouths.collect(islice(crops, count) if recording.has_video else []).fit(count)
            frames, seen = frames + count, seen + int(mouths.present.sum())
            yield stream.push_with_confidence(audio, *mouths)
            progress.update(min(len(audio) / rate, seconds - progress.n))
    if recording.has_video and not seen:
        raise InputError(
            f"no face was found with its mouth in the picture in {source}; "
            "a ready mouth crop must be 96x96"
        )
    if recording.has_video and seen < frames - 1:
        log.warning("%d of %d frames showed no mouth, and count as missing.", frames - seen, frames)
    if stream:
        yield stream.flush_with_confidence()
