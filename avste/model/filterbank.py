"""AV-HuBERT's audio features: four log filterbank frames stacked, at 25 Hz."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from avste.rates import SAMPLE_RATE, SAMPLES_PER_FRAME
from avste.streaming import State

WINDOW, HOP, FFT_SIZE, BANDS = 400, 160, 512, 26
STACK = SAMPLES_PER_FRAME // HOP
FEATURES = STACK * BANDS
ROW_SAMPLES = (STACK - 1) * HOP + WINDOW
OVERHANG_MS = (ROW_SAMPLES - SAMPLES_PER_FRAME) * 1000 // SAMPLE_RATE  # past a row's own frame
PRE_EMPHASIS = 0.97


def mel_triangles() -> Tensor:
    """`[26, 257]`, of height 1, with corners rounded down to FFT bins on the HTK mel scale."""
    top = 1 + SAMPLE_RATE / 2 / 700
    hertz = 700 * (top ** torch.linspace(0, 1, BANDS + 2, dtype=torch.float64, device="cpu") - 1)
    corners = ((FFT_SIZE + 1) * hertz / SAMPLE_RATE).floor()[:, None]
    low, peak, high = corners[:-2], corners[1:-1], corners[2:]
    bins = torch.arange(FFT_SIZE // 2 + 1, device="cpu")
    return torch.minimum((bins - low) / (peak - low), (high - bins) / (high - peak)).clamp(min=0)


class Filterbank(nn.Module):
    triangles: Tensor

    def __init__(self) -> None:
        super().__init__()
        self.register_buffer("triangles", mel_triangles().float(), persistent=False)

    def forward(self, audio: Tensor, samples: Tensor | None, state: State) -> Tensor:
        """`[batch, samples]` in [-1, 1] to `[batch, frames, 104]`, a row per started 40 ms.

        `samples` `[batch]` gives the true lengths in a padded batch.
        """
        held = state.memory[self].shape[1] - 1 if self in state.memory else 0
        end = held + audio.shape[1] if samples is None else samples[:, None, None]
        size = ROW_SAMPLES + 1  # pre-emphasis needs the sample before a row
        audio = state.windows(self, audio, size, SAMPLES_PER_FRAME, left=1, right=ROW_SAMPLES - 1)
        if not audio.shape[1]:
            return audio.new_zeros(len(audio), 0, FEATURES)

        # Whole 16-bit steps, as AV-HuBERT reads them. Below one step is only rounding error,
        # which the logarithm would turn into a loud pattern wherever the input is silent.
        audio = (audio * 32768).round()
        emphasised = audio[:, 1:] - PRE_EMPHASIS * audio[:, :-1]
        frames = emphasised.unfold(1, WINDOW, HOP)
        starts = HOP * torch.arange(frames.shape[1], device=audio.device)[:, None]
        frames = frames * (starts + torch.arange(WINDOW, device=audio.device) < end)

        with torch.autocast(audio.device.type, enabled=False):
            spectrum = torch.fft.rfft(frames, FFT_SIZE)
            power = (spectrum.real.square() + spectrum.imag.square()) / FFT_SIZE
            energies = F.linear(power, self.triangles).clamp(min=2.0**-52).log()
        # AV-HuBERT stops at the first frame that reaches the end, and fills the row with zeros.
        opening = (starts == 0) & state.first((self, "row"))
        energies = energies * (opening | (starts + WINDOW - HOP < end))
        return F.layer_norm(energies.unflatten(1, (-1, STACK)).flatten(2), (FEATURES,))
