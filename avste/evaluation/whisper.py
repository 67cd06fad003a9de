"""Transcribing audio, or Mimi's codes, with Whisper."""

import hashlib
import re
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import torch
from numpy.typing import NDArray
from torch import Tensor
from transformers.models.whisper.english_normalizer import EnglishTextNormalizer
from transformers.models.whisper.tokenization_whisper import TO_LANGUAGE_CODE

from avste.codec.cache import Cache
from avste.codec.mimi import Mimi
from avste.data.fingerprints import model_digests
from avste.errors import InputError
from avste.evaluation.normalisers import normalise
from avste.evaluation.pretrained import load_pretrained
from avste.io import hub
from avste.io.entries import read_entry, write_entry
from avste.io.provenance import describe_code
from avste.io.text import read_json
from avste.media.audio import Audio
from avste.media.resample import resample
from avste.rates import MIMI_SAMPLE_RATE, SAMPLE_RATE
from avste.runtime.hardware import fastest_precision

WINDOW_S = 30
BATCH_CLIPS = 16


class Whisper:
    """Greedy transcription. It is cached, since every model is compared with one Mimi."""

    def __init__(
        self, name: str, mimi: Mimi, max_text_tokens_per_s: int = 10, language: str = "en"
    ) -> None:
        """`language` is one of Whisper's codes or English names, such as `de` or `German`."""
        self.language = TO_LANGUAGE_CODE.get(language.lower(), language.lower())
        if self.language not in TO_LANGUAGE_CODE.values():
            raise InputError(f"Whisper has no language {language!r}; give a code such as de or ja")
        self.name, self.mimi, self.max_text_tokens_per_s = name, mimi, max_text_tokens_per_s
        self.precision = fastest_precision(mimi.device)
        self.processor, self.model = load_pretrained("AutoModelForSpeechSeq2Seq", name, mimi.device)
        known = getattr(self.model.generation_config, "lang_to_id", None) or ["<|en|>"]
        if f"<|{self.language}|>" not in known:
            raise InputError(f"{name} does not know language={language}; choose another whisper=")
        weights = self.model.model.encoder.conv1.weight.detach().float().cpu().numpy()
        settings = [name, self.precision, max_text_tokens_per_s, self.language]
        settings += [describe_code(__name__)["files"], model_digests(whisper=name)]
        identity = hashlib.sha256(weights.tobytes() + repr(settings).encode())
        self.folder = Cache.of(mimi).folder / f"whisper-{identity.hexdigest()[:16]}"

    def normaliser(self) -> Callable[[str], str]:
        """For English, Whisper's own, after dropping LRS3's tags such as `{LG}`."""
        if self.language != "en":
            return partial(normalise, language=self.language)
        local = Path(self.name, "normalizer.json")
        path = local if Path(self.name).is_dir() else hub.download(self.name, local.name)
        english = EnglishTextNormalizer(read_json(path))
        return lambda text: english(re.sub(r"\{[^}]*\}", " ", text))

    def transcribe(self, clips: Sequence[Audio]) -> list[str]:
        """The transcript of each clip of 16 kHz audio."""
        return self._cached(clips, lambda audio: audio)

    def transcribe_codes(self, clips: Sequence[Tensor]) -> list[str]:
        """The transcript of the decoding of each `[8, tokens]`."""
        return self._cached([codes.numpy() for codes in clips], self._decode)

    def _decode(self, codes: NDArray[Any]) -> Audio:
        audio = self.mimi.decode(torch.from_numpy(codes)[None].to(self.mimi.device))[0]
        return resample(audio.cpu().numpy(), MIMI_SAMPLE_RATE, SAMPLE_RATE)

    def _cached(
        self, clips: Sequence[NDArray[Any]], to_audio: Callable[[NDArray[Any]], Audio]
    ) -> list[str]:
        keys = [hashlib.sha256(clip.tobytes()).hexdigest() for clip in clips]
        paths = [self.folder / key[:2] / f"{key}.txt" for key in keys]
        texts = {p: stored.decode() for p in paths if (stored := read_entry(p)) is not None}
        by_path = dict(zip(paths, clips, strict=True))
        todo = [(path, clip) for path, clip in by_path.items() if path not in texts]
        for start in range(0, len(todo), BATCH_CLIPS):
            batch = dict(todo[start : start + BATCH_CLIPS])
            for path, text in zip(batch, self._run([*map(to_audio, batch.values())]), strict=True):
                texts[path] = text
                write_entry(path, text.encode())
        return [texts[path] for path in paths]

    @torch.no_grad()
    def _run(self, audio: list[Audio]) -> list[str]:
        features = self.processor(audio, sampling_rate=SAMPLE_RATE, return_tensors="pt")
        limits = [10 + len(clip) * self.max_text_tokens_per_s // SAMPLE_RATE for clip in audio]
        multilingual = getattr(self.model.generation_config, "is_multilingual", False)
        generated = self.model.generate(
            features.input_features.to(self.mimi.device, self.model.dtype),
            max_new_tokens=max(limits),
            **({"language": self.language, "task": "transcribe"} if multilingual else {}),
        )
        # Each clip is cut at its own limit, so that its neighbours in the batch have no say.
        return [
            self.processor.decode(tokens[:limit], skip_special_tokens=True).strip()
            for tokens, limit in zip(generated, limits, strict=True)
        ]
