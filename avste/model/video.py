"""The lip reader's front end: a stem over five frames, then a ResNet on each."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.utils.checkpoint import checkpoint

from avste.model.config import Size
from avste.model.kernels import PReLU
from avste.rates import VIEW_PIXELS
from avste.streaming import State

STEM_FRAMES = 5
GREY_MEAN, GREY_DEVIATION = 0.421, 0.165


class Block(nn.Module):
    def __init__(self, inputs: int, outputs: int, stride: int) -> None:
        super().__init__()
        self.conv1 = nn.Conv2d(inputs, outputs, 3, stride, padding=1, bias=False)
        self.bn1 = nn.BatchNorm2d(outputs)
        self.relu1 = PReLU(outputs)
        self.conv2 = nn.Conv2d(outputs, outputs, 3, padding=1, bias=False)
        self.bn2 = nn.BatchNorm2d(outputs)
        self.relu2 = PReLU(outputs)
        self.downsample = nn.Sequential()
        if stride > 1:
            self.downsample.append(nn.Conv2d(inputs, outputs, 1, stride, bias=False))
            self.downsample.append(nn.BatchNorm2d(outputs))

    def forward(self, x: Tensor) -> Tensor:
        branch = self.bn2(self.conv2(self.relu1(self.bn1(self.conv1(x)))))
        return self.relu2(branch + self.downsample(x))


class StemOutput(nn.Module):
    """What follows the stem's convolution, on the largest activations of the model."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.bn = nn.BatchNorm2d(channels)
        self.relu = PReLU(channels)

    def forward(self, x: Tensor) -> Tensor:
        return F.max_pool2d(self.relu(self.bn(x)), 3, 2, padding=1)


class VideoFrontEnd(nn.Module):
    def __init__(self, size: Size, centred: bool) -> None:
        super().__init__()
        self.future_frames = STEM_FRAMES // 2 if centred else 0
        self.downscale = size.video_downscale
        self.stem_in_3d = False  # the usual, slower form of the same stem, for the benchmark
        self.recompute = False  # in the backward pass, in place of keeping activations
        channels = size.video_channels
        # A 3-D convolution of one channel is a 2-D one whose channels are the five frames.
        self.stem = nn.Conv2d(STEM_FRAMES, channels, 7, stride=2, padding=3, bias=False)
        self.trunk = nn.Sequential(StemOutput(channels))
        for stage in range(4):
            for block in range(size.video_blocks):
                growth = 2 if stage and not block else 1
                self.trunk.append(Block(channels, channels * growth, stride=growth))
                channels *= growth
        self.project = nn.Linear(channels, size.width)
        self.to(memory_format=torch.channels_last)  # type: ignore[call-overload]

    def forward(self, mouth: Tensor, present: Tensor, state: State) -> Tensor:
        """uint8 `[batch, frames, 96 or 88, same]` to `[batch, frames, width]`.

        Frames that are not `present` `[batch, frames]` cost nothing and come out as zeros, which
        is how AV-HuBERT marks an absent modality. `present` stays on the CPU, so that choosing
        frames never waits for a GPU.
        """
        x = self._normalise(mouth) * present.to(mouth.device, non_blocking=True)[..., None, None]
        future = self.future_frames
        x = state.windows(self, x, STEM_FRAMES, left=STEM_FRAMES - 1 - future, right=future)
        present = state.take((self, "present"), present, max(0, x.shape[1] - STEM_FRAMES + 1))
        features = x.new_zeros(*present.shape, self.project.out_features, dtype=torch.float32)
        if not present.any():
            return features

        rows, frames = present.nonzero().T.contiguous().to(x.device, non_blocking=True)
        if self.stem_in_3d:
            x = F.conv3d(x[:, None], self.stem.weight[:, None], None, (1, 2, 2), (0, 3, 3))
            x = x.transpose(1, 2).flatten(0, 1).index_select(0, rows * present.shape[1] + frames)
        else:
            x = self.stem(self._stack(x, rows, frames))
        return features.index_put((rows, frames), self.describe(x).float())

    def describe(self, x: Tensor) -> Tensor:
        """The stem's output to `[frames, width]`. It holds no state, so it can be compiled."""
        for block in self.trunk:
            recompute = self.recompute and self.training
            x = checkpoint(block, x, use_reentrant=False) if recompute else block(x)
        return self.project(x.mean((2, 3)))

    def _normalise(self, mouth: Tensor) -> Tensor:
        margin = (mouth.shape[-1] - VIEW_PIXELS) // 2
        x = mouth[..., margin : margin + VIEW_PIXELS, margin : margin + VIEW_PIXELS].float()
        if self.downscale > 1 and x.shape[1]:
            x = F.avg_pool2d(x, self.downscale)
        elif self.downscale > 1:  # pooling refuses a piece without frames
            x = x[..., : VIEW_PIXELS // self.downscale, : VIEW_PIXELS // self.downscale]
        return x.mul_(1 / 255 / GREY_DEVIATION).sub_(GREY_MEAN / GREY_DEVIATION)

    def _stack(self, x: Tensor, rows: Tensor, frames: Tensor) -> Tensor:
        """Each chosen frame with its four neighbours: `[chosen, 5, side, side]`, channels-last."""
        if torch.is_autocast_enabled(x.device.type):
            x = x.to(torch.get_autocast_dtype(x.device.type))  # before the copy makes five of each
        starts = rows * x.shape[1] + frames
        window = starts[:, None] + torch.arange(STEM_FRAMES, device=x.device)
        stacked = x.flatten(0, 1).index_select(0, window.flatten()).unflatten(0, window.shape)
        return stacked.contiguous(memory_format=torch.channels_last)
