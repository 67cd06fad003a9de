"""A head that keeps Mimi's semantic token unless another is likelier."""

from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from avste.codec.quantizer import MIMI_FEATURES, SEMANTIC_RMS
from avste.model.config import ModelConfig
from avste.model.heads import Head, register_head
from avste.model.inputs import MimiOutput, Outputs
from avste.nn.layers import Dropout
from avste.options.registry import Positive
from avste.rates import LATENT_WIDTH, VOCABULARY
from avste.streaming import State


@dataclass(kw_only=True)
class CorrectingOutputs(Outputs):
    guess: Tensor  # [batch, tokens, 2048]; log-probabilities, refined with Mimi's output
    keep_logit: Tensor  # [batch, tokens]; that Mimi's semantic token is right
    # For a subclass:
    hidden: Tensor  # [batch, tokens, width]; the features, mixed with Mimi's latents
    trusts: Tensor  # [batch, tokens, gates]; the first weighs Mimi's logits
    gate_logits: Tensor  # [batch, tokens, gates]; the first is `keep_logit`


@register_head("correcting")
class CorrectingHead(Head):
    """Corrects the semantic token, and leaves the acoustic codes as Mimi gave them.

    - A first guess reads the encoder alone, and can have a loss of its own. Without that, copying
      Mimi is so easy that lip reading is learned slowly. A second guess refines it with Mimi's
      output.
    - The keep gate gives the probability that Mimi's token is right, and the guess shares the rest
      among the other tokens. The likeliest wins, so an unsure guess never displaces Mimi's.
    """

    @dataclass
    class Options:
        # Divides the products with Mimi's codewords, so that the first logits are near uniform.
        codeword_temperature: Positive = 4.0
        # Divides the log-probabilities that the gates read, to bring them near the features' range.
        evidence_scale: Positive = 4.0

    options: Options
    components: tuple[str, ...] = ("keep_gate", "mimi_latents")
    gate_count = 1

    def __init__(self, config: ModelConfig) -> None:
        super().__init__(config)
        width, self.without = config.size.width, config.without
        self.mimi_projection = nn.Linear(MIMI_FEATURES, width)
        self.mix = feed_forward(width, width, width, config.dropout)
        self.norm = nn.LayerNorm(width)
        self.guess = nn.Linear(width, LATENT_WIDTH)
        self.first_guess = nn.Linear(width, VOCABULARY)
        self.trust = nn.Linear(width, self.gate_count)
        self.gates = feed_forward(width + 3, width // 4, self.gate_count, dropout=0.0)

    def guess_without_mimi(self, features: Tensor) -> Tensor:
        return self.first_guess(features)

    def forward(
        self, features: Tensor, mimi: MimiOutput, video: Tensor, state: State
    ) -> CorrectingOutputs:
        codewords, mimi_token = mimi.codebooks[0], mimi.codes[..., :1]
        x = features
        if "mimi_latents" not in self.without:
            x = x + self.mimi_projection(mimi.features())
        x = self.norm(x + self.mix(x))  # [batch, tokens, width]
        trusts, first_guess = self.trust(x).float(), self.first_guess(features)

        # Scored against Mimi's codewords, so that similar tokens share what is learned of each.
        query = self.guess(x) / (self.options.codeword_temperature * SEMANTIC_RMS)
        guess = F.linear(query, codewords) + first_guess + F.softplus(trusts[..., :1]) * mimi.logits
        guess = guess.log_softmax(-1)

        gate_logits = self._gate_logits(x, guess, mimi)
        keep_logit, gated = gate_logits[..., 0], "keep_gate" not in self.without
        return CorrectingOutputs(
            logits=_keep_or_guess(guess, mimi_token, keep_logit) if gated else guess,
            features=features,
            mimi_codes=mimi.codes,
            gate=keep_logit.sigmoid(),
            first_guess=first_guess,
            guess=guess,
            keep_logit=keep_logit,
            hidden=x,
            trusts=trusts,
            gate_logits=gate_logits,
        )

    def _gate_logits(self, x: Tensor, guess: Tensor, mimi: MimiOutput) -> Tensor:
        guess = guess.detach()  # the gates' losses must not bend the guess
        evidence = [
            guess.gather(-1, mimi.codes[..., :1]),  # how likely the guess finds Mimi's token
            guess.amax(-1, keepdim=True),  # how sure the guess is
            mimi.logits.amax(-1, keepdim=True),  # how near Mimi's latent lies to a codeword
        ]
        scaled = torch.cat(evidence, dim=-1) / self.options.evidence_scale
        return self.gates(torch.cat([x, scaled], dim=-1)).float()


def _keep_or_guess(guess: Tensor, mimi_token: Tensor, keep_logit: Tensor) -> Tensor:
    """Log-probabilities `[batch, tokens, 2048]`: the gate's for Mimi's token, else by `guess`."""
    keep_logit = keep_logit[..., None]
    others = guess.scatter(-1, mimi_token, -torch.inf).log_softmax(-1) + F.logsigmoid(-keep_logit)
    return others.scatter(-1, mimi_token, F.logsigmoid(keep_logit))


def feed_forward(inputs: int, hidden: int, outputs: int, dropout: float) -> nn.Sequential:
    return nn.Sequential(
        nn.Linear(inputs, hidden), nn.GELU(), Dropout(dropout), nn.Linear(hidden, outputs)
    )
