"""What the lips should tell of each frame: whether the face speaks, and how loud."""

import numpy as np
from numpy.typing import NDArray

from avste.media.audio import Audio
from avste.rates import SAMPLES_PER_FRAME

Cue = NDArray[np.float32]  # [frames, 2], from 0 to 1

# These define the cue. Levels are against the RMS of whole utterances.
SPEECH_DB = -15
QUIETEST_DB, LOUDEST_DB = -20, 10
FRAMES_BEFORE, FRAMES_AFTER = 2, 5  # around speech, which still count as speaking


def frame_levels_db(audio: Audio, samples: int = SAMPLES_PER_FRAME) -> NDArray[np.float32]:
    """The level of each started stretch of so many samples, in dBFS."""
    rows = np.pad(audio, (0, -len(audio) % samples)).reshape(-1, samples)
    return 10 * np.log10(np.einsum("ij,ij->i", rows, rows) / samples + np.float32(1e-12))


def lip_cue(speech: Audio, utterance_rms: float) -> Cue:
    levels_db = frame_levels_db(speech) - 20 * np.log10(max(utterance_rms, 1e-5))
    speaking = widen(levels_db > SPEECH_DB, FRAMES_BEFORE, FRAMES_AFTER)
    loudness = ((levels_db - QUIETEST_DB) / (LOUDEST_DB - QUIETEST_DB)).clip(0, 1)
    return np.stack([speaking, loudness], axis=-1).astype(np.float32)


def widen(active: NDArray[np.bool_], before: int, after: int) -> NDArray[np.bool_]:
    """Each run of True, started `before` frames earlier and ended `after` frames later."""
    return np.convolve(active, np.ones(before + after + 1))[before : before + len(active)] > 0.5
