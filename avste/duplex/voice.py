"""`avste duplex voice`: fine-tuning Mimi's decoder on the agent's voice, at four codebooks."""

import functools
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
import torch.nn.functional as F
from accelerate import Accelerator
from torch import Tensor, nn
from torch.nn.utils.rnn import pad_sequence
from transformers.audio_utils import mel_filter_bank

from avste.codec.mimi import Mimi, load_mimi, read_mimi
from avste.codec.voice import decoder_weights, save_voice
from avste.data.loading import BatchLoader, LoadRequest
from avste.data.manifest import Clip
from avste.data.reader import Reader
from avste.dialogue.user_encoder import UserEncoder
from avste.duplex.config import VoiceConfig
from avste.io.provenance import describe_code
from avste.media.audio import Audio, decode_audio
from avste.media.resample import resample
from avste.rates import MIMI_SAMPLE_RATE, MIMI_SAMPLES_PER_TOKEN
from avste.runtime.transfer import upload
from avste.training.data import TrainingData
from avste.training.loop import run_training
from avste.training.plan import Plan
from avste.training.run import Run
from avste.training.step import BatchLoss, Sound, Trainer


def mel_distance(audio: Tensor, target: Tensor, config: VoiceConfig) -> Tensor:
    """The mean absolute difference of log-mel spectra at several resolutions, for `[samples]`."""
    both, total = torch.stack([audio.float(), target]), audio.new_zeros((), dtype=torch.float32)
    for size, bands in zip(config.mel_windows, config.mel_bands, strict=True):
        window, filters = _analysis(size, bands, audio.device)
        spectra = torch.stft(both, size, window=window, pad_mode="constant", return_complex=True)
        total = total + F.l1_loss(*(filters @ spectra.abs() + config.mel_floor).log())
    return total / len(config.mel_windows)


@functools.cache
def _analysis(size: int, bands: int, device: torch.device) -> tuple[Tensor, Tensor]:
    rate = MIMI_SAMPLE_RATE
    filters = mel_filter_bank(size // 2 + 1, bands, 0, rate / 2, rate, mel_scale="slaney")
    return torch.hann_window(size, device=device), torch.tensor(filters.T).float().to(device)


def read_speech(clip: Clip) -> Audio:
    """At Mimi's own 24 kHz."""
    stretch = () if clip.start_s is None else (clip.start_s, clip.seconds)
    return resample(*decode_audio(clip.audio, *stretch), MIMI_SAMPLE_RATE)


@dataclass
class Utterances:
    ids: list[str]
    audio: list[Audio]

    @property
    def tokens(self) -> int:
        return sum(-(-len(audio) // MIMI_SAMPLES_PER_TOKEN) for audio in self.audio)


class SpeechLoader(BatchLoader):
    def example(self, clip: Clip, request: LoadRequest) -> tuple[str, Audio]:
        return clip.id, read_speech(clip)

    def collate(self, examples: list[tuple[str, Audio]]) -> Utterances:
        return Utterances([id for id, _ in examples], [audio for _, audio in examples])


class Decoder(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.mimi = read_mimi()
        for parameter in decoder_weights(self.mimi).values():
            parameter.data = parameter.data.clone()
            parameter.requires_grad_(True)

    def forward(self, codes: Tensor) -> Tensor:
        return self.mimi.decode(codes)


class VoiceTrainer(Trainer):
    metrics = ("loss",)

    def __init__(self, stock: Mimi, config: VoiceConfig, accelerator: Accelerator) -> None:
        self.user_encoder, self.codebooks = UserEncoder(stock), config.codebooks
        self.distance = functools.partial(mel_distance, config=config)
        self.network = Decoder()
        super().__init__(self.network, config.trainer, accelerator)

    def batch_loss(self, module: nn.Module, batch: Utterances) -> BatchLoss:
        clips = [(audio, MIMI_SAMPLE_RATE) for audio in batch.audio]
        encoded = self.user_encoder.encode_all(clips, True, self.writer.unstored)
        codes = [x[: self.codebooks].T for x in encoded]
        targets = [upload(torch.from_numpy(audio), self.device) for audio in batch.audio]
        with self.autocast():
            decoded = module(pad_sequence(codes, batch_first=True).mT)
        losses = [
            len(own) * self.distance(audio[: len(target)], target)
            for own, audio, target in zip(codes, decoded, targets, strict=True)
        ]
        return BatchLoss(torch.stack(losses), torch.full((), torch.nan, device=self.device))

    @torch.no_grad()
    def sounds(self, batch: Utterances) -> list[Sound]:
        audio, encoder = batch.audio[0], self.user_encoder
        codes = encoder.encode(audio, True, MIMI_SAMPLE_RATE)[None, : self.codebooks]
        stock, own = (
            decode(codes)[0, : len(audio)] for decode in (encoder.mimi.decode, self.network)
        )
        return [
            Sound("recording", torch.from_numpy(audio), MIMI_SAMPLE_RATE),
            Sound("plain_mimi", stock, MIMI_SAMPLE_RATE),
            Sound("model", own, MIMI_SAMPLE_RATE, changes=True),
        ]

    def idle_loss(self, module: nn.Module) -> Tensor:
        return module(torch.zeros(1, 2, 1, dtype=torch.int64, device=self.device)).sum()

    def save(self, path: Path, notes: dict[str, Any]) -> None:
        save_voice(self.network.mimi, path, notes | {"codebooks": self.codebooks})


def train_voice(config: VoiceConfig) -> Path:
    return run_training(Run(config, describe_code(__name__)), _build)


def _build(
    config: VoiceConfig, accelerator: Accelerator, resumes: bool
) -> tuple[TrainingData, Trainer]:
    plan, frames = Plan(config, Reader()), config.trainer.forward_frames
    train, valid = (SpeechLoader(clips=c, batch_frames=frames) for c in (plan.train, plan.valid))
    trainer = VoiceTrainer(load_mimi(accelerator.device), config, accelerator)
    data = TrainingData(plan, train, valid, accelerator)
    data.samples = {str(n + 1): n for n in range(len(plan.valid))[: config.trainer.audio_samples]}
    return data, trainer
