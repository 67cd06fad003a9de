"""Augmentations of the recording: its room, microphone and level. They are part of the target."""

from dataclasses import dataclass

import numpy as np

from avste.data.augmentation.base import Augmentation, Example, register_augmentation
from avste.data.manifest import Clip
from avste.data.mixing import cover, rms
from avste.errors import InputError
from avste.media.audio import Audio
from avste.options.registry import Count, NonNegative, Positive, Share
from avste.rates import SAMPLE_RATE, SAMPLES_PER_FRAME

LOWEST_HZ = 50.0


class OfRecording(Augmentation):
    new_targets = True


class WithManifest(Augmentation):
    """The base of those that draw from the clips of a manifest."""

    @dataclass
    class Options(Augmentation.Options):
        manifest: str = ""

    def draw(self, random: np.random.Generator) -> Clip:
        if not self.options.manifest:
            raise InputError(f"the augmentation {type(self).__name__} needs the option manifest")
        clips = self.reader.manifest(self.options.manifest)
        return clips[random.integers(len(clips))]


@register_augmentation("room")
class Room(WithManifest, OfRecording):
    """Convolves the speech with an impulse response of `manifest`, and the noise with another."""

    @dataclass
    class Options(WithManifest.Options):
        # Lowers all that follows the direct sound, as a nearer microphone does.
        echo_db: tuple[float, float] = (-18, 0)
        direct_ms: Positive = 2.5

    def apply(self, example: Example, random: np.random.Generator) -> None:
        example.speech = self._convolve(example.speech, random)
        if example.noise is not None:
            example.noise = self._convolve(example.noise, random)

    def _convolve(self, audio: Audio, random: np.random.Generator) -> Audio:
        response = self.reader.audio(self.draw(random))
        # From its peak on, so that the sound stays in step with the lips.
        response = response[np.abs(response).argmax() :][: len(audio)].copy()
        direct = round(self.options.direct_ms * SAMPLE_RATE / 1000)
        response[direct:] *= 10 ** (random.uniform(*self.options.echo_db) / 20)
        size = _fft_size(len(audio) + len(response))
        wet = _waveform(np.fft.rfft(audio, size) * np.fft.rfft(response, size), size)
        return _at_rms(wet[: len(audio)], rms(audio))


@register_augmentation("microphone")
class Microphone(OfRecording):
    """A smooth random frequency response, for the speech and another for the noise."""

    @dataclass
    class Options(Augmentation.Options):
        deviation_db: NonNegative = 5.0
        points: Count = 7  # evenly spaced in octaves
        low_pass_share: Share = 0.15
        low_pass_hz: tuple[Positive, Positive] = (3400, 7800)

    def apply(self, example: Example, random: np.random.Generator) -> None:
        options, cutoff_hz = self.options, float(SAMPLE_RATE)
        if random.random() < options.low_pass_share:
            cutoff_hz = random.uniform(*options.low_pass_hz)

        def filtered(audio: Audio) -> Audio:
            gains_db = random.normal(0, options.deviation_db, options.points)
            return _at_rms(_equalise(audio, gains_db, cutoff_hz), rms(audio))

        example.speech = filtered(example.speech)
        if example.noise is not None:
            example.noise = filtered(example.noise)


@register_augmentation("mute")
class Mute(OfRecording):
    """The lips move, but for a stretch they make no sound."""

    @dataclass
    class Options(Augmentation.Options):
        max_seconds: Positive = 4.0
        ramp_ms: Positive = 40.0

    def apply(self, example: Example, random: np.random.Generator) -> None:
        samples = len(example.speech)
        start = int(random.integers(samples))
        stop = start + random.uniform(0, self.options.max_seconds) * SAMPLE_RATE
        outside = np.float32(1) - stretch(samples, start, stop, self.options.ramp_ms)
        example.speech = example.speech * outside


