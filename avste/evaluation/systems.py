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
from avste.codec.mimi import load_mimi
from avste.data.loading import Examples, Order, default_workers
from avste.data.manifest import Clip
from avste.data.mixing import Condition, Mixer
from avste.data.reader import Reader
from avste.data.sampling import batches_by_length
from avste.enhancer import MAX_SECONDS
from avste.errors import InputError
from avste.evaluation.config import EvalConfig
from avste.model.batch import Batch
from avste.model.network import Network
from avste.rates import count_tokens


class Outcome(NamedTuple):
    """One clip in one condition. Codes are `[8, tokens]`, on the CPU."""

    clip: Clip
    condition: Condition
    clean: Tensor
    mimi: Tensor
    model: Tensor


class Systems:
    def __init__(self, config: EvalConfig, network: Network, accelerator: Accelerator) -> None:
        self.config, self.accelerator = config, accelerator
        self.network = network.to(accelerator.device)
        self.mimi = load_mimi(accelerator.device)
        reader = Reader(config.data.memory_mb)
        self.clips = _spread(reader.manifest(config.data.manifest(config.split)), config.clips)
        if too_long := [clip.id for clip in self.clips if clip.seconds > MAX_SECONDS]:
            raise InputError(f"{too_long[0]} is longer than {MAX_SECONDS // 60} minutes; cut it")
        self.mixer = Mixer(config.noise, config.split, config.seed, reader)
        self.groups = self._group()
        self.skipped: dict[str, str] = {}

    def outcomes(self) -> Iterator[list[Outcome]]:
        """This process's share, a batch at a time, in fp32."""
        config, accelerator = self.config, self.accelerator
        orders = [
            Order([indices[position] for position in batch], condition=condition)
            for condition, indices in self.groups.items()
            for batch in batches_by_length([self.clips[i].frames for i in indices], config.batch_frames)
        ][accelerator.process_index :: accelerator.num_processes]
        examples = Examples(
            clips=self.clips,
            mixer=self.mixer,
            cache=Cache.of(self.mimi),
            model=self.network.config,
            batch_frames=config.batch_frames,
        )
        workers = default_workers(accelerator.device) if config.workers is None else config.workers
        quiet = None if accelerator.is_main_process else True
        for loaded in tqdm(examples.load(orders, workers), total=len(orders), unit="batch", disable=quiet):
            self.skipped |= {id: str(error) for id, error in loaded.skipped.items()}
            clips = {self.clips[index].id: self.clips[index] for index in loaded.order.indices}
            for batch in loaded.batches:
                yield self._run(batch, clips, loaded.order.condition or Condition())

    @torch.no_grad()
    def _run(self, batch: Batch, clips: dict[str, Clip], condition: Condition) -> list[Outcome]:
        inputs, heard, clean = batch.prepare(self.mimi, self.network.config.logits)
        semantic = self.network(inputs).logits.argmax(-1, keepdim=True)
        restored = torch.cat([semantic, heard[..., 1:]], dim=-1)
        codes = torch.stack([clean, heard, restored], dim=1).mT.cpu()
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
