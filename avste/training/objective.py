"""The enhancer's side of a training step."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch
import torch.nn.functional as F
from accelerate import Accelerator
from torch import Tensor, nn

from avste.codec.cache import Request
from avste.codec.mimi import Mimi
from avste.errors import InputError
from avste.io.weights import Weights
from avste.model import checkpoint
from avste.model.inputs import EncoderOutputs, Inputs, MimiInput, Outputs
from avste.model.migrations import weights_from_v1
from avste.model.network import Network
from avste.rates import (
    FRAMES_PER_TOKEN,
    LIP_CUES,
    MIMI_SAMPLE_RATE,
    MIMI_SAMPLES_PER_TOKEN,
    SAMPLE_RATE,
    SAMPLES_PER_TOKEN,
    VIEW_PIXELS,
)
from avste.training import mask_losses, tuning  # noqa: F401  (the first registers its terms)
from avste.training.batch import Batch
from avste.training.config import EnhancerTrainerConfig
from avste.training.losses import Loss, Targets
from avste.training.scores import CODE_METRICS, score_codes, sum_by_source
from avste.training.step import BatchLoss, Sound, Trainer
from avste.training.validation import Score


class NetworkWithLoss(nn.Module):
    """One module, so that with several processes torch can tell which parameters the loss used."""

    def __init__(self, network: Network, loss: Loss) -> None:
        super().__init__()
        self.network, self.loss = network, loss

    def forward(
        self, inputs: Inputs, targets: Targets, lookahead_frames: int | None = None
    ) -> BatchLoss:
        outputs = self.network(inputs, lookahead_frames=lookahead_frames)
        with torch.autocast(inputs.audio.device.type, enabled=False):
            losses, terms = self.loss(outputs, targets)
        losses = losses[: targets.clips]
        if not isinstance(outputs, Outputs):
            return BatchLoss(losses, losses.new_zeros(()), terms, graded=False)
        return BatchLoss(losses, _correct(outputs.logits, targets), terms)


class EnhancerTrainer(Trainer):
    config: EnhancerTrainerConfig
    metrics = ("loss", *CODE_METRICS)

    def __init__(
        self,
        network: Network,
        loss: Loss,
        mimi: Mimi,
        config: EnhancerTrainerConfig,
        accelerator: Accelerator,
    ) -> None:
        self.network, self.mimi, self.loss = network, mimi, loss
        module = NetworkWithLoss(network, loss).to(accelerator.device)
        network.encoder.requires_grad_(not config.freeze_encoder)
        if network.mask is not None:
            network.mask.requires_grad_(not config.freeze_mask)
        _check_loss(module.eval(), *self._silence(), config.mimi_share)
        head_terms = [t for t in loss.terms if t.reads is not EncoderOutputs]
        trains_head = config.mimi_share and not all(t.trains_through_mimi for t in head_terms)
        self.trains_mask_alone = network.mask is not None and not trains_head
        pad_shapes = config.pads_shapes(accelerator.device.type)
        tuning.set_switches(network, recompute=config.recompute, pad_shapes=pad_shapes)
        super().__init__(module, config, accelerator, loss.names)

    def start_training(self) -> None:
        super().start_training()
        self.network.encoder.train(not self.config.freeze_encoder)

    def compile(self, largest_steps: Callable[[], Iterable[Sequence[Batch]]]) -> bool:
        wanted = self.device.type == "cuda" if self.config.compile is None else self.config.compile
        if not wanted:
            return False
        batches = next(iter(largest_steps()))
        return tuning.compile_regions(self.network, lambda: self.rehearse(batches))

    def rehearse(self, batches: Sequence[Batch]) -> None:
        """At their most costly: with every layer, and with video in every frame."""
        encoder, config = self.network.encoder, self.network.encoder.config
        encoder.config = replace(config, layerdrop=0.0)
        try:
            super().rehearse([replace(b, present=torch.ones_like(b.present)) for b in batches])
        finally:
            encoder.config = config

    def batch_loss(self, module: nn.Module, batch: Batch) -> BatchLoss:
        inputs, targets = batch.prepare(self.mimi, self.network.config.logits, self.writer.unstored)
        if isinstance(inputs.mimi, MimiInput) and not self.loss.trains_through_mimi:
            inputs.mimi = inputs.mimi._replace(encode=torch.no_grad()(inputs.mimi.encode))
        if not module.training:
            return self._validation_loss(batch, inputs, targets)
        with self.autocast():
            return module(inputs, targets, self._draw_lookahead())

    def _validation_loss(self, batch: Batch, inputs: Inputs, targets: Targets) -> BatchLoss:
        """Its loss is the semantic token's cross-entropy alone, which every model has."""
        outputs, codes = self._enhance(inputs)
        losses = F.cross_entropy(outputs.logits.float().mT, targets.codes[..., 0], reduction="none")
        by_token = {Score("loss"): losses} | score_codes(codes, targets)
        if batch.noisy:
            by_token |= score_codes(self._plain_codes(batch, outputs), targets, plain_mimi=True)
        scores = sum_by_source(by_token, targets.counted, batch.sources)
        terms = self.loss(outputs, targets)[1]
        by_clip = (losses * targets.counted).sum(1)
        return BatchLoss(by_clip, scores[Score("accuracy")][0], terms, scores=scores)

    def _enhance(self, inputs: Inputs) -> tuple[Outputs, Tensor]:
        """With the codes `[batch, tokens, 8]`. A head that the run does not train is left out."""
        with self.autocast():
            outputs = self.network(inputs)
        if self.trains_mask_alone:
            return outputs, outputs.mimi_codes
        return outputs, self.network.codes(outputs, self.mimi.codebooks)

    def _plain_codes(self, batch: Batch, outputs: Outputs) -> Tensor:
        if self.network.mask is None:
            return outputs.mimi_codes
        return batch.noisy_codes(self.mimi, self.writer.unstored)

    @torch.no_grad()
    def sounds(self, batch: Batch) -> list[Sound]:
        assert batch.target is not None
        inputs, _ = batch.prepare(self.mimi, self.network.config.logits)
        outputs, codes = self._enhance(inputs)
        both = torch.cat([self._plain_codes(batch, outputs)[:1], codes[:1]])
        samples = batch.samples[0]
        plain, own = self.mimi.decode(both.mT)[:, : samples * MIMI_SAMPLE_RATE // SAMPLE_RATE]
        return [
            Sound("mixture", batch.audio[0, :samples], SAMPLE_RATE),
            Sound("plain_mimi", plain, MIMI_SAMPLE_RATE),
            Sound("model", own, MIMI_SAMPLE_RATE, changes=True),
            Sound("clean", batch.target[0, :samples], SAMPLE_RATE),
        ]

    def idle_loss(self, module: nn.Module) -> Tensor:
        return module(*self._silence()).losses.sum()

    def _silence(self) -> tuple[Inputs, Targets]:
        """One token of it, without video."""
        audio, silence = torch.zeros(1, SAMPLES_PER_TOKEN), torch.zeros(1, MIMI_SAMPLES_PER_TOKEN)
        batch = Batch(
            ids=[""],
            samples=[SAMPLES_PER_TOKEN],
            audio=audio,
            mouth=torch.zeros(1, FRAMES_PER_TOKEN, VIEW_PIXELS, VIEW_PIXELS, dtype=torch.uint8),
            present=torch.zeros(1, FRAMES_PER_TOKEN, dtype=torch.bool),
            flags=torch.tensor([[False], [True], [True]]),
            noisy=[],
            clean=[Request(self.loss.clean_fields, audio=silence[0].numpy())],
            target=audio,
            mimi_audio=silence,
            cue=torch.zeros(1, FRAMES_PER_TOKEN, LIP_CUES),
        )
        return batch.prepare(self.mimi, self.network.config.logits)

    def save(self, path: Path, notes: dict[str, Any]) -> None:
        checkpoint.save(self.network, path, notes)

    def weights_from_v1(self, weights: Weights) -> Weights:
        return {f"network.{name}": tensor for name, tensor in weights_from_v1(weights).items()}

    def _draw_lookahead(self) -> int | None:
        """A shorter look-ahead for this batch, or None for the longest."""
        model = self.network.config
        if not (model.any_lookahead and model.lookahead_frames):
            return None
        if torch.rand(()) < self.config.full_lookahead_share:
            return None
        return int(torch.randint(model.lookahead_frames, ()))


def _check_loss(
    module: NetworkWithLoss, inputs: Inputs, targets: Targets, mimi_share: float
) -> None:
    """Refuse, before anything is written, a loss that would leave a part of the model untrained."""
    outputs = module.network(inputs)
    loss = module.loss(outputs, targets)[0].sum()
    trained_by = {"lip_cue": outputs.cue_logits}
    if (mask := outputs.mask) is not None:
        trained_by |= {"pass_gate": mask.clean_logit, "spectrum": mask.gain_logits}
    for term, output in trained_by.items():
        learns = output is not None and output.requires_grad
        if learns and not _reaches(loss, output):
            raise InputError(f"the model needs the loss term {term}, or one that does its job")
    if mimi_share < 1:
        without_mimi = module(replace(inputs, mimi=None), targets).losses
        if not without_mimi.requires_grad:
            raise InputError("this loss trains nothing without Mimi; set trainer.mimi_share=1")


def _reaches(loss: Tensor, output: Any) -> bool:
    if not loss.requires_grad:
        return False
    return torch.autograd.grad(loss, output, retain_graph=True, allow_unused=True)[0] is not None


def _correct(logits: Tensor, targets: Targets) -> Tensor:
    return ((logits.argmax(-1) == targets.codes[..., 0]) & targets.counted).sum().float()
