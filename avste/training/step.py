"""One update of the weights, and one pass of validation."""

import math
from collections.abc import Iterable, Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import Any, NamedTuple

import torch
from accelerate import Accelerator
from accelerate.utils import broadcast
from torch import Tensor
from torch.nn.attention import SDPBackend, sdpa_kernel

from avste.codec.mimi import Mimi
from avste.errors import InputError
from avste.hardware import DTYPES, fastest_precision
from avste.model.batch import Batch
from avste.model.heads import cross_entropy
from avste.model.inputs import Inputs, Outputs, Targets
from avste.model.network import Network
from avste.training import tuning
from avste.training.config import TrainerConfig


class Diverged(InputError):
    """The loss or the gradient is not finite. No update was made."""


class Scores(NamedTuple):
    loss: float  # per token
    accuracy: float


class Update(NamedTuple):
    scores: Scores
    gradient_norm: float
    flags: list[bool]  # those given to `step`, true where any process raised them


class Trainer:
    def __init__(
        self, network: Network, mimi: Mimi, config: TrainerConfig, accelerator: Accelerator
    ) -> None:
        self.config, self.mimi, self.accelerator = config, mimi, accelerator
        self.device = accelerator.device
        auto = config.precision == "auto"
        self.dtype = DTYPES[fastest_precision(self.device) if auto else config.precision]
        self.network = network.to(self.device)
        network.encoder.requires_grad_(not config.freeze_encoder)
        tuning.apply(network, config, self.device)
        self.parameters = [p for p in network.parameters() if p.requires_grad]
        self.optimizer = torch.optim.AdamW(
            self.parameters,
            betas=(config.beta1, config.beta2),
            eps=config.epsilon,
            weight_decay=config.weight_decay,
            fused=config.tuned,
            foreach=False,
        )
        self.scaler = torch.GradScaler(self.device.type, enabled=self.dtype == torch.float16)
        self.parallel = accelerator.prepare_model(network)

    def step(
        self, batches: Sequence[Batch], learning_rate: float, flags: Sequence[bool] = ()
    ) -> Update:
        """Update once from this process's share of a batch, given as micro-batches.

        Every token of every process weighs the same, however the batch was divided. The host
        waits for the device once, to see that the loss is finite before the weights change.
        """
        self.network.train()
        self.network.encoder.train(not self.config.freeze_encoder)
        self.optimizer.zero_grad()
        counts = torch.tensor([sum(batch.tokens for batch in batches), *flags], dtype=torch.float32)
        counts = self._sum(counts.to(self.device, non_blocking=True))
        weight = self.accelerator.num_processes / counts[0].clamp(min=1)  # DDP averages

        totals, clip_losses = torch.zeros(2, device=self.device), []
        for batch in batches:
            last = batch is batches[-1]
            with nullcontext() if last else self.accelerator.no_sync(self.parallel):
                outputs, clean = self._run(self.parallel, batch)
                losses = self._losses(outputs, clean, batch.strangers)
                self.scaler.scale(losses.sum() * weight).backward()
            clip_losses.append(losses.detach())
            totals += torch.stack([clip_losses[-1].sum(), _correct(outputs, clean)])
        if not batches and self.accelerator.num_processes > 1:
            # The others are waiting for this process's gradient, although it has no clip.
            outputs = self.parallel(Inputs.silence(self.mimi.codebooks))
            (0 * self._losses(outputs, outputs.heard_codes, [False]).sum()).backward()

        gradients = [p.grad for p in self.parameters if p.grad is not None]
        if gradients:
            self.scaler.unscale_(self.optimizer)
        norm = torch.nn.utils.get_total_norm(gradients).to(self.device)
        report = torch.cat([self._sum(totals), norm[None], counts])
        loss, correct_tokens, gradient_norm, tokens, *raised = report.tolist()
        # In fp16 an overflowing gradient is routine: the scaler skips that update, and backs off.
        if not math.isfinite(loss + (0 if self.scaler.is_enabled() else gradient_norm)):
            raise Diverged(_blame(batches, clip_losses))
        if gradients:
            if gradient_norm > self.config.clip_norm:
                torch.nn.utils.clip_grads_with_norm_(self.parameters, self.config.clip_norm, norm)
            self.optimizer.param_groups[0]["lr"] = learning_rate
            self.scaler.step(self.optimizer)
            self.scaler.update()
        scores = Scores(loss / max(tokens, 1), correct_tokens / max(tokens, 1))
        return Update(scores, gradient_norm, [bool(count) for count in raised])

    @torch.no_grad()
    def validate(self, batches: Iterable[Batch]) -> Scores:
        """The semantic token's cross-entropy and accuracy, over the batches of all processes."""
        self.network.eval()
        broadcast(list(self.network.buffers()))
        totals = torch.zeros(3, dtype=torch.float64, device=self.device)
        for batch in batches:
            outputs, clean = self._run(self.network, batch)
            loss = cross_entropy(outputs.logits, clean[..., 0]).sum()
            totals += torch.stack([loss, _correct(outputs, clean), loss.new_tensor(batch.tokens)])
        total_loss, correct_tokens, tokens = self._sum(totals).tolist()
        if not tokens:
            raise InputError("none of the validation clips can be read")
        return Scores(total_loss / tokens, correct_tokens / tokens)

    def state_dict(self) -> dict[str, Any]:
        return {name: part.state_dict() for name, part in self._parts().items()}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        # The kernel that Adam uses is this run's choice, not the saved one's.
        state["optimizer"]["param_groups"] = self.optimizer.state_dict()["param_groups"]
        for name, part in self._parts().items():
            if state[name]:
                part.load_state_dict(state[name])
        # Fused Adam pairs values by address, so moments must be laid out as their weights are.
        for parameter, moments in self.optimizer.state.items():
            for name in ("exp_avg", "exp_avg_sq"):
                moments[name] = torch.empty_like(parameter).copy_(moments[name])

    def _parts(self) -> dict[str, Any]:
        return {"network": self.network, "optimizer": self.optimizer, "scaler": self.scaler}

    def _run(self, network: torch.nn.Module, batch: Batch) -> tuple[Outputs, Tensor]:
        inputs, clean = batch.prepare(self.mimi, self.network.config.logits, self.dtype)
        reduced = self.dtype != torch.float32
        with torch.autocast(self.device.type, self.dtype, enabled=reduced), self._attention():
            return network(inputs), clean

    def _losses(self, outputs: Outputs, clean: Tensor, strangers: list[bool]) -> Tensor:
        """Each clip's summed loss, `[batch]`."""
        stranger = torch.tensor(strangers).to(self.device, non_blocking=True)
        targets = Targets(clean, stranger, self.mimi.codebooks)
        losses = self.network.head.loss(outputs, targets, self.config.label_smoothing).sum(1)
        return losses * torch.where(stranger, self.config.stranger_weight, 1.0)

    def _attention(self) -> AbstractContextManager[object]:
        return nullcontext() if self.config.tuned else sdpa_kernel(SDPBackend.MATH)

    def _sum(self, values: Tensor) -> Tensor:
        return self.accelerator.reduce(values, "sum")


def _correct(outputs: Outputs, clean: Tensor) -> Tensor:
    return (outputs.logits.argmax(-1) == clean[..., 0]).sum().float()


def _blame(batches: Sequence[Batch], clip_losses: list[Tensor]) -> str:
    ids = [id for batch in batches for id in batch.ids]
    losses = [loss for part in clip_losses for loss in part.tolist()]
    culprits = [id for id, loss in zip(ids, losses, strict=True) if not math.isfinite(loss)]
    what = "loss" if culprits else "gradient"
    return f"stopped before the update: the {what} is not finite on {', '.join(culprits or ids)}"
