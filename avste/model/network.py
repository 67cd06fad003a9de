"""The whole model: encoder, read-out at 12.5 Hz, fusion and head. One path for every variant."""

from dataclasses import replace

import torch
from torch import Tensor, nn

import avste.model.resnet
import avste.model.restoring  # noqa: F401  (these two register their parts)
from avste.codec.quantizer import MIMI_FEATURES
from avste.errors import InputError
from avste.model.config import ModelConfig
from avste.model.encoder import Encoder, without_padding
from avste.model.filterbank import OVERHANG_MS
from avste.model.fusion import FUSIONS
from avste.model.heads import HEADS
from avste.model.inputs import Inputs, MimiOutput, Outputs
from avste.model.readout import Readout
from avste.model.video import VIDEO_FRONT_ENDS
from avste.nn.packing import pack
from avste.rates import FRAME_MS, FRAMES_PER_TOKEN, RESAMPLER_MS
from avste.streaming import State


def resolve_model(config: ModelConfig) -> ModelConfig:
    """The same config, with the options of its parts checked and their defaults filled in."""
    return replace(
        config,
        video=VIDEO_FRONT_ENDS.resolve(config.video),
        fusion=FUSIONS.resolve(config.fusion),
        head=HEADS.resolve(config.head),
    )


def model_parts(config: ModelConfig) -> list[type]:
    """The registered classes that a model is made of."""
    return [
        VIDEO_FRONT_ENDS[config.video.name],
        FUSIONS[config.fusion.name],
        HEADS[config.head.name],
    ]


class Network(nn.Module):
    def __init__(self, config: ModelConfig) -> None:
        super().__init__()
        self.config = config = resolve_model(config)
        self.lookahead_frames = config.lookahead_frames  # see `limit_lookahead`
        self.encoder = Encoder(config)
        self.downsample = Readout(config)
        self.fusion = FUSIONS[config.fusion.name](config)
        self.head = HEADS[config.head.name](config)
        if config.mimi_input:
            self.mimi_projection = nn.Linear(MIMI_FEATURES, config.size.width, bias=False)
            nn.init.zeros_(self.mimi_projection.weight)  # so AV-HuBERT's weights start undisturbed

    @property
    def device(self) -> torch.device:
        return self.downsample.weight.device

    @property
    def future_frames(self) -> float:
        """How many frames past its own two a token waits for."""
        return self._future_frames(self.lookahead_frames)

    @property
    def lookahead_ms(self) -> float:
        """How far past the end of its own 80 ms a token can depend on microphone or camera."""
        return self._lookahead_ms(self.lookahead_frames)

    def limit_lookahead(self, limit_ms: float) -> None:
        """Use the longest look-ahead that the model was trained for within `limit_ms`."""
        most = self.config.lookahead_frames
        choices = [*range(most or 0), most] if self.config.any_lookahead else [most]
        fitting = [frames for frames in choices if self._lookahead_ms(frames) <= limit_ms]
        if not fitting:
            offered = ", ".join(f"{self._lookahead_ms(frames):g}" for frames in choices)
            raise InputError(
                f"this model cannot keep within {limit_ms:g} ms; it offers {offered} ms"
            )
        self.lookahead_frames = fitting[-1]

    def for_inference(self, precision: str = "fp32") -> "Network":
        """Switch to evaluation mode and packed weights. Only the encoder's get `precision`."""
        pack(self, "fp32")
        pack(self.encoder, "fp32" if precision == "fp32" else "bf16")
        pack(self.encoder.layers, precision)  # nine tenths of the weights, and all that int8 takes
        return self.eval()

    def forward(
        self, inputs: Inputs, state: State | None = None, lookahead_frames: int | None = None
    ) -> Outputs:
        """Whole clips without a `state`; with one, the tokens that this piece has made final.

        `lookahead_frames` is a shorter look-ahead for this call, with `model.any_lookahead`.
        """
        state, mimi = state or State(final=True), inputs.mimi
        lookahead = self.lookahead_frames if lookahead_frames is None else lookahead_frames
        reads_mimi = self.config.mimi_input and self.config.modalities != "video"
        extra = self._mimi_frames(inputs, state) if reads_mimi else None
        frames, video = self.encoder(inputs, state, lookahead, extra)
        tokens = self.downsample(without_padding(frames, inputs.frames), state, lookahead)
        fused = self.fusion(tokens, mimi.logits, inputs.tokens, state)

        features, codes, latent, logits = state.align(
            self, fused.features, mimi.codes, mimi.latent, mimi.logits
        )
        aligned = MimiOutput(codes, latent, logits, mimi.codebooks)
        outputs: Outputs = self.head(features, aligned, video, state)
        if outputs.gate is None and fused.gate is not None:
            outputs.gate = state.take((self, "gate"), fused.gate, outputs.logits.shape[1])
        return outputs

    def _mimi_frames(self, inputs: Inputs, state: State) -> Tensor:
        """Mimi's latents, `[batch, frames, width]`. Token k is known from frame 2k + 1 on."""
        x = self.mimi_projection(inputs.mimi.features())
        if inputs.keep_mimi is not None:
            x = x * inputs.keep_mimi[:, None, None]
        x = x.repeat_interleave(FRAMES_PER_TOKEN, dim=1)
        return state.windows(self.mimi_projection, x, size=1, left=1)

    def _future_frames(self, lookahead_frames: int | None) -> float:
        """Delays in series add up, and of parallel branches the longest counts."""
        encoded = self.encoder.future_frames(lookahead_frames)
        encoded += self.downsample.future_frames(lookahead_frames)
        fused = max(
            encoded + FRAMES_PER_TOKEN * self.fusion.future_tokens,
            FRAMES_PER_TOKEN * max(self.fusion.future_tokens, self.fusion.future_mimi_tokens),
        )
        head_inputs = max(fused, self.encoder.video.future_frames)
        return head_inputs + FRAMES_PER_TOKEN * self.head.future_tokens

    def _lookahead_ms(self, lookahead_frames: int | None) -> float:
        return FRAME_MS * self._future_frames(lookahead_frames) + OVERHANG_MS + RESAMPLER_MS
