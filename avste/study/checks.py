"""What is checked before a study starts, so that it does not fail after days of training."""

from collections.abc import Iterator

import torch

from avste.check.corpus import manifests, read_checked
from avste.data.examples import resolve_variety
from avste.data.mixing import Mixer
from avste.data.reader import Reader
from avste.dialogue.moshi import check_installed
from avste.evaluation.dialogue.prompts import choose_clips
from avste.evaluation.enhancers import audio_files
from avste.evaluation.evaluate import chosen_metrics
from avste.evaluation.fields import clip_fields
from avste.model import checkpoint
from avste.model.network import Network
from avste.rates import FPS
from avste.report.breakdowns import check_fields
from avste.study.plan import Evaluation, Plan
from avste.training import plan as steps
from avste.training.config import TrainConfig
from avste.training.enhancer import enhancer_run
from avste.training.recordings import with_pieces


class Inputs:
    """The manifests, starting weights and checkpoints of a plan. Making one checks them."""

    def __init__(self, plan: Plan, every_file: bool) -> None:
        """With `every_file`, a manifest that lists a missing one is refused."""
        self.plan, self.every_file, self.reader = plan, every_file, Reader()
        self.checked: set[str] = set()
        for config, *_ in plan.trainings.values():
            if config.init and config.init not in plan.trainings:
                checkpoint.locate(config.init)
            for manifest in manifests(enhancer_run(config).config):
                self._read(manifest)
        self.tests: dict[str, list[Evaluation]] = {}
        for evaluation in plan.evaluations:
            self._check_model(evaluation)
            self.tests.setdefault(evaluation.test, []).append(evaluation)
        self.conditions = {
            name: self._conditions(first) for name, (first, *_) in self.tests.items()
        }
        listed = {
            first.config.data.manifest(first.config.split) for first, *_ in self.tests.values()
        }
        check_fields(plan.study.by, (clip_fields(self.reader.manifest(m), m) for m in listed))

    def training_size(self, config: TrainConfig) -> str:
        reader = Reader()
        reader.manifests = dict(self.reader.manifests)  # a copy, since pieces replace its clips
        config = with_pieces(enhancer_run(config).config, reader)
        plan = steps.Plan(config, reader, config.variety, config.noise.seed)
        with torch.device("meta"):
            parameters = sum(p.numel() for p in Network(config.model).parameters())
        epochs = plan.total_steps / plan.sampler.steps_per_epoch
        hours = epochs * sum(clip.frames for clip in plan.train[: plan.corpus_clips]) / FPS / 3600
        size = f"{parameters / 1e6:.1f}M parameters"
        return f"{size}, {plan.total_steps} steps, {hours:.1f} hours of audio"

    def test_sizes(self) -> Iterator[str]:
        for name, evaluations in self.tests.items():
            kind, config = evaluations[0].kind, evaluations[0].config
            listed = self.reader.manifest(config.data.manifest(config.split))
            clips = len({clip.target_id for clip in listed})
            size = f"{min(clips, config.clips or clips)} clips"
            if kind != "dialogue" and config.scenes:
                size = f"{config.scenes.count} scenes"
            size += f", {self.conditions[name]} conditions"
            yield f"eval {kind} on {name}: {len(evaluations)} models, {size}"

    def _check_model(self, evaluation: Evaluation) -> None:
        config = evaluation.config
        if evaluation.kind != "dialogue":
            chosen_metrics(evaluation.kind, config)
            resolve_variety(config.damage)
            if config.enhanced:  # a dialogue's is made later, from its own mixtures
                audio_files(config.enhanced)
        training = self.plan.trainings.get(config.checkpoint)
        if config.checkpoint and not training:
            checkpoint.locate(config.checkpoint)
        if config.checkpoint and config.lookahead_ms is not None:
            model = training.config.model if training else checkpoint.read(config.checkpoint)[0]
            with torch.device("meta"):
                Network(model).limit_lookahead(config.lookahead_ms)

    def _conditions(self, evaluation: Evaluation) -> int:
        config = evaluation.config
        self._read(manifest := config.data.manifest(config.split))
        clips = self.reader.manifest(manifest)
        if evaluation.kind == "dialogue":
            check_installed()
            choose_clips(clips, config.clips, config.ids)
        if mixed := {(clip.condition, clip.snr_db) for clip in clips if clip.condition}:
            return len(mixed)
        mixer = Mixer(config.noise, config.split, self.reader)
        conditions = mixer.open_grid(config.conditions)
        for source in mixer.pools:
            self._read(str(config.noise.sources[source].manifest(config.split)))
        return len(conditions)

    def _read(self, manifest: str) -> None:
        if manifest not in self.checked:
            self.checked.add(manifest)
            if self.every_file:
                self.reader.manifests[manifest] = read_checked(manifest)
            self.reader.manifest(manifest)
