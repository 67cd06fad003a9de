"""Each system's reply to each prompt, in Full-Duplex-Bench's layout."""

import json
from functools import cached_property
from pathlib import Path

import numpy as np
import torch
from torch import Tensor
from tqdm import tqdm

import avste
from avste.codec.mimi import load_mimi
from avste.data.reader import Reader
from avste.dialogue.interface import Reply, converse
from avste.dialogue.moshi import Moshi
from avste.dialogue.user_encoder import UserEncoder
from avste.errors import InputError
from avste.evaluation import authors
from avste.evaluation.dialogue.config import DialogueConfig
from avste.evaluation.dialogue.prompts import Prompt
from avste.io.atomic import write_text
from avste.live.enhancer import Enhancer
from avste.media.audio import Audio, decode_audio, read_audio, write_audio
from avste.media.resample import resample
from avste.media.video import Mouths
from avste.rates import (
    FRAMES_PER_TOKEN,
    MIMI_SAMPLE_RATE,
    SAMPLE_RATE,
    SAMPLES_PER_FRAME,
    SAMPLES_PER_TOKEN,
    count_tokens,
)
from avste.runtime.seeds import generator

MAX_MISMATCH_S = 0.2  # between a mixture and a waveform enhancer's output for it


class Generator:
    """Models load when first needed, so that a finished run starts none."""

    def __init__(self, config: DialogueConfig, reader: Reader, device: torch.device) -> None:
        self.config, self.reader, self.device = config, reader, device
        self.mimi = load_mimi(device)

    @cached_property
    def moshi(self) -> Moshi:
        return Moshi(self.config.moshi, self.device)

    @cached_property
    def enhancer(self) -> Enhancer:
        config = self.config
        return avste.load(
            str(config.checkpoint),
            self.device,
            lookahead_ms=config.lookahead_ms,
            restore_acoustic=config.restore_acoustic,
        )

    def run(self, system: str, prompts: list[Prompt]) -> None:
        """Answer the prompts that have no `output.wav` yet, which is the last file written."""
        folder = Path(self.config.output, system)
        todo = [p for p in prompts if not (folder / p.place / "output.wav").exists()]
        todo.sort(key=lambda prompt: prompt.clip.seconds)
        size = self._batch_size(system) if todo else 1
        for start in tqdm(range(0, len(todo), size), system, unit="batch", disable=None):
            batch = todo[start : start + size]
            seed = int(generator("dialogue", self.config.seed, str(batch[0].place)).integers(2**31))
            inputs = [self._write_input(system, prompt, folder / prompt.place) for prompt in batch]
            if system == "personaplex":
                sample = folder / batch[0].place
                files = sample / "input.wav", sample / "output.wav"
                self.config.personaplex.answer(*files, seed, self.mimi.device.index)
                continue
            user_codes = [self.codes(system, *pair) for pair in zip(batch, inputs, strict=True)]
            for prompt, reply in zip(batch, converse(self.moshi, user_codes, seed), strict=True):
                self._write_reply(folder / prompt.place, reply)

    def delay_tokens(self, system: str) -> int:
        """Steps by which the enhancer holds tokens back. The authors splice them in at once."""
        live = system == "avste" and self.config.protocol == "ours"
        return UserEncoder(self.mimi, self.enhancer).delay_tokens if live else 0

    def codes(self, system: str, prompt: Prompt, audio: Audio) -> Tensor:
        """The dialogue model's input at each step, `[8, steps]`, of the padded `audio`."""
        lead, plain = self.config.lead_in_tokens, UserEncoder(self.mimi)
        if system != "avste":
            return plain.live_codes(audio)
        mixture = self._mixture(prompt)
        frames, present = self.reader.mouths(prompt.clip, len(mixture))
        if self.config.protocol == "authors":
            codes = plain.live_codes(audio)
            count = authors.video_frames(present)
            cut = mixture[: count * SAMPLES_PER_FRAME]
            tokens = self.enhancer.enhance(cut, SAMPLE_RATE, frames[:count], present[:count])[0]
            tokens = authors.semantic_tokens(tokens, count)
            codes[0, lead : lead + len(tokens)] = tokens
            return codes
        before = (lead * FRAMES_PER_TOKEN, 0)  # the lead-in has no picture
        mouths = Mouths(np.pad(frames, (before, (0, 0), (0, 0))), np.pad(present, before))
        return UserEncoder(self.mimi, self.enhancer).live_codes(audio, mouths)

    def _batch_size(self, system: str) -> int:
        if system == "personaplex":
            return 1
        if system == "avste":
            _ = self.enhancer  # it takes its memory before what is free is measured
        return self.moshi.fitting_batch(self.config.batch_size)

    def _mixture(self, prompt: Prompt) -> Audio:
        return read_audio(Path(self.config.output, "mixtures", prompt.file_name))

    def _write_input(self, system: str, prompt: Prompt, folder: Path) -> Audio:
        """The clip between silences. A delay lengthens the tail, so all have as long to answer."""
        config, audio = self.config, self._mixture(prompt)
        seconds = len(audio) / SAMPLE_RATE
        if system == "enhanced":
            path = Path(str(config.enhanced), prompt.file_name)
            audio = resample(*decode_audio(path, seconds=seconds + 1), SAMPLE_RATE)
            if abs(len(audio) / SAMPLE_RATE - seconds) > MAX_MISMATCH_S:
                raise InputError(f"{path} is not as long as its mixture, {seconds:.2f} s")
        lead = config.lead_in_tokens * SAMPLES_PER_TOKEN
        tokens = count_tokens(len(audio)) + config.tail_tokens + self.delay_tokens(system)
        audio = np.pad(audio, (lead, tokens * SAMPLES_PER_TOKEN - len(audio)))
        if prompt.clip.words and config.protocol == "ours":  # a clip may end in silence
            seconds = prompt.clip.words[-1][1]
        turn = [{"text": "[TURN-TAKING]", "timestamp": [lead / SAMPLE_RATE + seconds] * 2}]
        write_text(folder / "turn_taking.json", json.dumps(turn))
        write_audio(folder / "input.wav", audio, SAMPLE_RATE)
        return audio

    def _write_reply(self, folder: Path, reply: Reply) -> None:
        codes, spoke = reply.codes.T, not reply.silent[self.config.lead_in_tokens :].all()
        write_text(folder / "reply.json", json.dumps({"spoke": spoke, "codes": codes.tolist()}))
        audio = self.mimi.decode(codes[None])[0]
        write_audio(folder / "output.wav", audio.cpu().numpy(), MIMI_SAMPLE_RATE)
