"""A head that denoises Mimi's semantic latent, and chooses the token anew."""

from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from avste.codec.quantizer import MIMI_FEATURES, SEMANTIC_RMS, distances
from avste.errors import InputError
from avste.model.config import ModelConfig
from avste.model.heads import Head, register_head
from avste.model.inputs import MimiOutput, Outputs
from avste.nn.layers import feed_forward
from avste.options.registry import Count, Positive
from avste.rates import LATENT_WIDTH, VOCABULARY
from avste.streaming import State


@dataclass(kw_only=True)
class CorrectingOutputs(Outputs):
    latent: Tensor  # [batch, tokens, 256]; the estimate of the clean semantic latent


@register_head("correcting")
class CorrectingHead(Head):
    """Corrects the semantic token, and leaves the acoustic codes as Mimi gave them.

    It adds a correction to Mimi's latent, and scores each codeword by its distance from the result.
    The correction starts at zero, so an untrained head returns Mimi's tokens. Regressing 256 values
    for each token teaches it from much less speech than the token alone would.
    """

    @dataclass
    class Options:
        hidden_width: Count = 512  # of the correction
        # Adds logits from the encoder alone. With a loss of their own, they teach it to read lips.
        first_guess: bool = True
        mimi_latents: bool = True  # False leaves only the first guess, to measure what they add
        # Divides the products with Mimi's codewords, which say what the distance cannot.
        codeword_temperature: Positive = 4.0

    options: Options

    def __init__(self, config: ModelConfig) -> None:
        super().__init__(config)
        if not (self.options.first_guess or self.options.mimi_latents):
            raise InputError("the head correcting needs first_guess or mimi_latents")
        width, hidden_width = config.size.width, self.options.hidden_width
        self.mimi_projection = nn.Linear(MIMI_FEATURES, width)
        self.mix = feed_forward(width, width, width, config.dropout)
        self.norm = nn.LayerNorm(width)
        self.correction = feed_forward(MIMI_FEATURES + width, hidden_width, LATENT_WIDTH, 0.0)
        self.sharpness = nn.Linear(width, 1)
        self.query = nn.Linear(width, LATENT_WIDTH)
        self.first_guess = nn.Linear(width, VOCABULARY) if self.options.first_guess else None
        for layer in filter(None, (self.correction[-1], self.query, self.first_guess)):
            for parameter in layer.parameters():
                nn.init.zeros_(parameter)

    def guess_without_mimi(self, features: Tensor) -> Tensor | None:
        return None if self.first_guess is None else self.first_guess(features)

    def forward(
        self, features: Tensor, mimi: MimiOutput, video: Tensor, state: State
    ) -> CorrectingOutputs:
        mimi_latents = mimi.features()  # [batch, tokens, 512]
        x = features + self.mimi_projection(mimi_latents)
        x = self.norm(x + self.mix(x))  # [batch, tokens, width]
        correction = self.correction(torch.cat([mimi_latents, x], dim=-1)).float()
        latent = mimi.latent + SEMANTIC_RMS * correction  # [batch, tokens, 256]

        logits = -distances(latent, mimi.codebooks, 0) * F.softplus(self.sharpness(x).float() + 1)
        query = self.query(x) / (self.options.codeword_temperature * SEMANTIC_RMS)
        logits = logits + F.linear(query, mimi.codebooks[0])  # [batch, tokens, 2048]
        if (first_guess := self.guess_without_mimi(features)) is not None:
            logits = logits + first_guess if self.options.mimi_latents else first_guess.float()
        return CorrectingOutputs(
            logits=logits,
            features=features,
            mimi_codes=mimi.codes,
            gate=logits.softmax(-1).gather(-1, mimi.codes[..., :1])[..., 0],
            first_guess=first_guess,
            latent=latent,
        )
