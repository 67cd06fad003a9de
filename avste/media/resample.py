"""Changing the sample rate, of a whole clip or of a stream."""

import math
from collections import defaultdict
from collections.abc import Sequence

import numpy as np
import soxr
from numpy.typing import NDArray

from avste.rates import RESAMPLER_MS


def resample(audio: NDArray[np.float32], rate: int, new_rate: int) -> NDArray[np.float32]:
    """`[samples]` or `[samples, channels]`.

    The result covers every started sample, so that both rates start the same tokens.
    """
    if rate == new_rate:
        return audio
    length = -(-len(audio) * new_rate // rate)
    padded = np.concatenate([audio, np.zeros((rate // new_rate + 1, *audio.shape[1:]), np.float32)])
    resampled: NDArray[np.float32] = soxr.resample(padded, rate, new_rate)
    return resampled[:length]


class Resampler:
    """`resample` in pieces, `RESAMPLER_MS` behind its input.

    soxr's own stream holds back up to 115 ms. This one resamples each piece with a margin on
    either side, so it waits only as far as the filter really reaches.
    """

    def __init__(self, rate: int, new_rate: int) -> None:
        self.rate, self.new_rate = rate, new_rate
        self.margin = 0 if rate == new_rate else rate * RESAMPLER_MS // 1000
        self.held = np.zeros(0, np.float32)
        self.sent = 0  # output samples, counted from the start of `held`

    def push(self, audio: NDArray[np.float32], final: bool = False) -> NDArray[np.float32]:
        return push_together([self], [audio], final)[0]

    def release(self, resampled: NDArray[np.float32], final: bool) -> NDArray[np.float32]:
        """The new part of `resampled`, which is all of `held` at the new rate."""
        settled = max(0, len(self.held) - self.margin)
        end = len(resampled) if final else -(-settled * self.new_rate // self.rate)
        piece = resampled[self.sent : end]

        # Forget in whole periods, after which the two rates are in step again.
        period = self.rate // math.gcd(self.rate, self.new_rate)
        forget = max(0, settled - self.margin) // period * period
        self.held = self.held[forget:]
        self.sent = end - forget * self.new_rate // self.rate
        return piece


def push_together(
    resamplers: Sequence[Resampler], pieces: Sequence[NDArray[np.float32]], final: bool = False
) -> list[NDArray[np.float32]]:
    """`Resampler.push` for each. Designing the filter costs most, so alike ones share a call."""
    alike, results = defaultdict(list), {}
    for resampler, audio in zip(resamplers, pieces, strict=True):
        resampler.held = np.concatenate([resampler.held, audio])
        alike[resampler.rate, resampler.new_rate, len(resampler.held)].append(resampler)
    for (rate, new_rate, _), group in alike.items():
        channels = resample(np.stack([resampler.held for resampler in group]).T, rate, new_rate).T
        for resampler, resampled in zip(group, channels, strict=True):
            results[resampler] = resampler.release(resampled, final)
    return [results[resampler] for resampler in resamplers]
