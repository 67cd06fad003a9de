"""Training on a few long recordings: pieces of them, some of which are kept for validation."""

import logging
from dataclasses import replace

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from avste.data.lip_cue import frame_levels_db
from avste.data.manifest import Clip
from avste.data.mixing import Mixer
from avste.data.reader import Reader
from avste.errors import InputError
from avste.rates import FPS
from avste.training.config import TrainConfig

log = logging.getLogger(__name__)

PAUSE_FRAMES = 8  # a piece starts with the quietest stretch of this length
SILENCE_DB = 20  # a piece whose loudest frame is this far below the recording's speech holds none
HELD_OUT = " (held out)"  # after the name of the manifest that they come from


def with_pieces(config: TrainConfig, reader: Reader) -> TrainConfig:
    """Give `reader` the clips that `trainer.piece_s` and `.valid_share` make of the corpus.

    The result names them as its manifests.
    """
    options, data = config.trainer, config.data
    if options.piece_s:
        frames = int(FPS * options.piece_s)
        for manifest in filter(None, dict.fromkeys([data.manifest("train"), data.valid])):
            clips = reader.manifest(manifest)
            reader.manifests[manifest] = [p for c in clips for p in cut(c, frames, reader)]
    if data.valid or not options.valid_share:
        return config
    manifest = data.manifest("train")
    clips = reader.manifest(manifest)
    if len(clips) < 2:
        raise InputError(f"{manifest} holds too little speech to keep some for validation")
    count = min(max(1, round(options.valid_share * len(clips))), len(clips) - 1)
    held = {(2 * n + 1) * len(clips) // (2 * count) for n in range(count)}  # spread evenly
    reader.manifests[manifest] = [clip for n, clip in enumerate(clips) if n not in held]
    reader.manifests[manifest + HELD_OUT] = [clips[n] for n in sorted(held)]
    log.info(
        "Training on %d clips of %s, and validating on %d.", len(clips) - count, manifest, count
    )
    return replace(config, data=replace(data, valid=manifest + HELD_OUT))


def cut(clip: Clip, most_frames: int, reader: Reader) -> list[Clip]:
    """Pieces that begin in pauses, and on a frame. Those without speech are left out."""
    if clip.frames <= most_frames:
        return [clip]
    levels_db = frame_levels_db(reader.audio(clip))[: int(FPS * clip.seconds)]
    least_db = np.percentile(levels_db, 98) - SILENCE_DB
    return [
        replace(
            clip,
            id=f"{clip.id}#{number}",
            start_s=(clip.start_s or 0) + start / FPS,
            seconds=(stop - start) / FPS,
            text=None,
            words=None,
        )
        for number, (start, stop) in enumerate(spans(levels_db, most_frames))
        if levels_db[start:stop].max() >= least_db
    ]


def spans(levels_db: NDArray[np.float32], most_frames: int) -> list[tuple[int, int]]:
    """Frames from start to stop that cover `[frames]`, each from half of `most_frames` to all."""
    padded = np.pad(levels_db, (0, PAUSE_FRAMES - 1), "edge")
    ahead_db = sliding_window_view(padded, PAUSE_FRAMES).mean(-1)
    cuts, total, least = [0], len(levels_db), most_frames // 2
    while total - cuts[-1] > most_frames:
        first, last = cuts[-1] + least, min(cuts[-1] + most_frames, total - least)
        cuts.append(first + int(ahead_db[first : last + 1].argmin()))
    return list(zip(cuts, [*cuts[1:], total], strict=True))


class PieceMixer(Mixer):
    """Lets a recording's pieces interfere with each other, since there may be no second one."""

    def _may_interfere(self, other: Clip, target: Clip, source: str) -> bool:
        if other.start_s is not None:
            other = replace(other, audio=f"{other.audio}#{other.start_s}")
        return super()._may_interfere(other, target, source)