@register_augmentation("hum")
class Hum(OfRecording):
    """Quiet steady noise of a random colour, at times with the harmonics of a tone."""

    @dataclass
    class Options(Augmentation.Options):
        snr_db: tuple[float, float] = (18, 45)
        slope_db_per_octave: tuple[float, float] = (-8, 1)
        deviation_db: NonNegative = 4.0
        tone_share: Share = 0.4
        tone_hz: tuple[Positive, Positive] = (48, 130)
        harmonics: Count = 8

    def apply(self, example: Example, random: np.random.Generator) -> None:
        options, samples = self.options, len(example.speech)
        size, octaves = _fft_size(samples), np.arange(np.log2(SAMPLE_RATE / 2 / LOWEST_HZ))
        gains_db = random.normal(
            octaves * random.uniform(*options.slope_db_per_octave), options.deviation_db
        )
        bins = random.standard_normal((size // 2 + 1, 2), np.float32).view(np.complex64)[:, 0]
        bins = bins * _response(size, gains_db)
        if random.random() < options.tone_share:
            orders = np.arange(1, options.harmonics + 1)
            at = (orders * random.uniform(*options.tone_hz) * size / SAMPLE_RATE).astype(int)
            total = np.linalg.norm(bins)
            bins[at.clip(max=len(bins) - 1)] += total * random.normal(0, 2, len(at)) / orders
        level = example.utterance_rms * 10 ** (-random.uniform(*options.snr_db) / 20)
        example.speech = example.speech + _at_rms(_waveform(bins, size)[:samples], level)


@register_augmentation("faint_noise")
class FaintNoise(WithManifest, OfRecording):
    """A clip of `manifest`, so quiet that it counts as part of the recording."""

    @dataclass
    class Options(WithManifest.Options):
        snr_db: tuple[float, float] = (25, 45)

    def apply(self, example: Example, random: np.random.Generator) -> None:
        noise = cover(self.reader, self.draw(random), len(example.speech), random)
        level = example.utterance_rms * 10 ** (-random.uniform(*self.options.snr_db) / 20)
        example.speech = example.speech + _at_rms(noise, level)


@register_augmentation("level")
class Level(OfRecording):
    """Sets the level of the utterances. Their peaks clip where it is high."""

    @dataclass
    class Options(Augmentation.Options):
        dbfs: tuple[float, float] = (-55, -10)

    def apply(self, example: Example, random: np.random.Generator) -> None:
        wanted = 10 ** (random.uniform(*self.options.dbfs) / 20)
        gain = np.float32(wanted / max(example.utterance_rms, 1e-5))
        example.speech, example.utterance_rms = (example.speech * gain).clip(-1, 1), wanted
        example.noise = None if example.noise is None else example.noise * gain


def stretch(samples: int, start: float, stop: float, ramp_ms: float) -> Audio:
    """`[samples]`: 1 between two samples and 0 outside, with a ramp at each end."""
    time = np.arange(samples, dtype=np.float32)
    inside = np.minimum(time - np.float32(start), np.float32(stop) - time)
    return (inside / np.float32(ramp_ms * SAMPLE_RATE / 1000)).clip(0, 1)


def _equalise(audio: Audio, gains_db: np.ndarray, cutoff_hz: float) -> Audio:
    size = _fft_size(len(audio) + SAMPLES_PER_FRAME)  # so that its end does not wrap around
    response = _response(size, gains_db, cutoff_hz)
    return _waveform(np.fft.rfft(audio, size) * response, size)[: len(audio)]


def _response(size: int, gains_db: np.ndarray, cutoff_hz: float = np.inf) -> Audio:
    """A gain for each bin, through points that are evenly spaced in octaves."""
    hertz = np.linspace(0, SAMPLE_RATE / 2, 257)
    points_hz = np.geomspace(LOWEST_HZ, SAMPLE_RATE / 2, len(gains_db))
    gains = 10 ** (np.interp(hertz, points_hz, gains_db) / 20) / (1 + (hertz / cutoff_hz) ** 60)
    return np.interp(np.fft.rfftfreq(size, 1 / SAMPLE_RATE), hertz, gains).astype(np.float32)


def _waveform(bins: np.ndarray, size: int) -> Audio:
    return np.asarray(np.fft.irfft(bins, size), np.float32)


def _fft_size(samples: int) -> int:
    """At least `samples`, with small prime factors only."""
    return min(base << (-(-samples // base) - 1).bit_length() for base in (1, 3, 5, 9, 15))


def _at_rms(audio: Audio, level: float) -> Audio:
    return audio * np.float32(level / max(rms(audio), 1e-10))
