"""The signal processing that augmentations share."""

import cv2
import numpy as np
from numpy.typing import NDArray

from avste.data.mixing import rms
from avste.media.audio import Audio
from avste.rates import SAMPLE_RATE, SAMPLES_PER_FRAME

LOWEST_HZ = 50.0


def stretch(samples: int, start: float, stop: float, ramp_ms: float) -> Audio:
    """`[samples]`: 1 between two samples and 0 outside, with a ramp at each end."""
    time = np.arange(samples, dtype=np.float32)
    inside = np.minimum(time - np.float32(start), np.float32(stop) - time)
    return (inside / np.float32(ramp_ms * SAMPLE_RATE / 1000)).clip(0, 1)


def equalise(audio: Audio, gains_db: np.ndarray, cutoff_hz: float) -> Audio:
    size = fft_size(len(audio) + SAMPLES_PER_FRAME)  # so that its end does not wrap around
    response = frequency_response(size, gains_db, cutoff_hz)
    return waveform(np.fft.rfft(audio, size) * response, size)[: len(audio)]


def frequency_response(size: int, gains_db: np.ndarray, cutoff_hz: float = np.inf) -> Audio:
    """A gain for each bin, through points that are evenly spaced in octaves."""
    hertz = np.linspace(0, SAMPLE_RATE / 2, 257)
    points_hz = np.geomspace(LOWEST_HZ, SAMPLE_RATE / 2, len(gains_db))
    gains = 10 ** (np.interp(hertz, points_hz, gains_db) / 20) / (1 + (hertz / cutoff_hz) ** 60)
    return np.interp(np.fft.rfftfreq(size, 1 / SAMPLE_RATE), hertz, gains).astype(np.float32)


def waveform(bins: np.ndarray, size: int) -> Audio:
    return np.asarray(np.fft.irfft(bins, size), np.float32)


def fft_size(samples: int) -> int:
    """At least `samples`, with small prime factors only."""
    return min(base << (-(-samples // base) - 1).bit_length() for base in (1, 3, 5, 9, 15))


def at_rms(audio: Audio, level: float) -> Audio:
    return audio * np.float32(level / max(rms(audio), 1e-10))


def reverberate(audio: Audio, response: Audio) -> Audio:
    """Convolve with an impulse response, and keep the length and the level."""
    size = fft_size(len(audio) + len(response))
    wet = waveform(np.fft.rfft(audio, size) * np.fft.rfft(response, size), size)
    return at_rms(wet[: len(audio)], rms(audio))


def coloured_bins(
    size: int, slope_db_per_octave: float, deviation_db: float, random: np.random.Generator
) -> np.ndarray:
    """The spectrum of `size` samples of noise, whose octaves deviate at random from a slope."""
    octaves = np.arange(np.log2(SAMPLE_RATE / 2 / LOWEST_HZ))
    gains_db = random.normal(octaves * slope_db_per_octave, deviation_db)
    bins = random.standard_normal((size // 2 + 1, 2), np.float32).view(np.complex64)[:, 0]
    return bins * frequency_response(size, gains_db)


def coloured_noise(
    samples: int, slope_db_per_octave: float, deviation_db: float, random: np.random.Generator
) -> Audio:
    size = fft_size(samples)
    return waveform(coloured_bins(size, slope_db_per_octave, deviation_db, random), size)[:samples]


def smooth_noise(count: int, frames: float, random: np.random.Generator) -> NDArray[np.float64]:
    """`[count]` with a deviation of 1, smoothed by a Gaussian whose own is `frames`."""
    kernel = _gaussian(frames)
    noise = random.standard_normal(count + len(kernel) - 1)
    return np.convolve(noise, kernel / np.linalg.norm(kernel), "valid")


def smooth(x: NDArray[np.floating], frames: float) -> NDArray[np.float64]:
    kernel = _gaussian(frames)
    return np.convolve(np.pad(x, len(kernel) // 2, "edge"), kernel, "valid")


def _gaussian(deviation: float) -> NDArray[np.float64]:
    return np.asarray(cv2.getGaussianKernel(2 * round(3 * deviation) + 1, deviation)[:, 0], float)
