"""Running Mimi and a model over a grid of conditions: what every kind of evaluation starts from."""

from collections import defaultdict
from collections.abc import Generator
from contextlib import closing, suppress
from typing import NamedTuple

import numpy as np
import torch
from accelerate import Accelerator
from numpy.typing import NDArray
from torch import Tensor
from tqdm import tqdm

from avste.codec.cache import Cache, announce
from avste.codec.mimi import load_mimi
from avste.data.config import MAX_CLIP_S
from avste.data.examples import Examples
from avste.data.loading import LoadRequest, default_workers
from avste.data.manifest import Clip
from avste.data.mixing import Condition, Mixer
from avste.data.reader import Reader
from avste.data.sampling import batches_by_length
from avste.data.scenes import Corpus, Scenes, scene_clips
from avste.errors import InputError, UnusableClip
from avste.evaluation import authors
from avste.evaluation.config import EvalConfig
from avste.evaluation.enhancers import EnhancedFolder, run_model
from avste.live.enhancer import Enhancer
from avste.media.audio import Audio
from avste.media.resample import resample
from avste.model.config import ModelConfig
from avste.model.inputs import MimiOutput
from avste.rates import (
    FPS,
    FRAMES_PER_TOKEN,
    MIMI_SAMPLE_RATE,
    SAMPLE_RATE,
    SAMPLES_PER_TOKEN,
    count_frames,
    count_tokens,
)
from avste.runtime.transfer import upload
from avste.training.batch import Batch
from avste.training.loader import EnhancerLoader


class Outcome(NamedTuple):
    """One clip in one condition. Codes are `[8, tokens]` on the CPU, and audio is at 16 kHz."""

    clip: Clip
    condition: Condition
    clean: Tensor  # Mimi's, of the clean audio
    mimi: Tensor  # Mimi's, of the mixture
    model: Tensor
    speech: Audio  # the clean audio
    mixture: Audio
    cleaned: Audio | None  # what Mimi encoded for `model`, if not the mixture
    paused: NDArray[np.bool_]  # [frames]; True between a scene's utterances


