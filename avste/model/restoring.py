"""A head that also regresses the seven acoustic codebooks, for a model without a mask."""

from dataclasses import dataclass

import torch
from torch import Tensor

from avste.codec.quantizer import ACOUSTIC_RMS, SEMANTIC_RMS, acoustic_codes
from avste.model.config import ModelConfig
from avste.model.correcting import CorrectingHead, CorrectingOutputs, feed_forward
from avste.model.face_check import FaceCheck
from avste.model.heads import register_head
from avste.model.inputs import MimiOutput, Outputs
from avste.options.registry import Count, Positive, Share
from avste.rates import LATENT_WIDTH
from avste.streaming import State


@dataclass(kw_only=True)
class RestoringOutputs(CorrectingOutputs):
    restore_logit: Tensor  # [batch, tokens]; that Mimi's acoustic codes should be replaced
    acoustic_latent: Tensor  # [batch, tokens, 256]; the clean one, divided by `ACOUSTIC_RMS`
    unfamiliar_face: Tensor | None  # [batch, tokens] bool; None without the face check


@register_head("restoring")
class RestoringHead(CorrectingHead):
    """Corrects the semantic token, and can replace the acoustic codes of a speaker that it knows.

    The clean acoustic latent is regressed, and goes through Mimi's own quantiser. It is used only
    where the restore gate finds the input noisy and the speaker's words understood.
    """

    @dataclass
    class Options(CorrectingHead.Options):
        # Above a half, since replacing good audio costs more than leaving bad audio.
        restore_probability: Share = 0.7
        face_window_frames: Count = 50
        face_max_distance: Positive = 1.3  # times the mean distance of the training frames
        face_momentum: Share = 0.02
        face_shrinkage: Positive = 1e-3  # of the mean variance, added to each

    options: Options
    components = ("keep_gate", "face_check")
    changes_acoustic_codes = True
    gate_count = 2  # the second is the restore gate; its trust weighs Mimi's acoustic latent

    def __init__(self, config: ModelConfig) -> None:
        super().__init__(config)
        width, options = config.size.width, self.options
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

    def forward(
        self, features: Tensor, mimi: MimiOutput, video: Tensor, state: State
    ) -> RestoringOutputs:
        corrected = super().forward(features, mimi, video, state)
        chosen = mimi.codebooks[0][corrected.logits.argmax(-1)] / SEMANTIC_RMS
        regressed = self.acoustic(torch.cat([corrected.hidden, chosen], dim=-1))
        noisy_latent = mimi.features()[..., LATENT_WIDTH:]  # [batch, tokens, 256]
        unfamiliar_face = None
        if self.face_check is not None:
            unfamiliar_face = state.take(self, self.face_check(video, state), features.shape[1])
        return RestoringOutputs(
            **vars(corrected),
            restore_logit=corrected.gate_logits[..., 1],
            acoustic_latent=regressed + corrected.trusts[..., 1:].sigmoid() * noisy_latent,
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
