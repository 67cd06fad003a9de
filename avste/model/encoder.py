"""AV-HuBERT's encoder with a bounded look-ahead (paper, section 3.2)."""

import torch
from torch import Tensor, nn
from torch.utils.checkpoint import checkpoint

from avste.model.config import ModelConfig
from avste.model.filterbank import FEATURES, Filterbank
from avste.model.inputs import Inputs
from avste.model.video import VIDEO_FRONT_ENDS, VideoFeatures
from avste.nn.attention import AttentionWindow
from avste.nn.layers import Dropout
from avste.nn.transformer import PositionConv, TransformerLayer
from avste.rates import VIEW_PIXELS
from avste.streaming import State


class Encoder(nn.Module):
    recompute = False  # activations in the backward pass, in place of keeping them

    def __init__(self, config: ModelConfig) -> None:
        super().__init__()
        size, self.config = config.size, config
        self.filterbank = Filterbank()
        self.audio = nn.Linear(FEATURES, size.width)
        self.video = VIDEO_FRONT_ENDS[config.video.name](config)
        self.join_norm = nn.LayerNorm(2 * size.width)
        self.join = nn.Linear(2 * size.width, size.width)
        self.position = PositionConv(
            size.width, size.position_kernel, size.position_groups, config.centred
        )
        self.dropout = Dropout(config.dropout)
        self.layers = nn.ModuleList(
            TransformerLayer(size.width, size.heads, size.ffn_width, config.dropout)
            for _ in range(size.layers)
        )
        self.norm = nn.LayerNorm(size.width)

    def windows(self, lookahead_frames: int | None) -> list[AttentionWindow]:
        """Each layer's attention window."""
        looking = {"layer": len(self.layers), "total": 1, "readout": 0}[self.config.lookahead_scope]
        return [
            AttentionWindow(self.config.past_frames, lookahead_frames if index < looking else 0)
            for index in range(len(self.layers))
        ]

    def future_frames(self, lookahead_frames: int | None) -> float:
        """How many frames past its own an output depends on. Per-layer look-aheads add up."""
        futures = (window.future for window in self.windows(lookahead_frames))
        layers = sum(torch.inf if future is None else future for future in futures)
        return layers + self.position.future_frames + self.video.future_frames

    def forward(
        self,
        inputs: Inputs,
        state: State,
        lookahead_frames: int | None,
        extra: Tensor | None = None,
    ) -> tuple[Tensor, VideoFeatures]:
        """The encoder's output, `[batch, frames, width]`, and the video front end's.

        `extra`, of the same shape, is added to the joined audio and video features.
        """
        seen = self._video_features(inputs, state)
        audio, video = state.align(self, self._audio_features(inputs, state), seen.features)
        x = self.join(self.join_norm(torch.cat([audio, video], dim=-1))).float()
        if extra is not None:
            x = torch.add(*state.align((self, "extra"), x, extra))
        frames = inputs.frames
        if self.config.centred:
            x = without_padding(x, frames)
        x = self.dropout(self.position(x, state))

        dropped = [False] * len(self.layers)
        if self.training:
            dropped = (torch.rand(len(self.layers)) < self.config.layerdrop).tolist()
        for layer, window, skip in zip(
            self.layers, self.windows(lookahead_frames), dropped, strict=True
        ):
            if skip:
                continue
            if self.recompute and self.training:
                x = checkpoint(_whole_clip, layer, x, window, frames, use_reentrant=False)
            else:
                x = layer(x, window, frames, state)
        return self.norm(x), seen._replace(features=video)

    def _audio_features(self, inputs: Inputs, state: State) -> Tensor:
        """`[batch, frames, width]`. Zeros mark an absent modality, as in AV-HuBERT."""
        features = self.audio(self.filterbank(inputs.audio, inputs.samples, state)).float()
        if self.config.modalities == "video":
            return torch.zeros_like(features)
        return (
            features if inputs.keep_audio is None else features * inputs.keep_audio[:, None, None]
        )

    def _video_features(self, inputs: Inputs, state: State) -> VideoFeatures:
        """Of the middle of each crop."""
        present, simulated_cue = inputs.present, inputs.simulated_cue
        if self.config.modalities == "audio":
            present, simulated_cue = torch.zeros_like(present), None
        margin = (inputs.mouth.shape[-1] - VIEW_PIXELS) // 2
        mouth = inputs.mouth[..., margin : margin + VIEW_PIXELS, margin : margin + VIEW_PIXELS]
        return self.video.read(mouth, present, simulated_cue, state)


def without_padding(x: Tensor, frames: Tensor | None) -> Tensor:
    """`[batch, frames, width]` with zeros after each clip's end, as a clip alone is padded."""
    if frames is None:
        return x
    return x * (torch.arange(x.shape[1], device=x.device) < frames[:, None])[..., None]


def _whole_clip(
    layer: TransformerLayer, x: Tensor, window: AttentionWindow, frames: Tensor | None
) -> Tensor:
    """Run a layer with a new state, since the backward pass runs it a second time."""
    return layer(x, window, frames, State(final=True))
