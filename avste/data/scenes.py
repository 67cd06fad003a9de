"""Scenes: one speaker's utterances in a row, with pauses in which the face idles.

A scene is a function of the seed, its id and the epoch. To the sampler and the loader it is a clip
without files, of which only the id and the length are known.
"""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from avste.data.config import ScenesConfig
from avste.data.lip_cue import frame_levels_db
from avste.data.manifest import Clip
from avste.data.mixing import rms
from avste.data.reader import Reader
from avste.errors import UnusableClip
from avste.media.audio import Audio
from avste.media.video import Mouths
from avste.rates import FPS, MOUTH_PIXELS, SAMPLES_PER_FRAME, count_frames
from avste.runtime.seeds import generator


class Corpus(NamedTuple):
    clips: Sequence[Clip]
    share: float = 1.0  # of the scenes


class Scene(NamedTuple):
    """A plain clip is a scene of one utterance."""

    clip: Clip  # with the speaker and the files of its first utterance
    speech: Audio  # [samples]
    mouths: Mouths
    paused: NDArray[np.bool_]  # [frames]; True between the utterances
    utterance_rms: float  # what an SNR refers to, however long the pauses are


def scene_clips(config: ScenesConfig, count: int, max_frames: int, split: str) -> list[Clip]:
    frames = [min(max_frames, math.ceil(seconds * FPS)) for seconds in config.seconds]
    return [
        Clip(id=f"{split}_scene_{n:03}", audio="", seconds=frames[n % len(frames)] / FPS)
        for n in range(count)
    ]


def read_clip(clip: Clip, reader: Reader, with_video: bool) -> Scene:
    speech = reader.audio(clip)
    frames = count_frames(len(speech))
    mouths = reader.mouths(clip, len(speech)) if with_video and clip.video else no_video(frames)
    return Scene(clip, speech, mouths, np.zeros(frames, bool), rms(speech))


def no_video(frames: int) -> Mouths:
    blank = np.broadcast_to(np.uint8(0), (frames, MOUTH_PIXELS, MOUTH_PIXELS))  # takes no memory
    return Mouths(blank, np.zeros(frames, bool))


