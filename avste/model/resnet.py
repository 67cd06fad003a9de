"""AV-HuBERT's video front end: a stem over five frames, then a ResNet on each frame."""

from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.utils.checkpoint import checkpoint

from avste.model.config import ModelConfig
from avste.model.video import VideoFrontEnd, chosen_frames, padded_index, register_video
from avste.nn.layers import ConvBeforeNorm, PReLU
from avste.options.registry import Positive, Share
from avste.rates import VIEW_PIXELS
from avste.streaming import State

STEM_FRAMES = 5


class Block(nn.Module):
    def __init__(self, inputs: int, outputs: int, stride: int) -> None:
        super().__init__()
        self.conv1 = ConvBeforeNorm(inputs, outputs, 3, stride)
        self.bn1 = nn.BatchNorm2d(outputs)
        self.relu1 = PReLU(outputs)
        self.conv2 = ConvBeforeNorm(outputs, outputs, 3)
        self.bn2 = nn.BatchNorm2d(outputs)
        self.relu2 = PReLU(outputs)
        self.downsample = nn.ModuleList()
        if stride > 1:
            self.downsample += [ConvBeforeNorm(inputs, outputs, 1, stride), nn.BatchNorm2d(outputs)]

    def forward(self, x: Tensor) -> Tensor:
        """`[frames, inputs, side, side]` to `[frames, outputs, side / stride, side / stride]`."""
        branch = self.conv2(self.relu1(self.conv1(x, self.bn1)), self.bn2)
        if len(self.downsample):
            conv, norm = self.downsample
            x = conv(x, norm)
        return self.relu2(branch + x)


@register_video("resnet")
class ResNet(VideoFrontEnd):
    """AV-HuBERT's ResNet-18, or a smaller one: `size.video_*` sets its shape."""

    @dataclass
    class Options:
        grey_mean: Share = 0.421  # of pixels scaled to [0, 1]; these two are AV-HuBERT's
        grey_deviation: Positive = 0.165

    options: Options
    recompute = False  # activations in the backward pass, in place of keeping them
    pad_shapes = False  # the count of frames, so that it takes few values
    compile_regions = ("embed",)  # it holds no streaming state

    def __init__(self, config: ModelConfig) -> None:
        super().__init__(config)
        size, channels = config.size, config.size.video_channels
        self.future_frames = STEM_FRAMES // 2 if config.centred else 0
        self.downscale = size.video_downscale
        # A 3-D convolution of one channel is a 2-D one whose channels are the five frames.
        self.stem = ConvBeforeNorm(STEM_FRAMES, channels, 7, stride=2)
        self.stem_bn = nn.BatchNorm2d(channels)
        self.stem_relu = PReLU(channels)
        self.blocks = nn.ModuleList()
        for stage in range(4):
            for block in range(size.video_blocks):
                growth = 2 if stage and not block else 1
                self.blocks.append(Block(channels, channels * growth, stride=growth))
                channels *= growth
        self.project = nn.Linear(channels, size.width)
        self.to(memory_format=torch.channels_last)  # type: ignore[call-overload]

    def forward(self, mouth: Tensor, present: Tensor, state: State) -> Tensor:
        """Only the frames that are present go through the network."""
        x = self.normalise(mouth) * present.to(mouth.device, non_blocking=True)[..., None, None]
        future = self.future_frames
        x = state.windows(self, x, STEM_FRAMES, left=STEM_FRAMES - 1 - future, right=future)
        present = state.take((self, "present"), present, max(0, x.shape[1] - STEM_FRAMES + 1))
        features = x.new_zeros(*present.shape, self.project.out_features, dtype=torch.float32)
        rows, frames = chosen_frames(present, x.device, state)
        if not rows.shape[0]:
            return features
        if self.pad_shapes:
            index = padded_index(len(rows), present.numel(), x.device)
            embedded = self.embed(self.stack(x, rows[index], frames[index]))[: len(rows)]
        else:
            embedded = self.embed(self.stack(x, rows, frames))
        return features.index_put((rows, frames), embedded.float())

    def normalise(self, mouth: Tensor) -> Tensor:
        """uint8 `[batch, frames, 88, 88]` to standardised floats, `downscale` times smaller."""
        x, side = mouth.float(), VIEW_PIXELS // self.downscale
        if self.downscale > 1:  # pooling refuses a piece without frames
            x = F.avg_pool2d(x, self.downscale) if x.shape[1] else x[..., :side, :side]
        mean, deviation = self.options.grey_mean, self.options.grey_deviation
        return x.mul_(1 / 255 / deviation).sub_(mean / deviation)

    def stack(self, x: Tensor, rows: Tensor, frames: Tensor) -> Tensor:
        """Each chosen frame with its four neighbours: `[chosen, 5, side, side]`, channels-last."""
        if torch.is_autocast_enabled(x.device.type):
            x = x.to(torch.get_autocast_dtype(x.device.type))  # before the copy makes five of each
        starts = rows * x.shape[1] + frames
        window = starts[:, None] + torch.arange(STEM_FRAMES, device=x.device)
        stacked = x.flatten(0, 1).index_select(0, window.flatten()).unflatten(0, window.shape)
        return stacked.contiguous(memory_format=torch.channels_last)

    def embed(self, x: Tensor) -> Tensor:
        """`[chosen, 5, side, side]` to `[chosen, width]`."""
        recompute = self.recompute and self.training
        for stage in (self.run_stem, *self.blocks):
            x = checkpoint(stage, x, use_reentrant=False) if recompute else stage(x)
        return self.project(x.mean((2, 3)))

    def run_stem(self, x: Tensor) -> Tensor:
        if not (x.is_cuda and self.training):
            return self.pool(self.stem(x, self.stem_bn))
        # These three cheap layers would keep 3 GB at Large and 4,000 frames, so they run twice.
        x = nn.Conv2d.forward(self.stem, x)
        return checkpoint(self.normalise_and_pool, x, use_reentrant=False)

    def normalise_and_pool(self, x: Tensor) -> Tensor:
        return self.pool(self.stem_bn(x))

    def pool(self, x: Tensor) -> Tensor:
        return F.max_pool2d(self.stem_relu(x), 3, 2, padding=1)
