"""Running Mimi and a model over a grid of conditions: what every kind of evaluation starts from."""

from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import torch
from accelerate import Accelerator
from torch import Tensor
from tqdm import tqdm

from avste.codec.cache import Cache
from avste.data.examples import Examples
from avste.data.loading import LoadRequest, default_workers
from avste.data.manifest import Clip
from avste.data.mixing import Condition, Mixer
from avste.data.reader import Reader
from avste.data.sampling import batches_by_length
from avste.errors import InputError
from avste.evaluation.config import EvalConfig
from avste.live.enhancer import Enhancer
from avste.rates import count_tokens
from avste.training.batch import Batch
from avste.training.loader import EnhancerLoader

MAX_CLIP_S = 120  # clips run whole and in batches, with an attention mask of their length squared


class Outcome(NamedTuple):
    """One clip in one condition. Codes are `[8, tokens]`, on the CPU."""

    clip: Clip
    condition: Condition
    clean: Tensor  # Mimi's, of the clean audio
    mimi: Tensor  # Mimi's, of the mixture
    model: Tensor


class Systems:
    def __init__(self, config: EvalConfig, enhancer: Enhancer, accelerator: Accelerator) -> None:
        self.config, self.enhancer, self.accelerator = config, enhancer, accelerator
        self.network, self.mimi = enhancer.network, enhancer.mimi
        reader, model = Reader(config.data.memory_mb), self.network.config
        self.clips = _spread(reader.manifest(config.data.manifest(config.split)), config.clips)
        self.mixer = Mixer(config.noise, config.split, reader)
        self.groups = self._group()
        self.examples = Examples(
            self.clips, self.mixer, config.damage, with_video=model.modalities != "audio"
        )
        self.loader = EnhancerLoader(
            clips=self.clips,
            batch_frames=config.batch_frames,
            examples=self.examples,
            cache=Cache.of(self.mimi),
            noisy_fields=model.mimi_fields,
        )
        self.skipped: dict[str, str] = {}
        for clip in (clip for clip in self.clips if clip.seconds > MAX_CLIP_S):
            self.skip(clip, f"is longer than {MAX_CLIP_S // 60} minutes; cut it")

    def skip(self, clip: Clip, reason: str) -> None:
        """Leave a clip out of every condition, and count it. A metric calls this when built."""
        self.skipped.setdefault(clip.id, f"{clip.id} {reason}")
        if len(self.skipped) == len(self.clips):
            raise InputError(f"no clip can be scored: {clip.id} {reason}")

    def outcomes(self) -> Iterator[list[Outcome]]:
        """This process's share, a batch at a time."""
        config, accelerator = self.config, self.accelerator
        for condition, indices in self.groups.items():
            self.groups[condition] = [i for i in indices if self.clips[i].id not in self.skipped]
        requests = [
            LoadRequest([indices[position] for position in batch], condition=condition)
            for condition, indices in self.groups.items()
            for batch in batches_by_length(
                [self.clips[i].frames for i in indices], config.batch_frames
            )
        ][accelerator.process_index :: accelerator.num_processes]
        workers = default_workers(accelerator.device) if config.workers is None else config.workers
        quiet = None if accelerator.is_main_process else True
        for loaded in tqdm(
            self.loader.load(requests, workers), total=len(requests), unit="batch", disable=quiet
        ):
            self.skipped |= {id: str(error) for id, error in loaded.skipped.items()}
            clips = {self.clips[index].id: self.clips[index] for index in loaded.request.indices}
            for batch in loaded.batches:
                yield self._run(batch, clips, loaded.request.condition or Condition())

    @torch.no_grad()
    def _run(self, batch: Batch, clips: dict[str, Clip], condition: Condition) -> list[Outcome]:
        inputs, clean = batch.prepare(self.mimi, self.network.config.logits)
        outputs, acoustic = self.network(inputs), self.config.restore_acoustic
        restored = self.network.head.codes(outputs, self.mimi.codebooks, acoustic)
        codes = torch.stack([clean.codes, inputs.mimi.codes, restored], dim=1).mT.cpu()
        return [
            Outcome(clips[id], condition, *row[..., : count_tokens(samples)])
            for id, samples, row in zip(batch.ids, batch.samples, codes, strict=True)
        ]

    def _group(self) -> dict[Condition, list[int]]:
        """The clips of each condition: all of them, unless `avste mix` has fixed their own."""
        mixed = [clip.condition is not None for clip in self.clips]
        if not any(mixed):
            everything = list(range(len(self.clips)))
            return dict.fromkeys(self.mixer.open_grid(self.config.conditions), everything)
        if not all(mixed):
            raise InputError("the manifest lists both mixtures and clean clips; keep them apart")
        groups = defaultdict(list)
        for index, clip in enumerate(self.clips):
            groups[Condition(clip.condition or "", clip.snr_db)].append(index)
        return groups


def _spread(clips: list[Clip], count: int | None) -> list[Clip]:
    targets = list(dict.fromkeys(clip.target_id for clip in clips))
    if count is None or count >= len(targets):
        return clips
    chosen = {targets[index] for index in np.arange(count) * len(targets) // count}
    return [clip for clip in clips if clip.target_id in chosen]
