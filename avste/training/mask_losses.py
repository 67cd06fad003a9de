"""Loss terms of the mask and of the lip cue. All but `through_mimi` train without Mimi."""

from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor

from avste.codec.quantizer import SEMANTIC_RMS
from avste.errors import InputError
from avste.model.inputs import EncoderOutputs, MaskEstimate, Outputs
from avste.model.spectrum import BINS, STEPS_PER_TOKEN
from avste.options.registry import Count, NonNegative, Positive, Share
from avste.rates import FRAMES_PER_TOKEN, SAMPLE_RATE
from avste.training.losses import LossTerm, Targets, register_loss

TINY = 1e-12  # keeps the powers of silent bins, and their gradients, finite


@register_loss("spectrum")
class SpectrumLoss(LossTerm):
    """The squared error of the masked spectrum, compressed and with its level divided out."""

    @dataclass
    class Options(LossTerm.Options):
        exponent: Positive = 0.5  # of the magnitudes; a lower one weighs quiet bins more
        phase_share: Share = 0.3  # of the error is taken on complex values, the rest on magnitudes
        lost_weight: NonNegative = 1.0  # added where the result is quieter than the speech

    reads = EncoderOutputs
    needs_codes = False

    def forward(self, outputs: EncoderOutputs, targets: Targets) -> Tensor:
        options, estimate = self.options, _estimate(outputs, "spectrum")
        with torch.no_grad():
            noisy, clean = estimate.spectrum, targets.spectrum
            noisy_power, clean_power = _power(noisy) + TINY, _power(clean) + TINY
            products = noisy.real * clean.real + noisy.imag * clean.imag
            disagreement = 1 - products / (noisy_power.sqrt() * clean_power.sqrt())  # 1 - cosine
            level = _mean_power(noisy_power, targets)[..., None]
            noisy_size, clean_size = (
                (power / level).log_().mul_(options.exponent / 2).exp_()
                for power in (noisy_power, clean_power)
            )
            phase_cost = (2 * options.phase_share) * clean_size * disagreement
        size = noisy_size * (options.exponent * F.logsigmoid(estimate.gain_logits)).exp()
        error = size - clean_size
        weights = 1 + options.lost_weight * (error.detach() < 0)
        return _by_token((weights * error.square() + size * phase_cost).mean(-1), STEPS_PER_TOKEN)


@register_loss("envelope")
class EnvelopeLoss(LossTerm):
    """One minus the correlation of the masked and the clean envelopes in third octaves.

    STOI is such a correlation. Unlike a squared error, it cannot be lowered by attenuating all that
    is in doubt. Each token takes the window that ends with it, if that holds speech.
    """

    @dataclass
    class Options(LossTerm.Options):
        window_steps: Count = 20
        lowest_hz: Positive = 150.0  # the centre of the first band
        bands: Count = 15
        speech_db: Positive = 12.0  # a window this far below the clip's level holds none

    reads = EncoderOutputs
    needs_codes = False

    def forward(self, outputs: EncoderOutputs, targets: Targets) -> Tensor:
        options, estimate = self.options, _estimate(outputs, "envelope")
        noisy_power, clean_power = _power(estimate.spectrum), _power(targets.spectrum)
        level = _mean_power(noisy_power, targets)[..., None]
        masked_power = noisy_power * estimate.gain_logits.sigmoid().square()
        masked, clean = (self._envelopes(power, level) for power in (masked_power, clean_power))
        loudness = clean.square().mean((2, 3))  # [batch, tokens]
        mean = (loudness * targets.mask).sum(1, keepdim=True) / targets.mask.sum(1, keepdim=True)
        speech = loudness > (mean * 10 ** (-options.speech_db / 10)).clamp(min=1e-3)
        masked, clean = (
            F.normalize(x - x.mean(-1, True), dim=-1, eps=1e-3) for x in (masked, clean)
        )
        return (1 - (masked * clean).sum(-1)).mean(-1) * speech

    def _envelopes(self, power: Tensor, level: Tensor) -> Tensor:
        """`[batch, steps, 280]` to `[batch, tokens, bands, window_steps]`."""
        options, device = self.options, power.device
        hertz = torch.arange(BINS, device=device) * (SAMPLE_RATE / 2 / BINS)
        band = (3 * (hertz / options.lowest_hz).log2()).round()
        members = (band[:, None] == torch.arange(options.bands, device=device)).float()
        sizes = (power @ members / level + 1e-6).sqrt()
        padding = options.window_steps - STEPS_PER_TOKEN, -sizes.shape[1] % STEPS_PER_TOKEN
        return F.pad(sizes, (0, 0, *padding)).unfold(1, options.window_steps, STEPS_PER_TOKEN)