class Scenes:
    def __init__(
        self, config: ScenesConfig, corpora: Sequence[Corpus], reader: Reader, seed: int
    ) -> None:
        self.config, self.reader, self.seed = config, reader, seed
        self.clips = [clip for corpus in corpora for clip in corpus.clips]
        self.speakers: list[list[Clip]] = []
        chances = []
        for corpus in corpora:
            speakers = by_speaker(corpus.clips)
            weights = np.array([len(clips) for clips in speakers]) ** config.speaker_exponent
            self.speakers += speakers
            chances.append(corpus.share * weights / weights.sum())
        self.cumulative = np.concatenate(chances).cumsum()

    def make(self, clip: Clip, epoch: int, with_video: bool) -> Scene:
        config, random = self.config, generator("scene", self.seed, clip.id, epoch)
        speaker = self.speakers[
            self.cumulative.searchsorted(random.uniform(0, self.cumulative[-1]))
        ]
        parts: list[Scene] = []
        while (left := clip.frames - sum(len(part.paused) for part in parts)) > 0:
            utterance = self._utterance(speaker[random.integers(len(speaker))], with_video)
            if random.random() < (config.pause_share if parts else config.opening_pause_share):
                limits = np.log([config.min_pause_s, config.max_pause_s])
                frames = min(left, math.ceil(FPS * math.exp(random.uniform(*limits))))
                parts.append(self._pause(utterance, frames, random))
            elif not parts and random.random() < config.late_start_share:
                utterance = _part(utterance, int(random.integers(len(utterance.paused))), left)
            parts.append(utterance)

        mouths, frames = no_video(clip.frames), clip.frames
        if any(part.mouths.present.any() for part in parts):
            pictures, present = zip(*(part.mouths for part in parts), strict=True)
            mouths = Mouths(np.concatenate(pictures)[:frames], np.concatenate(present)[:frames])
        return Scene(
            replace(clip, audio=parts[0].clip.audio, speaker=speaker[0].speaker),
            np.concatenate([part.speech for part in parts])[: clip.samples],
            mouths,
            np.concatenate([part.paused for part in parts])[:frames],
            math.sqrt(np.mean([part.utterance_rms**2 for part in parts])),
        )

    def _utterance(self, clip: Clip, with_video: bool) -> Scene:
        """Whole frames of it, so that the next one's sound and picture start together."""
        try:
            utterance = read_clip(clip, self.reader, with_video)
        except UnusableClip as error:
            error.clip_id = clip.id
            raise
        speech, level_db = utterance.speech, self.config.level_db
        if level_db is not None and utterance.utterance_rms:
            wanted = 10 ** (level_db / 20)
            speech = (speech * np.float32(wanted / utterance.utterance_rms)).clip(-1, 1)
            utterance = utterance._replace(utterance_rms=wanted)
        missing = len(utterance.paused) * SAMPLES_PER_FRAME - len(speech)
        return utterance._replace(speech=np.pad(speech, (0, missing), "symmetric"))

    def _pause(self, following: Scene, frames: int, random: np.random.Generator) -> Scene:
        """The room's own sound, and the face as it is before it speaks."""
        levels_db = frame_levels_db(following.speech)
        mouths = no_video(frames)
        if following.mouths.present.any():
            idle = self._idle_frames(following.mouths, levels_db)
            mouths = following.mouths.take(_walk(idle, frames, self.config.turn_share, random))
        tone = self._room_tone(following, levels_db, frames * SAMPLES_PER_FRAME, random)
        return following._replace(speech=tone, mouths=mouths, paused=np.ones(frames, bool))

    def _idle_frames(self, mouths: Mouths, levels_db: NDArray[np.float32]) -> range:
        """The frames before speech; or, where it starts at once, those that move least."""
        config = self.config
        onset = int(np.argmax(levels_db > levels_db.max() - config.onset_db))
        if onset - config.lips_lead_frames >= config.min_idle_frames:
            return range(onset - config.lips_lead_frames)
        if len(levels_db) <= config.min_idle_frames:
            return range(1)
        motion = np.abs(np.diff(mouths.frames[:, ::4, ::4].astype(np.int16), axis=0)).mean((1, 2))
        motion[~(mouths.present[1:] & mouths.present[:-1])] = np.inf
        start = int(sliding_window_view(motion, config.min_idle_frames - 1).sum(-1).argmin())
        return range(start, start + config.min_idle_frames)

    def _room_tone(
        self,
        utterance: Scene,
        levels_db: NDArray[np.float32],
        samples: int,
        random: np.random.Generator,
    ) -> Audio:
        """Steady noise with the spectrum of the utterance's quietest frames."""
        rows = utterance.speech.reshape(-1, SAMPLES_PER_FRAME)
        quietest = rows[levels_db.argsort()[: self.config.min_idle_frames]]
        power = np.square(np.abs(np.fft.rfft(quietest * np.hanning(SAMPLES_PER_FRAME)))).mean(0)
        bins = samples // 2 + 1
        gains = np.interp(np.linspace(0, 1, bins), np.linspace(0, 1, len(power)), np.sqrt(power))
        noise = random.standard_normal((bins, 2), np.float32).view(np.complex64)[:, 0]
        tone = np.asarray(np.fft.irfft(noise * gains.astype(np.float32), samples), np.float32)
        loudest = utterance.utterance_rms * 10 ** (-self.config.room_tone_db / 20)
        return tone * np.float32(min(rms(quietest), loudest) / max(rms(tone), 1e-20))


def by_speaker(clips: Sequence[Clip]) -> list[list[Clip]]:
    """A clip that names no speaker stands alone, since the next may be someone else's."""
    speakers = defaultdict(list)
    for clip in clips:
        speakers[clip.speaker or (clip.id,)].append(clip)
    return list(speakers.values())


def _part(scene: Scene, start: int, frames: int) -> Scene:
    chosen = slice(start, start + frames)
    samples = slice(start * SAMPLES_PER_FRAME, (start + frames) * SAMPLES_PER_FRAME)
    return scene._replace(
        speech=scene.speech[samples], mouths=scene.mouths.take(chosen), paused=scene.paused[chosen]
    )


def _walk(
    idle: range, frames: int, turn_share: float, random: np.random.Generator
) -> NDArray[np.int64]:
    """Indices that go to and fro within `idle`, a frame at a time, and end beside its start."""
    directions = 1 - 2 * ((random.random(frames) < turn_share).cumsum() % 2)
    last = len(idle) - 1
    folded = last - np.abs(directions.cumsum() % max(1, 2 * last) - last)
    return idle.start + folded[::-1]
