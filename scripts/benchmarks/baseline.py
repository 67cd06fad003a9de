"""The training benchmark's baseline: the same model, run as the authors run theirs.

It is eager, with a channels-first 3-D stem, torch's own PReLU and dropout, unfused attention under
a dense mask, and unfused Adam.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import torch
import torch.nn.functional as F
from accelerate import Accelerator
from torch import Tensor, nn
from torch.nn.attention import SDPBackend, sdpa_kernel

from avste.codec.mimi import Mimi
from avste.model.config import ModelConfig
from avste.model.network import Network
from avste.model.resnet import ResNet
from avste.model.video import register_video
from avste.nn.layers import Dropout
from avste.training.config import EnhancerTrainerConfig
from avste.training.losses import Loss
from avste.training.objective import EnhancerTrainer


@register_video("resnet_3d")
class ResNet3d(ResNet):
    """The ResNet with the usual form of its stem."""

    def __init__(self, config: ModelConfig) -> None:
        super().__init__(config)
        self.to(memory_format=torch.contiguous_format)  # type: ignore[call-overload]

    def stack(self, x: Tensor, rows: Tensor, frames: Tensor) -> Tensor:
        """Convolves every frame, and then chooses."""
        x = F.conv3d(x[:, None], self.stem.weight[:, None], None, (1, 2, 2), (0, 3, 3))
        return x.transpose(1, 2).flatten(0, 1).index_select(0, rows * x.shape[2] + frames)

    def run_stem(self, x: Tensor) -> Tensor:
        return F.max_pool2d(self.stem_relu(self.stem_bn(x)), 3, 2, padding=1)


def baseline_network(config: ModelConfig) -> Network:
    network = Network(replace(config, video=replace(config.video, name="resnet_3d", options={})))
    for parent in list(network.modules()):
        for name, child in parent.named_children():
            if isinstance(child, Dropout):
                setattr(parent, name, nn.Dropout(child.p))
    return network


class BaselineTrainer(EnhancerTrainer):
    def __init__(
        self,
        network: Network,
        loss: Loss,
        mimi: Mimi,
        config: EnhancerTrainerConfig,
        accelerator: Accelerator,
    ) -> None:
        super().__init__(network, loss, mimi, replace(config, compile=False), accelerator)
        groups = self.optimizers["optimizer"].param_groups
        unfused = [group | {"fused": False, "foreach": False} for group in groups]
        self.optimizers["optimizer"] = torch.optim.AdamW(unfused)

    @contextmanager
    def autocast(self) -> Iterator[Any]:
        with super().autocast(), sdpa_kernel(SDPBackend.MATH):
            yield