@register_loss("pass_gate")
class PassGateLoss(LossTerm):
    """Binary cross-entropy on whether a step of the spectrum is free of noise."""

    @dataclass
    class Options(LossTerm.Options):
        clean_db: Positive = 45.0  # noise this far below the clip's level is none
        harm_weight: NonNegative = 6.0  # of an error in a clip that is clean throughout
        # One step is enough to start the mask, so such a clip's worst step has this weight too.
        worst_step_weight: NonNegative = 3.0

    reads = EncoderOutputs
    needs_codes = False

    def forward(self, outputs: EncoderOutputs, targets: Targets) -> Tensor:
        estimate = _estimate(outputs, "pass_gate")
        noise_power = _power(estimate.spectrum - targets.spectrum).mean(-1)
        level = _mean_power(_power(targets.spectrum), targets)
        clean = noise_power <= level * 10 ** (-self.options.clean_db / 10)
        loss = F.binary_cross_entropy_with_logits(
            estimate.clean_logit, clean.float(), reduction="none"
        )
        unmixed = clean.all(1, keepdim=True)
        weights = torch.where(unmixed, self.options.harm_weight, 1.0)
        worst = (_by_token(loss, STEPS_PER_TOKEN) * targets.mask).amax(1, keepdim=True)
        worst = self.options.worst_step_weight * unmixed * worst
        return _by_token(loss * weights, STEPS_PER_TOKEN) + worst


@register_loss("lip_cue")
class LipCueLoss(LossTerm):
    """Binary cross-entropy of the lip cue, in the frames that show a mouth."""

    @dataclass
    class Options(LossTerm.Options):
        speaking_weight: Positive = 2.0  # against still frames, since missed speech does more harm

    reads = EncoderOutputs
    needs_codes = False

    def forward(self, outputs: EncoderOutputs, targets: Targets) -> Tensor:
        logits = outputs.cue_logits
        if logits is None or targets.cue is None:
            raise InputError(
                "the loss term lip_cue needs a video front end with a cue, such as lips"
            )
        weights = torch.ones_like(targets.cue)
        weights[..., 0] += (self.options.speaking_weight - 1) * targets.cue[..., 0]
        loss = F.binary_cross_entropy_with_logits(
            logits.nan_to_num(), targets.cue, weights, reduction="none"
        )
        return _by_token((loss * ~logits.isnan()).sum(-1), FRAMES_PER_TOKEN)


@register_loss("through_mimi")
class ThroughMimiLoss(LossTerm):
    """The distance from Mimi's semantic latent of the masked audio to that of the clean audio.

    Its gradient passes through Mimi to the mask, which makes those clips three times as slow.
    """

    needs_latent = True
    trains_through_mimi = True

    def forward(self, outputs: Outputs, targets: Targets) -> Tensor:
        _estimate(outputs, "through_mimi")
        assert outputs.mimi_latent is not None and targets.latent is not None
        error = (outputs.mimi_latent - targets.latent) / SEMANTIC_RMS
        return (error.square().mean(-1) + 1e-4).sqrt()


def _estimate(outputs: EncoderOutputs, name: str) -> MaskEstimate:
    if outputs.mask is None:
        raise InputError(f"the loss term {name} needs a model with a mask; set its weight to 0")
    return outputs.mask


def _power(spectrum: Tensor) -> Tensor:
    return spectrum.real.square() + spectrum.imag.square()


def _mean_power(power: Tensor, targets: Targets) -> Tensor:
    """Of each clip without its padding, `[batch, 1]`."""
    steps = STEPS_PER_TOKEN * targets.mask.sum(1, keepdim=True)
    return power.mean(-1).sum(1, keepdim=True) / steps + TINY


def _by_token(values: Tensor, per_token: int) -> Tensor:
    """`[batch, steps]` to its mean over each token, `[batch, tokens]`."""
    return F.pad(values, (0, -values.shape[1] % per_token)).unflatten(1, (-1, per_token)).mean(-1)
