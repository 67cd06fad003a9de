"""Augmentations of the recording: its room, microphone and level. They are part of the target."""

from dataclasses import dataclass

import numpy as np

from avste.data.augmentation.base import Augmentation, Example, register_augmentation
from avste.data.augmentation.signals import (
    at_rms,
    coloured_bins,
    equalise,
    fft_size,
    reverberate,
    smooth,
    stretch,
    waveform,
)
from avste.data.lip_cue import frame_levels_db
from avste.data.manifest import Clip
from avste.data.mixing import cover, rms
from avste.errors import InputError
from avste.media.audio import Audio
from avste.options.registry import Count, NonNegative, Positive, Share
from avste.rates import SAMPLE_RATE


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
        return reverberate(audio, response)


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
            return at_rms(equalise(audio, gains_db, cutoff_hz), rms(audio))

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
        size, slope = fft_size(samples), random.uniform(*options.slope_db_per_octave)
        bins = coloured_bins(size, slope, options.deviation_db, random)
        if random.random() < options.tone_share:
            orders = np.arange(1, options.harmonics + 1)
            at = (orders * random.uniform(*options.tone_hz) * size / SAMPLE_RATE).astype(int)
            total = np.linalg.norm(bins)
            bins[at.clip(max=len(bins) - 1)] += total * random.normal(0, 2, len(at)) / orders
        level = example.utterance_rms * 10 ** (-random.uniform(*options.snr_db) / 20)
        example.speech = example.speech + at_rms(waveform(bins, size)[:samples], level)


@register_augmentation("faint_noise")
class FaintNoise(WithManifest, OfRecording):
    """A clip of `manifest`, so quiet that it counts as part of the recording."""

    @dataclass
    class Options(WithManifest.Options):
        snr_db: tuple[float, float] = (25, 45)

    def apply(self, example: Example, random: np.random.Generator) -> None:
        noise = cover(self.reader, self.draw(random), len(example.speech), random)
        level = example.utterance_rms * 10 ** (-random.uniform(*self.options.snr_db) / 20)
        example.speech = example.speech + at_rms(noise, level)


@register_augmentation("compressor")
class Compressor(OfRecording):
    """Lowers the loud parts of the speech, as broadcasts do, so that its room is heard more."""

    @dataclass
    class Options(Augmentation.Options):
        threshold_db: tuple[float, float] = (-18, 0)  # against the level of the utterances
        ratio: tuple[Positive, Positive] = (1.5, 6)
        step_ms: Count = 10
        smooth_steps: tuple[Positive, Positive] = (1, 10)

    def apply(self, example: Example, random: np.random.Generator) -> None:
        options, speech = self.options, example.speech
        step = options.step_ms * SAMPLE_RATE // 1000
        levels_db = frame_levels_db(speech, step) - 20 * np.log10(max(example.utterance_rms, 1e-5))
        excess_db = (levels_db - random.uniform(*options.threshold_db)).clip(min=0)
        gains_db = excess_db * (1 / random.uniform(*options.ratio) - 1)
        gains = 10 ** (smooth(gains_db, random.uniform(*options.smooth_steps)) / 20)
        gains = np.interp(np.arange(len(speech)) / step - 0.5, np.arange(len(gains)), gains)
        example.speech = at_rms(speech * gains.astype(np.float32), rms(speech))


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
