"""The enhancer's loss: a weighted sum of registered terms. configs/loss/ chooses them."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Annotated, Any

import torch
import torch.nn.functional as F
from pydantic import Field
from torch import Tensor, nn

from avste.codec.quantizer import ACOUSTIC_RMS, SEMANTIC_RMS, acoustic_latent, distances
from avste.errors import InputError
from avste.model.config import ModelConfig
from avste.model.correcting import CorrectingOutputs
from avste.model.inputs import EncoderOutputs, Outputs
from avste.model.restoring import RestoringOutputs
from avste.model.spectrum import spectrum
from avste.options.registry import NonNegative, Positive, Registry, Share
from avste.rates import CODEBOOKS, VOCABULARY
from avste.training.config import LossConfig


@dataclass
class Targets:
    """The clean audio, and what Mimi made of it."""

    codes: Tensor  # [batch, tokens, 8]; zeros where padded. Without tokens if no term `needs_codes`
    mask: Tensor  # [batch, tokens] bool; False where padded
    other_voice: Tensor  # [batch] bool; a voice whose acoustic codes must be left alone
    codebooks: Tensor  # [8, 2048, 256]
    latent: Tensor | None = None  # [batch, tokens, 256]; only if a term `needs_latent`
    audio: Tensor | None = None  # [batch, samples] at 16 kHz
    cue: Tensor | None = None  # [batch, frames, 2]; the true lip cue
    clips: int | None = None  # the rows from here on only pad the batch

    @cached_property
    def counted(self) -> Tensor:
        """`mask`, without the rows that pad the batch."""
        rows = self.mask[: self.clips]
        return F.pad(rows, (0, 0, 0, len(self.mask) - len(rows)))

    @cached_property
    def spectrum(self) -> Tensor:
        """`[batch, steps, 280]` complex, like a mask's input."""
        assert self.audio is not None
        return spectrum(self.audio)

    @cached_property
    def distances(self) -> Tensor:
        """From the clean latent to each semantic codeword, `[batch, tokens, 2048]`."""
        assert self.latent is not None
        return distances(self.latent, self.codebooks, 0)


class LossTerm(nn.Module):
    """The base class. A subclass finds its own `Options` in `self.options`.

    Its parameters, if it has any, are trained with the model's and stay out of the checkpoint.
    """

    @dataclass
    class Options:
        weight: NonNegative = 1.0

    # The class of outputs that it needs. With `EncoderOutputs` it also trains on the clips that
    # `trainer.mimi_share` keeps from Mimi.
    reads: type[EncoderOutputs] = Outputs
    needs_codes = True
    needs_latent = False
    trains_through_mimi = False  # whether gradients must pass through Mimi, to the mask

    def __init__(self, options: Any, model: ModelConfig) -> None:
        super().__init__()
        self.options = options

    def forward(self, outputs: Any, targets: Targets) -> Tensor:
        """The loss of each token, `[batch, tokens]`, before its weight. Padding is masked later."""
        raise NotImplementedError


LOSS_TERMS = Registry[LossTerm]("loss term", strength="weight")
register_loss = LOSS_TERMS.register


def resolve_loss(config: LossConfig) -> LossConfig:
    """The same config, with the terms' options checked and their defaults filled in."""
    terms = LOSS_TERMS.resolve_all(config.terms)
    if not terms:
        raise InputError("loss.terms has no term with a weight above zero")
    return replace(config, terms=terms)


class Loss(nn.Module):
    weights: Tensor  # [terms]

    def __init__(self, config: LossConfig, model: ModelConfig) -> None:
        super().__init__()
        self.config = config = resolve_loss(config)
        self.names = list(config.terms)
        terms = [LOSS_TERMS[name](options, model) for name, options in config.terms.items()]
        self.terms = nn.ModuleList(terms)
        self.clean_fields = _clean_fields(terms) or ("codes",)  # accuracy is always logged
        self.clean_fields_without_mimi = _clean_fields(
            [t for t in terms if t.reads is EncoderOutputs]
        )
        self.trains_through_mimi = any(term.trains_through_mimi for term in terms)
        weights = torch.tensor([float(term.options.weight) for term in terms])
        self.register_buffer("weights", weights, persistent=False)

    def forward(self, outputs: EncoderOutputs, targets: Targets) -> tuple[Tensor, Tensor]:
        """Each clip's loss `[batch]`, summed over its tokens, and `[2, terms]` for the log.

        That is each term's unweighted sum, and the number of tokens on which it was taken.
        """
        taken = [isinstance(outputs, Outputs) or t.reads is EncoderOutputs for t in self.terms]
        skipped = torch.zeros_like(targets.mask, dtype=torch.float32)
        values = torch.stack(
            [self._term(n, outputs, targets) if take else skipped for n, take in enumerate(taken)]
        )
        clip_weights = torch.where(targets.other_voice, self.config.other_voice_weight, 1.0)
        by_clip = torch.where(targets.counted, values, 0).sum(-1) * clip_weights  # [terms, batch]
        tokens = targets.counted.sum()
        counts = torch.stack([tokens * take for take in taken])
        logged = torch.stack([by_clip.detach().sum(1), counts.float()])
        return (self.weights[:, None] * by_clip).sum(0), logged

    def _term(self, index: int, outputs: EncoderOutputs, targets: Targets) -> Tensor:
        name, term = self.names[index], self.terms[index]
        if not isinstance(outputs, reads := LOSS_TERMS[name].reads):
            raise InputError(
                f"the loss term {name} needs a head that gives {reads.__name__}; "
                f"set loss.terms.{name}=0"
            )
        value = term(outputs, targets)
        if value.shape != targets.mask.shape:
            raise InputError(
                f"the loss term {name} must be [batch, tokens], not {list(value.shape)}"
            )
        return value.float()


