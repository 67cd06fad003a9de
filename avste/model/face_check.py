"""Out-of-distribution detection for faces, by the Mahalanobis distance of their lip features.

A regressed acoustic latent has the voice of the training speakers, and would replace any other.
"""

import torch
from torch import Tensor, nn

from avste.nn.packing import Derived
from avste.rates import FRAMES_PER_TOKEN
from avste.streaming import State


class FaceCheck(nn.Module):
    """Keeps a running mean and covariance of the video features in training, as batch norm does."""

    mean: Tensor
    covariance: Tensor

    def __init__(
        self, width: int, window_frames: int, max_distance: float, momentum: float, shrinkage: float
    ) -> None:
        super().__init__()
        self.window_frames = max(window_frames, FRAMES_PER_TOKEN)
        self.max_distance, self.momentum, self.shrinkage = max_distance, momentum, shrinkage
        self.register_buffer("mean", torch.zeros(width))
        self.register_buffer("covariance", torch.eye(width))
        self.whitening = Derived()

    @torch.no_grad()
    def forward(self, video: Tensor, state: State) -> Tensor:
        """`[batch, frames, width]`, zero where missing, to `[batch, tokens]`: true if unfamiliar.

        The distance is averaged over the window that ends with each token. A window without any
        frame counts as unfamiliar, since nothing then tells who speaks.
        """
        with torch.autocast(video.device.type, enabled=False):
            present = video.any(-1, keepdim=True).float()
            centred = (video - self.mean) * present
            if self.training:
                self._update(centred.flatten(0, 1), present.sum())
            distance = 0 * present if self.training else self._distance(centred)
        excess, size = (distance - self.max_distance) * present, self.window_frames
        left = size - FRAMES_PER_TOKEN
        excess = state.windows(self, excess, size, FRAMES_PER_TOKEN, left, right=1)[..., 0]
        if not excess.shape[1]:
            return excess.bool()
        return excess.unfold(1, size, FRAMES_PER_TOKEN).sum(-1) >= 0

    def _update(self, centred: Tensor, count: Tensor) -> None:
        rate, count = self.momentum * (count > 0), count.clamp(min=1)
        self.covariance.lerp_(centred.T @ centred / count, rate)
        self.mean += rate * centred.sum(0) / count

    def _distance(self, centred: Tensor) -> Tensor:
        """The squared distance `[batch, frames, 1]`, scaled to a mean of 1 in training."""
        whitening = self.whitening.get(self._whitening, [self.covariance])
        return (centred @ whitening).square().sum(-1, keepdim=True)

    def _whitening(self) -> Tensor:
        variances, axes = torch.linalg.eigh(self.covariance)
        shrunk = variances.clamp(min=0) + self.shrinkage * variances.mean()
        return axes / (shrunk * (variances / shrunk).sum()).sqrt()
