"""A video front end for faces that it has not seen: it tells only when, and how loud, they speak.

A few faces are too few to learn what others' lips say. So this front end reads motion in frames
of normalised light, and passes on two numbers for each frame, the lip cue. Clips without video can
train the rest of the model with a simulated cue.
"""

from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from avste.model.config import ModelConfig
from avste.model.video import VideoFeatures, VideoFrontEnd, chosen_frames, register_video
from avste.nn.layers import ConvBeforeNorm
from avste.nn.recurrent import StreamingLSTM
from avste.options.registry import Count, Positive
from avste.rates import LIP_CUES, VIEW_PIXELS
from avste.streaming import State

MOTION_FRAMES = 3  # that the convolutions read


@register_video("lips")
class Lips(VideoFrontEnd):
    """Reads whether the face speaks, and how loud, from the motion of its mouth."""

    @dataclass
    class Options:
        margin_pixels: Count = 8  # left out on each side
        downscale: Count = 3
        channels: Count = 16  # of the first convolution
        width: Count = 48
        min_contrast: Positive = 4.0  # in grey levels; a flatter picture is not amplified further
        motion_gain: Positive = 4.0  # of the differences between frames
        # A camera never repeats a picture for so long, so such video has frozen, and is missing.
        frozen_frames: Count = 5

    options: Options

    def __init__(self, config: ModelConfig) -> None:
        super().__init__(config)
        options = self.options
        channels = [MOTION_FRAMES, options.channels, 2 * options.channels, options.width]
        self.convolutions = nn.ModuleList(
            ConvBeforeNorm(channels[index], channels[index + 1], size, stride=2)
            for index, size in enumerate((5, 3, 3))
        )
        self.norms = nn.ModuleList(nn.BatchNorm2d(count) for count in channels[1:])
        self.lstm = StreamingLSTM(2 * options.width, options.width)
        self.cue = nn.Linear(options.width, LIP_CUES)
        self.project = nn.Linear(LIP_CUES, config.size.width)
        self.convolutions.to(memory_format=torch.channels_last)  # type: ignore[call-overload]

    def read(
        self, mouth: Tensor, present: Tensor, simulated_cue: Tensor | None, state: State
    ) -> VideoFeatures:
        batch, frames = present.shape
        if not frames:
            zeros = self.project.weight.new_zeros
            return VideoFeatures(
                zeros(batch, 0, self.project.out_features), zeros(batch, 0, LIP_CUES)
            )
        rows, steps = chosen_frames(present, mouth.device, state)
        shown = present.to(mouth.device, non_blocking=True)
        pictures = self._standardise(mouth[rows, steps])
        x = pictures.new_zeros(batch, frames, *pictures.shape[1:]).index_put_(
            (rows, steps), pictures
        )
        x = state.windows((self, "pictures"), x, MOTION_FRAMES, left=MOTION_FRAMES - 1)
        seen = state.windows((self, "shown"), shown, MOTION_FRAMES, left=MOTION_FRAMES - 1)

        # [present frames, 3, side, side]: the picture, and its last two changes.
        window = rows[:, None], steps[:, None] + torch.arange(MOTION_FRAMES, device=x.device)
        recent, real = x[window], seen[window]
        changes = recent.diff(dim=1) * (real[:, 1:] & real[:, :-1])[..., None, None]
        stacked = torch.cat([recent[:, -1:], self.options.motion_gain * changes], dim=1)
        embedded = x.new_zeros(batch, frames, self.lstm.input_size)
        if rows.shape[0]:
            embedded = embedded.index_put((rows, steps), self._embed(stacked).float())
        embedded = embedded * shown[..., None]
        logits = self.cue(self.lstm(embedded[:, :, None], state)[:, :, 0]).float()

        moved = torch.zeros_like(shown).index_put_((rows, steps), changes[:, -1].flatten(1).any(1))
        size = self.options.frozen_frames
        moved = state.windows((self, "moved"), moved, size, left=size - 1).unfold(1, size, 1)
        logits = torch.where((shown & moved.any(-1))[..., None], logits, torch.nan)
        # Detached: its own loss alone trains the cue, so that it means what a simulated one does.
        cue = logits.detach().sigmoid()
        if simulated_cue is not None:
            cue = torch.where(simulated_cue.isnan(), cue, simulated_cue)
        features = self.project(2 * cue.nan_to_num() - 1).float() * ~cue[..., :1].isnan()
        return VideoFeatures(features, logits)

    def _standardise(self, mouth: Tensor) -> Tensor:
        """uint8 `[frames, 88, 88]` to small pictures with a mean of 0 and a deviation near 1."""
        options = self.options
        inner = slice(options.margin_pixels, VIEW_PIXELS - options.margin_pixels)
        x = F.avg_pool2d(mouth[:, None, inner, inner].float(), options.downscale)[:, 0]
        x = x - x.mean((1, 2), keepdim=True)
        return x / (x.square().mean((1, 2), keepdim=True) + options.min_contrast**2).sqrt()

    def _embed(self, x: Tensor) -> Tensor:
        """`[frames, 3, side, side]` to `[frames, 2 * width]`, pooled over the picture."""
        x = x.contiguous(memory_format=torch.channels_last)
        for convolution, norm in zip(self.convolutions, self.norms, strict=True):
            x = convolution(x, norm).relu()
        return torch.cat([x.mean((2, 3)), x.amax((2, 3))], dim=1)
