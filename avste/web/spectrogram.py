"""The spectrograms that the page draws."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from avste.media.audio import Audio
from avste.rates import MIMI_SAMPLE_RATE

HOP_SAMPLES, WINDOW_SAMPLES = 240, 768
BANDS, HIGHEST_HZ = 128, 8000
FLOOR_DB, CEILING_DB = -90, -25

WINDOW = np.hanning(WINDOW_SAMPLES) * 4 / WINDOW_SAMPLES  # a full-scale sine has 0 dB
# Evenly spaced on the mel scale.
BAND_HZ = 700 * np.expm1(np.linspace(0, np.log1p(HIGHEST_HZ / 700), BANDS))
BINS = np.round(BAND_HZ * WINDOW_SAMPLES / MIMI_SAMPLE_RATE).astype(int)


class Spectrogram:
    def __init__(self, channels: int) -> None:
        self._past = np.zeros((channels, WINDOW_SAMPLES - HOP_SAMPLES), np.float32)

    def push(self, audio: Audio) -> NDArray[np.uint8]:
        """`[channels, samples]` in whole hops, to levels `[channels, hops, bands]`."""
        audio = np.concatenate([self._past, audio], axis=1)
        self._past = audio[:, HOP_SAMPLES - WINDOW_SAMPLES :]
        frames = sliding_window_view(audio, WINDOW_SAMPLES, axis=1)[:, ::HOP_SAMPLES]
        level_db = 20 * np.log10(np.abs(np.fft.rfft(frames * WINDOW)[..., BINS]) + 1e-9)
        return np.interp(level_db, (FLOOR_DB, CEILING_DB), (0, 255)).astype(np.uint8)
