"""The whole model: encoder, read-out at 12.5 Hz, fusion and head. One path for every variant."""

import torch
from torch import Tensor, nn

from avste.errors import InputError
from avste.model.config import ModelConfig
from avste.model.encoder import Encoder, without_padding
from avste.model.familiarity import Familiarity
from avste.model.filterbank import OVERHANG_MS
from avste.model.fusion import build_fusion
from avste.model.heads import MIMI_FEATURES, RestoringHead, TokenHead, mimi_features
from avste.model.inputs import Heard, Inputs, Outputs
from avste.nn.conv import convolve
from avste.rates import FRAME_MS, FRAMES_PER_TOKEN, RESAMPLER_MS
from avste.streaming import State


class Readout(nn.Conv2d):
    """The strided convolution from frames to tokens.

    The paper's makes token k of frames 2k - 1 and 2k. Ours takes the token's own two frames and
    as many later ones as the look-ahead allows; a shorter look-ahead just leaves out taps.
    """

    def __init__(self, config: ModelConfig) -> None:
        self.looks_ahead = config.lookahead_scope == "readout"
        future = config.lookahead_frames or 0 if self.looks_ahead else 0
        super().__init__(config.size.width, config.size.width, (1, FRAMES_PER_TOKEN + future))
        self.left = 1 if config.name == "paper" and not self.looks_ahead else 0

    def future_frames(self, lookahead_frames: int | None) -> int:
        """How many frames past the token's own it reads; -1 for the paper's."""
        return (lookahead_frames or 0) if self.looks_ahead else -self.left

    def forward(self, x: Tensor, state: State, lookahead_frames: int | None) -> Tensor:  # type: ignore[override]
        size = self.size(lookahead_frames)
        x = state.windows(self, x, size, FRAMES_PER_TOKEN, self.left, right=size - 1 - self.left)
        return self.convolve(x, size)

    def size(self, lookahead_frames: int | None) -> int:
        return FRAMES_PER_TOKEN + self.left + self.future_frames(lookahead_frames)

    def convolve(self, x: Tensor, size: int) -> Tensor:
        return convolve(x, self.weight[..., :size], self.bias, FRAMES_PER_TOKEN)


class Network(nn.Module):
    def __init__(self, config: ModelConfig) -> None:
        super().__init__()
        self.config = config
        self.lookahead_frames = config.lookahead_frames  # see `limit_lookahead`
        self.encoder = Encoder(config)
        self.downsample = Readout(config)
        self.fusion = build_fusion(config)
        self.head = RestoringHead(config) if config.name == "avste" else TokenHead(config)
        if config.has("face_check"):
            self.familiarity = Familiarity(config.size.width)
        if config.has("mimi_input"):
            self.listen = nn.Linear(MIMI_FEATURES, config.size.width, bias=False)
            nn.init.zeros_(self.listen.weight)  # so that AV-HuBERT's weights start undisturbed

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

    def forward(self, inputs: Inputs, state: State | None = None) -> Outputs:
        """Whole clips without a `state`; with one, the tokens that this piece has made final."""
        state, lookahead = state or State(final=True), self.lookahead_frames
        if self.training and self.config.any_lookahead and lookahead:
            lookahead = min(lookahead, int(torch.randint(2 * lookahead, ())))  # the longest in half
        listening = self.config.has("mimi_input") and self.config.modalities != "video"
        extra = self._listen(inputs.heard, state) if listening else None
        frames, seen = self.encoder(inputs, state, lookahead, extra)
        tokens = self.downsample(without_padding(frames, inputs.frames), state, lookahead)
        fused = self.fusion(tokens, inputs.heard.logits, inputs.tokens, state)
        outputs: Outputs = self.head(fused.features, inputs.heard, state)
        outputs.gate = fused.gate if outputs.gate is None else outputs.gate
        if self.config.has("face_check"):
            strange = self.familiarity(without_padding(seen, inputs.frames), state)
            outputs.strange = state.take(self, strange, outputs.logits.shape[1])
        return outputs

    def _listen(self, heard: Heard, state: State) -> Tensor:
        """Mimi's latents on the encoder's clock. Token k is known once frame 2k + 1 has ended."""
        features = mimi_features(heard)
        if self.training:  # or the encoder would lean on Mimi, and learn little else
            draws = torch.rand(len(features), 1, 1, device=features.device)
            features = features * (draws < 1 - self.config.mimi_dropout)
        x = self.listen(features).repeat_interleave(FRAMES_PER_TOKEN, dim=1)
        return state.windows(self.listen, x, size=1, left=1)

    def _future_frames(self, frames: int | None) -> float:
        own = self.encoder.future_frames(frames) + self.downsample.future_frames(frames)
        return max(own, FRAMES_PER_TOKEN * self.fusion.future_tokens)

    def _lookahead_ms(self, frames: int | None) -> float:
        return FRAME_MS * self._future_frames(frames) + OVERHANG_MS + RESAMPLER_MS
