"""For a model without a mask: a head that also regresses the seven acoustic codebooks."""

from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from avste.codec.quantizer import ACOUSTIC_RMS, MIMI_FEATURES, SEMANTIC_RMS, acoustic_codes
from avste.model.config import ModelConfig
from avste.model.face_check import FaceCheck
from avste.model.heads import Head, register_head
from avste.model.inputs import MimiOutput, Outputs
from avste.nn.layers import feed_forward
from avste.options.registry import Count, Positive, Share
from avste.rates import LATENT_WIDTH, VOCABULARY
from avste.streaming import State


@dataclass(kw_only=True)
class RestoringOutputs(Outputs):
    guess: Tensor  # [batch, tokens, 2048]; log-probabilities, refined with Mimi's output
    keep_logit: Tensor  # [batch, tokens]; that Mimi's semantic token is right
    restore_logit: Tensor  # [batch, tokens]; that Mimi's acoustic codes should be replaced
    acoustic_latent: Tensor  # [batch, tokens, 256]; the clean one, divided by `ACOUSTIC_RMS`
    unfamiliar_face: Tensor | None  # [batch, tokens] bool; None without the face check


@register_head("restoring")
class RestoringHead(Head):
    """Keeps Mimi's codes unless it has reason not to, and can restore all eight.

    - A first guess reads the encoder alone, and has a loss of its own. Without that, copying Mimi
      is so easy that lip reading is learned slowly. A second guess refines it with Mimi's output.
    - The keep gate gives the probability that Mimi's token is right, and the guess shares the rest
      among the other tokens. The likeliest wins, so an unsure guess never displaces Mimi's.
    - The clean acoustic latent is regressed, and goes through Mimi's own quantiser. It is used only
      where the restore gate finds the input noisy and the speaker's words understood.
    """

    @dataclass
    class Options:
        # Above a half, since replacing good audio costs more than leaving bad audio.
        restore_probability: Share = 0.7
        # Divides the products with Mimi's codewords, so that the first logits are near uniform.
        codeword_temperature: Positive = 4.0
        # Divides the log-probabilities that the gates read, to bring them near the features' range.
        evidence_scale: Positive = 4.0
        face_window_frames: Count = 50
        face_max_distance: Positive = 1.3  # times the mean distance of the training frames
        face_momentum: Share = 0.02
        face_shrinkage: Positive = 1e-3  # of the mean variance, added to each

    options: Options
    components = ("keep_gate", "face_check")
    changes_acoustic_codes = True

    def __init__(self, config: ModelConfig) -> None:
        super().__init__(config)
        width, options = config.size.width, self.options
        self.uses_keep_gate = "keep_gate" not in config.without
        self.mimi_projection = nn.Linear(MIMI_FEATURES, width)
        self.mix = feed_forward(width, width, width, config.dropout)
        self.norm = nn.LayerNorm(width)
        self.guess = nn.Linear(width, LATENT_WIDTH)
        self.first_guess = nn.Linear(width, VOCABULARY)
        self.trust = nn.Linear(width, 2)  # the weights of Mimi's logits and of its acoustic latent
        self.gates = feed_forward(width + 3, width // 4, 2, dropout=0.0)
        self.acoustic = feed_forward(width + LATENT_WIDTH, 2 * width, LATENT_WIDTH, dropout=0.0)
        self.face_check = None
        if "face_check" not in config.without and config.modalities != "audio":
            self.face_check = FaceCheck(
                width,
                options.face_window_frames,
                options.face_max_distance,
                options.face_momentum,
                options.face_shrinkage,
            )

    def guess_without_mimi(self, features: Tensor) -> Tensor:
        return self.first_guess(features)

    def forward(
        self, features: Tensor, mimi: MimiOutput, video: Tensor, state: State
    ) -> RestoringOutputs:
        codewords = mimi.codebooks[0]  # [2048, 256]
        mimi_token, mimi_latents = mimi.codes[..., :1], mimi.features()  # [batch, tokens, 1 or 512]
        x = features + self.mimi_projection(mimi_latents)
        x = self.norm(x + self.mix(x))  # [batch, tokens, width]
        logit_trust, latent_trust = self.trust(x).float().chunk(2, dim=-1)  # [batch, tokens, 1]

        first_guess = self.first_guess(features)
        # Scored against Mimi's codewords, so that similar tokens share what is learned of each.
        query = self.guess(x) / (self.options.codeword_temperature * SEMANTIC_RMS)
        guess = F.linear(query, codewords) + first_guess + F.softplus(logit_trust) * mimi.logits
        guess = guess.log_softmax(-1)

        keep_logit, restore_logit = self._gate_logits(x, guess, mimi)
        logits = _keep_or_guess(guess, mimi_token, keep_logit) if self.uses_keep_gate else guess

        chosen = codewords[logits.argmax(-1)] / SEMANTIC_RMS  # [batch, tokens, 256]
        acoustic_latent = self.acoustic(torch.cat([x, chosen], dim=-1))
        acoustic_latent = (
            acoustic_latent + latent_trust.sigmoid() * mimi_latents[..., LATENT_WIDTH:]
        )

        unfamiliar_face = None
        if self.face_check is not None:
            unfamiliar_face = state.take(self, self.face_check(video, state), x.shape[1])
        return RestoringOutputs(
            logits=logits,
            features=features,
            mimi_codes=mimi.codes,
            gate=keep_logit.sigmoid(),
            first_guess=first_guess,
            guess=guess,
            keep_logit=keep_logit,
            restore_logit=restore_logit,
            acoustic_latent=acoustic_latent,
            unfamiliar_face=unfamiliar_face,
        )

    def codes(self, outputs: Outputs, codebooks: Tensor) -> Tensor:
        """This is the one place that decides where the acoustic codes are restored."""
        assert isinstance(outputs, RestoringOutputs)
        codes = super().codes(outputs, codebooks)
        restore = outputs.restore_logit.sigmoid() > self.options.restore_probability
        if outputs.unfamiliar_face is not None:
            restore &= ~outputs.unfamiliar_face
        restored = acoustic_codes(outputs.acoustic_latent * ACOUSTIC_RMS, codebooks)
        codes[..., 1:] = torch.where(restore[..., None], restored, codes[..., 1:])
        return codes

    def _gate_logits(self, x: Tensor, guess: Tensor, mimi: MimiOutput) -> tuple[Tensor, ...]:
        """The keep and the restore gate's, each `[batch, tokens]`."""
        guess = guess.detach()  # the gates' losses must not bend the guess
        evidence = [
            guess.gather(-1, mimi.codes[..., :1]),  # how likely the guess finds Mimi's token
            guess.amax(-1, keepdim=True),  # how sure the guess is
            mimi.logits.amax(-1, keepdim=True),  # how near Mimi's latent lies to a codeword
        ]
        scaled = torch.cat(evidence, dim=-1) / self.options.evidence_scale
        return self.gates(torch.cat([x, scaled], dim=-1)).float().unbind(-1)


def _keep_or_guess(guess: Tensor, mimi_token: Tensor, keep_logit: Tensor) -> Tensor:
    """Log-probabilities `[batch, tokens, 2048]`: the gate's for Mimi's token, else by `guess`."""
    keep_logit = keep_logit[..., None]
    others = guess.scatter(-1, mimi_token, -torch.inf).log_softmax(-1) + F.logsigmoid(-keep_logit)
    return others.scatter(-1, mimi_token, F.logsigmoid(keep_logit))
