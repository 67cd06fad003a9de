"""`avste train`: the enhancer's data and model, put into the training loop."""

from collections import Counter
from dataclasses import replace
from pathlib import Path

from accelerate import Accelerator

from avste.codec.cache import Cache
from avste.codec.mimi import load_mimi
from avste.data.config import CLEAN, VarietyConfig
from avste.data.examples import Examples, for_validation, resolve_variety, variety_parts
from avste.data.manifest import Clip
from avste.data.mixing import Mixer
from avste.data.reader import Reader
from avste.errors import InputError
from avste.io.provenance import describe_code
from avste.model.initialise import initialise
from avste.model.network import Network, model_parts, resolve_model
from avste.training.config import TrainConfig
from avste.training.data import TrainingData
from avste.training.loader import EnhancerLoader
from avste.training.loop import run_training
from avste.training.losses import LOSS_TERMS, Loss, resolve_loss
from avste.training.objective import EnhancerTrainer
from avste.training.plan import Plan
from avste.training.recordings import PieceMixer, with_pieces
from avste.training.run import Run

LEVELS = 4  # at which a clip commonly occurs, 6 dB apart


def train(config: TrainConfig) -> Path:
    """Train, or go on where the same config left off, and return the best checkpoint."""
    return run_training(enhancer_run(config), build)


def enhancer_run(config: TrainConfig) -> Run[TrainConfig]:
    """The run that `config` describes, with every option of every part filled in."""
    config = replace(
        config,
        model=resolve_model(config.model),
        loss=resolve_loss(config.loss),
        variety=resolve_variety(config.variety),
        # Without a mask, Mimi comes first, and so encodes every clip.
        trainer=config.trainer if config.model.mask else replace(config.trainer, mimi_share=1.0),
    )
    terms = [LOSS_TERMS[name] for name in config.loss.terms]
    parts = [*model_parts(config.model), *terms, *variety_parts(config.variety)]
    return Run(config, describe_code(__name__, parts))


def build(
    config: TrainConfig, accelerator: Accelerator, resumes: bool, cache: Cache | None = None
) -> tuple[TrainingData, EnhancerTrainer]:
    mimi, loss = load_mimi(accelerator.device), Loss(config.loss, config.model)
    data = enhancer_data(config, cache or Cache.of(mimi), accelerator, loss)
    network = Network(config.model)
    if config.init and not resumes:
        start_from_init(network, config)
    return data, EnhancerTrainer(network, loss, mimi, config.trainer, accelerator)


def start_from_init(network: Network, config: TrainConfig) -> list[str]:
    """Load `config.init`, and return the names of the tensors that stay new."""
    frozen = {"encoder": config.trainer.freeze_encoder, "mask": config.trainer.freeze_mask}
    new = initialise(network, str(config.init))
    for name in new:
        if frozen.get(part := name.partition(".")[0]):
            raise InputError(f"{config.init} lacks {name}, so the {part} cannot be frozen")
    return new


def enhancer_data(
    config: TrainConfig, cache: Cache, accelerator: Accelerator, loss: Loss | None = None
) -> TrainingData:
    """Without a `loss`, batches hold only the codes of the clean audio."""
    reader, with_video = Reader(config.data.memory_mb), config.model.modalities != "audio"
    config = with_pieces(config, reader)
    plan, masks = Plan(config, reader, config.variety, config.noise.seed), bool(config.model.mask)
    other_voices = {clip.id for clip in plan.train[plan.corpus_clips :]}

    def loader(
        split: str, clips: list[Clip], variety: VarietyConfig, fixed_mixtures: int | None
    ) -> EnhancerLoader:
        scenes = plan.scenes.get(split)
        if with_video and not any(clip.video for clip in (scenes.clips if scenes else clips)):
            manifest = config.data.manifest(split)
            raise InputError(f"no clip of {manifest} has a video; set model.modalities=audio")
        mixer = (PieceMixer if config.trainer.piece_s else Mixer)(config.noise, split, reader)
        if any(clip.condition is None for clip in clips):
            mixer.open()
        return EnhancerLoader(
            clips=clips,
            batch_frames=config.trainer.forward_frames,
            # Mimi never encodes the mixtures of a model with a mask, so new noise costs nothing.
            examples=Examples(
                clips, mixer, variety, fixed_mixtures, with_video, other_voices, scenes, masks
            ),
            cache=cache,
            noisy_fields=() if masks else config.model.mimi_fields,
            mimi_share=1.0 if masks else None,
            pad_shapes=config.trainer.pads_shapes(accelerator.device.type),
        )

    train = loader("train", plan.train, config.variety, config.data.fixed_mixtures)
    if masks:
        train.mimi_share = config.trainer.mimi_share
    if loss:
        train.clean_fields = loss.clean_fields
        train.clean_fields_without_mimi = loss.clean_fields_without_mimi
    variety = for_validation(resolve_variety(config.variety))
    valid = loader("valid", plan.valid, variety, config.trainer.valid_mixtures)
    valid.validates, valid.clean_fields = True, train.clean_fields
    if masks:
        valid.noisy_fields = ("codes",)  # of plain Mimi, to compare with
    data = TrainingData(plan, train, valid, accelerator)
    data.samples = _samples(valid, config.trainer.audio_samples)
    epochs = -(-plan.total_steps // plan.sampler.steps_per_epoch)
    mixtures = min(epochs, config.data.fixed_mixtures or 1)
    # A clip has a further target for each level that mixing or `quiet` gives it.
    targets = min(epochs, mixtures * LEVELS)
    validation = valid.cache_bytes(config.trainer.valid_mixtures, config.trainer.valid_mixtures)
    least, most = (validation + train.cache_bytes(n, mixtures) for n in (1, targets))
    data.cache_bytes = least, most
    return data


def _samples(valid: EnhancerLoader, count: int) -> dict[str, int]:
    """A clip of each noise source in turn; clean ones only where there are too few others."""
    seen, found = Counter[str](), []
    for index, clip in enumerate(valid.clips):
        seen[source := valid.source(clip, 0)] += 1
        found.append((source == CLEAN, seen[source], index, source))
    return {f"{source}_{number}": index for _, number, index, source in sorted(found)[:count]}