def _clean_fields(terms: list[LossTerm]) -> tuple[str, ...]:
    """The fields of Mimi's `Encoded` that these terms need of the clean audio."""
    if any(term.needs_latent for term in terms):
        return ("codes", "latent")
    return ("codes",) if any(term.needs_codes for term in terms) else ()


@register_loss("token")
class TokenLoss(LossTerm):
    """The cross-entropy of the semantic token, which is the paper's whole loss.

    Mimi's choice of a token is often a near tie. Soft targets give `soft_share` of the weight to
    the codewords nearest to the clean latent, which a small corpus could not teach by itself.
    """

    @dataclass
    class Options(LossTerm.Options):
        label_smoothing: Share = 0.0
        soft_share: Share = 0.0
        soft_temperature: Positive = 0.7  # of the softmax over minus the distances
        soft_codewords: Annotated[int, Field(ge=1, le=VOCABULARY)] = 16

    def __init__(self, options: Any, model: ModelConfig) -> None:
        super().__init__(options, model)
        self.needs_latent = options.soft_share > 0

    def log_probabilities(self, outputs: Any) -> Tensor:
        """`[batch, tokens, 2048]`."""
        return outputs.logits.float().log_softmax(-1)

    def forward(self, outputs: Outputs, targets: Targets) -> Tensor:
        options, predicted = self.options, self.log_probabilities(outputs)
        loss = -predicted.gather(-1, targets.codes[..., :1])[..., 0]
        if options.soft_share:
            near = targets.distances.topk(options.soft_codewords, largest=False)
            weights = (-near.values / options.soft_temperature).softmax(-1)
            soft = -(predicted.gather(-1, near.indices) * weights).sum(-1)
            loss = loss.lerp(soft, options.soft_share)
        if options.label_smoothing:
            loss = loss.lerp(-predicted.mean(-1), options.label_smoothing)
        return loss


@register_loss("guess")
class GuessLoss(TokenLoss):
    """The same for the restoring head's guess, before its keep gate."""

    reads = RestoringOutputs

    def log_probabilities(self, outputs: RestoringOutputs) -> Tensor:
        return outputs.guess.float()


@register_loss("first_guess")
class FirstGuessLoss(TokenLoss):
    """The same for a head's first guess, which reads the encoder alone."""

    reads = EncoderOutputs

    def log_probabilities(self, outputs: EncoderOutputs) -> Tensor:
        if outputs.first_guess is None:
            raise InputError("the loss term first_guess needs a head that makes one; set it to 0")
        return outputs.first_guess.float().log_softmax(-1)


@register_loss("latent")
class LatentLoss(LossTerm):
    """The mean squared error of the correcting head's semantic latent."""

    reads = CorrectingOutputs
    needs_latent = True

    def forward(self, outputs: CorrectingOutputs, targets: Targets) -> Tensor:
        assert targets.latent is not None
        return ((outputs.latent - targets.latent) / SEMANTIC_RMS).square().mean(-1)


@register_loss("keep_gate")
class KeepGateLoss(LossTerm):
    """Binary cross-entropy on whether Mimi's semantic token is right."""

    @dataclass
    class Options(LossTerm.Options):
        harm_weight: NonNegative = 8.0  # of an error on clean input

    reads = RestoringOutputs

    def forward(self, outputs: RestoringOutputs, targets: Targets) -> Tensor:
        same = outputs.mimi_codes == targets.codes  # [batch, tokens, 8]
        return _gate_loss(outputs.keep_logit, same[..., 0], same.all(-1), self.options.harm_weight)


@register_loss("restore_gate")
class RestoreGateLoss(LossTerm):
    """Binary cross-entropy on whether the acoustic codes should be restored.

    They should where noise changed the codes, in a clip whose words the model gets, and never for
    another voice.
    """

    @dataclass
    class Options(LossTerm.Options):
        harm_weight: NonNegative = 8.0  # of an error on clean input, or on another voice
        min_corrected: Share = 0.3  # of a clip's wrong semantic tokens, for its words to count
        codebooks: Annotated[int, Field(ge=1, le=CODEBOOKS)] = 3  # in which a change counts

    reads = RestoringOutputs

    def forward(self, outputs: RestoringOutputs, targets: Targets) -> Tensor:
        options, other_voice = self.options, targets.other_voice[:, None]
        same = outputs.mimi_codes == targets.codes  # [batch, tokens, 8]
        wrong = targets.mask & ~same[..., 0]
        corrected = wrong & (outputs.guess.argmax(-1) == targets.codes[..., 0])
        understood = corrected.sum(1, True) > options.min_corrected * wrong.sum(1, True)
        restore = understood & ~other_voice & ~same[..., : options.codebooks].all(-1)
        harmful = same.all(-1) | other_voice
        return _gate_loss(outputs.restore_logit, restore, harmful, options.harm_weight)


@register_loss("acoustic")
class AcousticLoss(LossTerm):
    """The mean squared error of the regressed acoustic latent."""

    reads = RestoringOutputs

    def forward(self, outputs: RestoringOutputs, targets: Targets) -> Tensor:
        target = acoustic_latent(targets.codes, targets.codebooks) / ACOUSTIC_RMS
        return (outputs.acoustic_latent - target).square().mean(-1)


def _gate_loss(logit: Tensor, label: Tensor, harmful: Tensor, harm_weight: float) -> Tensor:
    loss = F.binary_cross_entropy_with_logits(logit, label.float(), reduction="none")
    return loss * torch.where(harmful, harm_weight, 1.0)
