"""The default mask: a convolutional recurrent network."""

from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from avste.model.config import ModelConfig
from avste.model.encoder import without_padding
from avste.model.inputs import MaskEstimate
from avste.model.mask import Mask, register_mask
from avste.model.spectrum import BINS, STEPS_PER_FRAME
from avste.nn.recurrent import StreamingLSTM
from avste.options.registry import Count, Positive
from avste.streaming import State

SILENT_POWER = 1e-10  # of a bin; below the rounding noise of 16 bits
FINE_BINS = 4  # that make one position of the first convolution
BANDS = BINS // FINE_BINS // 2  # positions of the second


class SpectralConv(nn.Linear):
    """A convolution over past steps and three neighbouring bands. Its weight is a matrix."""

    def __init__(self, inputs: int, outputs: int, steps: int) -> None:
        super().__init__(steps * 3 * inputs, outputs)
        self.steps = steps

    def forward(self, x: Tensor, state: State) -> Tensor:  # type: ignore[override]
        """`[batch, steps, bands, inputs]` to `[batch, steps, bands, outputs]`."""
        if self.steps > 1:
            x = state.windows(self, x, self.steps, left=self.steps - 1)
        if not x.shape[1]:
            return x.new_zeros(*x.shape[:3], self.out_features)
        kernel = self.weight.unflatten(1, (self.steps, 3, -1)).permute(0, 3, 1, 2)
        return F.conv2d(x.permute(0, 3, 1, 2), kernel, self.bias, padding=(0, 1)).permute(
            0, 2, 3, 1
        )


@register_mask("crn")
class CrnMask(Mask):
    """Convolutions over frequency with skip connections, around two LSTMs.

    The convolutions and the first LSTM have the same weights for every band, so they learn
    harmonics and steady noise from little data. The second LSTM reads the whole spectrum and the
    encoder, so it can follow the lips and remember a voice. The look-ahead is spent after it.
    """

    @dataclass
    class Options(Mask.Options):
        channels: Count = 32  # of the convolutions and the sub-band LSTM
        summary_channels: Count = 8  # that each band exchanges with the full-band LSTM
        width: Count = 256  # of the full-band LSTM
        layers: Count = 1
        level_steps: Count = 100  # of the past, whose mean power the spectrum is divided by
        floor: Positive = 1e-5  # added to that ratio before its logarithm

    options: Options

    def __init__(self, config: ModelConfig) -> None:
        super().__init__(config)
        options, encoder_width = self.options, config.size.width
        channels, summary, width = options.channels, options.summary_channels, options.width
        self.fine = SpectralConv(FINE_BINS, channels, steps=3)
        self.coarse = SpectralConv(2 * channels, channels, steps=1)
        self.band_embedding = nn.Parameter(torch.zeros(BANDS * channels))
        self.sub_band = StreamingLSTM(channels, channels)
        self.summarise = nn.Linear(channels, summary)

        self.spectrum_projection = nn.Linear(BANDS * summary + BINS + 1, width)
        self.encoder_projection = nn.Linear(encoder_width, width, bias=False)
        self.full_band = nn.ModuleList(StreamingLSTM(width, width) for _ in range(options.layers))
        self.norms = nn.ModuleList(nn.LayerNorm(width) for _ in range(options.layers + 1))
        # One for the present, and one for each frame of look-ahead.
        self.taps = nn.ModuleList(nn.Linear(width, width) for _ in range(1 + config.readout_future))

        self.to_bands = nn.Linear(width, BANDS * summary)
        self.expand = nn.Linear(summary, channels)
        self.refine = SpectralConv(channels, 2 * channels, steps=1)
        self.fine_gains = nn.Linear(channels, FINE_BINS)
        self.broad_gains = nn.Linear(width, BINS)
        self.power_weight = nn.Parameter(torch.ones(()))  # at first, louder bins get more gain
        self.clean = nn.Linear(width, 1)
        self.feature_width = width

    def forward(
        self,
        spectrum: Tensor,
        frames: Tensor,
        lengths: Tensor | None,
        state: State,
        future_frames: int,
    ) -> MaskEstimate:
        log_power, log_level = self._log_power(spectrum, state)  # [batch, steps, 280 or 1]
        fine = self.fine(log_power.unflatten(2, (-1, FINE_BINS)), state).relu_()
        fine = fine.unflatten(2, (BANDS, 2)).flatten(3)  # [batch, steps, 35, 2 * channels]
        bands = self.coarse(fine, state)
        bands = (bands + self.band_embedding.view(BANDS, -1).to(bands.dtype)).relu_()
        bands = bands + self.sub_band(bands, state)  # [batch, steps, 35, channels]

        summaries = self.summarise(bands).flatten(2)
        x = self.spectrum_projection(torch.cat([summaries, log_power, log_level], dim=-1))
        x = x + self.encoder_projection(frames).repeat_interleave(STEPS_PER_FRAME, dim=1)
        for norm, lstm in zip(self.norms, self.full_band, strict=False):
            x = x + lstm(norm(x)[:, :, None], state)[:, :, 0]
        steps = None if lengths is None else STEPS_PER_FRAME * lengths
        x = without_padding(self.norms[-1](x), steps)
        x = self._look_ahead(x, state, future_frames)  # [batch, steps, width]

        spectrum, log_power, fine, bands = (
            state.take((self, index), waiting, x.shape[1])
            for index, waiting in enumerate((spectrum, log_power, fine, bands))
        )
        bands = (bands + self.expand(self.to_bands(x).unflatten(2, (BANDS, -1)))).relu_()
        fine = (self.refine(bands, state) + fine).relu_()
        logits = self.fine_gains(fine.unflatten(3, (2, -1))).flatten(2) + self.broad_gains(x)
        return MaskEstimate(
            spectrum=spectrum,
            gain_logits=logits.float() + self.power_weight * log_power,
            clean_logit=self.clean(x)[..., 0].float(),
            features=x,
        )

    def _log_power(self, spectrum: Tensor, state: State) -> tuple[Tensor, Tensor]:
        """Each bin against the recent level, and that level, both scaled to values near 1."""
        options, power = self.options, spectrum.real.square() + spectrum.imag.square()
        if not power.shape[1]:
            return power, power[..., :1]
        mean = power.mean(-1, keepdim=True)
        # The ones count the steps, which at the start of a stream are fewer.
        recent = torch.cat([mean, torch.ones_like(mean)], dim=-1)
        size = options.level_steps
        sums = (
            state.windows((self, "level"), recent, size, left=size - 1).unfold(1, size, 1).sum(-1)
        )
        level = sums[..., :1] / sums[..., 1:] + SILENT_POWER
        return (power / level).add_(options.floor).log_().add_(4).div_(4), (level.log() + 2) / 4

    def _look_ahead(self, x: Tensor, state: State, future_frames: int) -> Tensor:
        """Add the same step of each later frame. A shorter look-ahead leaves out the last taps."""
        future = STEPS_PER_FRAME * future_frames
        x = state.windows((self, "future"), x, future + 1, right=future)
        steps = max(0, x.shape[1] - future)
        starts = range(0, future + 1, STEPS_PER_FRAME)
        taps = [tap(x[:, at : at + steps]) for tap, at in zip(self.taps, starts, strict=False)]
        return F.gelu(sum(taps[1:], taps[0]))
