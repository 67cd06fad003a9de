"""The short-time spectrum that a mask acts on.

Its steps are 20 ms apart and overlap by 15 ms. That is the overhang of the encoder's filterbanks,
so masking adds no delay. Bins are as wide at 24 kHz as at 16 kHz, so a mask that is estimated at
one rate applies at the other.
"""

from collections.abc import Hashable

import torch
import torch.nn.functional as F
from torch import Tensor

from avste.model.filterbank import OVERHANG_MS
from avste.rates import FRAME_MS, FRAMES_PER_TOKEN, MIMI_SAMPLE_RATE, SAMPLE_RATE
from avste.streaming import State

STEPS_PER_FRAME = 2
STEPS_PER_TOKEN = STEPS_PER_FRAME * FRAMES_PER_TOKEN
HOP_MS = FRAME_MS // STEPS_PER_FRAME
WINDOW_MS = HOP_MS + OVERHANG_MS
BINS = SAMPLE_RATE * WINDOW_MS // 2000  # up to 8 kHz, without the bin at 8 kHz itself
TOP_BINS = BINS // 4  # whose mean gain also applies above 8 kHz


def spectrum(audio: Tensor) -> Tensor:
    """Whole clips `[batch, samples]` at 16 kHz to `[batch, steps, 280]`, complex."""
    return stream_spectrum(audio, State(final=True), spectrum)


def stream_spectrum(audio: Tensor, state: State, key: Hashable) -> Tensor:
    """`spectrum` for the next piece of a stream: two steps for each started 40 ms."""
    segments = _segments(audio, SAMPLE_RATE, state, key)
    if not segments.shape[1]:
        return audio.new_zeros(len(audio), 0, BINS, dtype=torch.complex64)
    return torch.fft.rfft(segments * _window(SAMPLE_RATE, audio.device))[..., :BINS]


def apply_gains(audio: Tensor, gains: Tensor, state: State, key: Hashable) -> Tensor:
    """Filter `[batch, samples]` at 24 kHz by `gains` `[batch, steps, 280]`, as far as both reach.

    What the gains remove is subtracted from the input, so gains of 1 return its very samples.
    """
    segments = _segments(audio, MIMI_SAMPLE_RATE, state, (key, "segments"))
    segments, gains = state.align((key, "steps"), segments, gains)
    steps, size = segments.shape[1:]
    hop = MIMI_SAMPLE_RATE * HOP_MS // 1000
    original = state.take((key, "audio"), audio, steps * hop)
    if not steps:
        return original

    windows = _window(MIMI_SAMPLE_RATE, audio.device).repeat(steps, 1)
    if state.first((key, "start")):  # no earlier step fades out over these samples
        windows[0, : size - hop] = 1
    above = gains[..., -TOP_BINS:].mean(-1, keepdim=True).expand(-1, -1, size // 2 + 1 - BINS)
    unwanted = torch.fft.rfft(segments * windows) * (1 - torch.cat([gains, above], dim=-1))
    heads, tails = (torch.fft.irfft(unwanted, size) * windows).split(hop, dim=-1)
    earlier_tails = state.windows((key, "tails"), tails, size=2, left=1)[:, :-1]
    removed = heads + F.pad(earlier_tails, (0, 2 * hop - size))
    return original - removed.flatten(1)[:, : original.shape[1]]


def _segments(audio: Tensor, rate: int, state: State, key: Hashable) -> Tensor:
    """`[batch, steps, samples of a window]`, a frame's two steps at a time."""
    hop, size, frame = (rate * ms // 1000 for ms in (HOP_MS, WINDOW_MS, FRAME_MS))
    reach = frame + size - hop
    audio = state.windows(key, audio, reach, frame, right=reach - 1)
    return audio.unfold(1, size, hop) if audio.shape[1] else audio.new_zeros(len(audio), 0, size)


def _window(rate: int, device: torch.device) -> Tensor:
    """Flat between two sine ramps. The squares of overlapping windows add up to 1."""
    overlap, hop = rate * OVERHANG_MS // 1000, rate * HOP_MS // 1000
    ramp = torch.sin((torch.arange(overlap, device=device) + 0.5) * (torch.pi / 2 / overlap))
    return torch.cat([ramp, ramp.new_ones(hop - overlap), ramp.flip(0)])