class Systems:
    def __init__(
        self, config: EvalConfig, enhancer: Enhancer | None, accelerator: Accelerator
    ) -> None:
        """Without an `enhancer`, the files of `config.enhanced` stand for the model."""
        self.config, self.enhancer, self.accelerator = config, enhancer, accelerator
        self.mimi = load_mimi(accelerator.device)
        self.folder = EnhancedFolder(config.enhanced, self.mimi) if config.enhanced else None
        reader, model = Reader(config.data.memory_mb), enhancer and enhancer.network.config
        self.clips = _spread(reader.manifest(config.data.manifest(config.split)), config.clips)
        scenes = None
        if config.scenes:
            if any(clip.condition for clip in self.clips):
                raise InputError("scenes are made of clean clips, and the manifest lists mixtures")
            scenes = Scenes(config.scenes, [Corpus(self.clips)], reader, config.noise.seed)
            self.clips = scene_clips(config.scenes, config.scenes.count, MAX_CLIP_S * FPS, "test")
        self.mixer = Mixer(config.noise, config.split, reader)
        self.groups = self._group()
        with_video = bool(model and model.modalities != "audio")
        self.examples = Examples(
            self.clips, self.mixer, config.damage, config.draws, with_video, scenes=scenes
        )
        self.loader = EnhancerLoader(
            clips=self.clips,
            batch_frames=config.batch_frames,
            examples=self.examples,
            cache=Cache.of(self.mimi),
            noisy_fields=model.mimi_fields if model else ModelConfig().mimi_fields,
            mimi_share=1.0 if model and model.mask else None,
        )
        self.decoded: dict[bytes, Audio] = {}
        self.skipped: dict[str, str] = {}
        self.video_frames: dict[str, int] = {}  # by clip id, under the authors' protocol
        for clip in (clip for clip in self.clips if clip.seconds > MAX_CLIP_S):
            self.skip(clip, f"is longer than {MAX_CLIP_S // 60} minutes; cut it")

    def skip(self, clip: Clip, reason: str) -> None:
        """Leave a clip out of every condition, and count it. A metric calls this when built."""
        self.skipped.setdefault(clip.id, f"{clip.id} {reason}")
        if len(self.skipped) == len(self.clips):
            raise InputError(f"no clip can be scored: {clip.id} {reason}")

    def outcomes(self) -> Generator[list[Outcome]]:
        """This process's share, a batch at a time."""
        config, accelerator = self.config, self.accelerator
        for condition, indices in self.groups.items():
            self.groups[condition] = [i for i in indices if self.clips[i].id not in self.skipped]
        requests = [
            LoadRequest([indices[position] for position in batch], draw, condition)
            for condition, indices in self.groups.items()
            for draw in range(config.draws if condition.snr_db is not None else 1)
            for batch in batches_by_length(
                [self.clips[i].frames for i in indices], config.batch_frames
            )
        ][accelerator.process_index :: accelerator.num_processes]
        workers = default_workers(accelerator.device) if config.workers is None else config.workers
        quiet = None if accelerator.is_main_process else True
        loads = sum(len(request.indices) for request in requests) * accelerator.num_processes
        versions = max(1, round(loads / len(self.clips)))
        announce(self.loader.cache_bytes(1, versions), self.loader.cache_bytes(versions, versions))
        with closing(self.loader.load(requests, workers)) as results:
            for loaded in tqdm(results, total=len(requests), unit="batch", disable=quiet):
                self.skipped |= {id: str(error) for id, error in loaded.skipped.items()}
                clips = {self.clips[i].id: self.clips[i] for i in loaded.request.indices}
                for batch in loaded.batches:
                    yield self._run(batch, clips, loaded.request.condition or Condition())

    @torch.no_grad()
    def decode(self, codes: Tensor) -> Audio:
        """Codes `[8, tokens]` as audio at 16 kHz. A batch's metrics share one decoding."""
        if (key := codes.numpy().tobytes()) not in self.decoded:
            audio = self.mimi.decode(codes[None].to(self.mimi.device))[0].cpu().numpy()
            self.decoded[key] = resample(audio, MIMI_SAMPLE_RATE, SAMPLE_RATE)
        return self.decoded[key]

    @torch.no_grad()
    def _run(self, batch: Batch, by_id: dict[str, Clip], condition: Condition) -> list[Outcome]:
        self.decoded.clear()
        clips, enhancer = [by_id[id] for id in batch.ids], self.enhancer
        logits = enhancer.network.config.logits if enhancer else "distance"
        inputs, clean = batch.prepare(self.mimi, logits)
        frames = None
        if self.config.protocol == "authors":
            frames = [*map(self._video_frames, clips, batch.samples)]
            inputs.video_frames = upload(torch.tensor(frames), self.mimi.device)
        noisy = inputs.mimi
        if not isinstance(noisy, MimiOutput):  # a model with a mask never encodes the mixture
            noisy = batch.encode_noisy(self.mimi, logits)
        if enhancer:
            results = run_model(enhancer, inputs, noisy.codes)
        else:
            assert self.folder is not None
            results = self.folder.read(clips, batch.samples, condition)

        assert batch.target is not None and batch.paused is not None
        outcomes, clean_codes, noisy_codes = [], clean.codes.mT.cpu(), noisy.codes.mT.cpu()
        for row, (samples, (codes, cleaned)) in enumerate(zip(batch.samples, results, strict=True)):
            tokens = count_tokens(samples)
            if frames:
                tokens = -(-frames[row] // FRAMES_PER_TOKEN)
                samples = min(samples, tokens * SAMPLES_PER_TOKEN)
                if enhancer:
                    semantic = authors.semantic_tokens(codes[0], frames[row])
                    codes = torch.cat([semantic[None], codes[1:, :tokens]])
            outcome = Outcome(
                clip=clips[row],
                condition=condition,
                clean=clean_codes[row, :, :tokens],
                mimi=noisy_codes[row, :, :tokens],
                model=codes[:, :tokens],
                speech=batch.target[row, :samples].numpy(),
                mixture=batch.audio[row, :samples].numpy(),
                cleaned=None if cleaned is None else cleaned[:samples],
                paused=batch.paused[row, : count_frames(samples)].numpy(),
            )
            outcomes.append(outcome)
        return outcomes

    def _video_frames(self, clip: Clip, samples: int) -> int:
        """From the file, since neither damaged video nor a model without any changes the length."""
        if clip.id not in self.video_frames:
            present = np.zeros(count_frames(samples), bool)
            with suppress(UnusableClip):  # only a model that needs no video has got this far
                present = self.mixer.reader.mouths(clip, samples).present
            self.video_frames[clip.id] = authors.video_frames(present)
        return self.video_frames[clip.id]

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
