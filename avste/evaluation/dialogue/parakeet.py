"""Word times from Parakeet TDT, written as Full-Duplex-Bench's `output.json`."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch
from tqdm import tqdm

from avste.data.manifest import Word
from avste.evaluation.dialogue.turns import utterances
from avste.evaluation.pretrained import load_pretrained
from avste.io.atomic import write_text
from avste.io.text import read_json
from avste.media.audio import Audio, read_audio
from avste.rates import SAMPLE_RATE

DEFAULT = "nvidia/parakeet-tdt-0.6b-v3"
BATCH_CLIPS = 8


class Parakeet:
    def __init__(self, name: str, device: torch.device) -> None:
        self.processor, self.model = load_pretrained("AutoModelForTDT", name, device)

    @torch.no_grad()
    def transcribe(self, clips: Sequence[Audio]) -> list[list[Word]]:
        inputs = self.processor(list(clips), sampling_rate=SAMPLE_RATE)
        inputs = inputs.to(self.model.device, dtype=self.model.dtype)
        limit = 2 * inputs["input_features"].shape[1]  # above its ten symbols per 8 features
        generated = self.model.generate(
            **inputs, max_new_tokens=limit, return_dict_in_generate=True
        )
        _, pieces = self.processor.decode(
            generated.sequences, durations=generated.durations, skip_special_tokens=True
        )
        return [_merge(clip) for clip in pieces]


def _merge(pieces: list[dict[str, Any]]) -> list[Word]:
    """Parakeet times parts of words. A space starts the next word."""
    words: list[Word] = []
    for piece in pieces:
        start_s, end_s, text = round(piece["start"], 3), round(piece["end"], 3), piece["token"]
        if words and not text.startswith(" "):
            words[-1] = (words[-1][0], end_s, words[-1][2] + text)
        else:
            words.append((start_s, end_s, text.strip()))
    return [word for word in words if word[2]]


def transcribe_samples(
    folders: Sequence[Path], name: str, device: torch.device, lead_in_s: float = 0
) -> None:
    """Write each missing `output.json`. What is begun within `lead_in_s` is the greeting."""
    todo = [folder for folder in folders if not (folder / "output.json").exists()]
    spoken = [folder for folder in todo if not _said_nothing(folder)]
    for folder in set(todo) - set(spoken):
        _write(folder, [], lead_in_s)
    parakeet = Parakeet(name, device) if spoken else None
    for start in tqdm(
        range(0, len(spoken), BATCH_CLIPS), "Transcribing", unit="batch", disable=None
    ):
        assert parakeet is not None
        batch = spoken[start : start + BATCH_CLIPS]
        origins_s = [_interrupted_at(folder) for folder in batch]
        clips = [read_audio(f / "output.wav", at) for f, at in zip(batch, origins_s, strict=True)]
        for folder, at, words in zip(batch, origins_s, parakeet.transcribe(clips), strict=True):
            _write(folder, [(at + start, at + end, text) for start, end, text in words], lead_in_s)


def _said_nothing(folder: Path) -> bool:
    """A text channel that is all padding is no answer, whatever a recogniser finds in the audio."""
    path = folder / "reply.json"
    return path.exists() and not read_json(path)["spoke"]


def _interrupted_at(folder: Path) -> float:
    """The benchmark transcribes only what follows an interruption."""
    path = folder / "interrupt.json"
    return float(read_json(path)[0]["timestamp"][1]) if path.exists() else 0.0


def _write(folder: Path, words: list[Word], lead_in_s: float) -> None:
    greeting = [word for run in utterances(words) if run[0][0] < lead_in_s for word in run]
    answer = words[len(greeting) :]
    transcript = {
        "text": " ".join(text for _, _, text in answer),
        "chunks": [{"text": text, "timestamp": [start, end]} for start, end, text in answer],
        "greeting": " ".join(text for _, _, text in greeting),
    }
    write_text(folder / "output.json", json.dumps(transcript))
