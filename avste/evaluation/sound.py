"""Metrics of how the speech sounds: decoded from the codes, or as a waveform before Mimi."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor

from avste.evaluation.metrics import Metric, register_metric
from avste.evaluation.results import MIMI, MODEL
from avste.evaluation.systems import Outcome, Systems
from avste.io import hub
from avste.media.audio import Audio
from avste.rates import SAMPLE_RATE
from avste.runtime.extras import require

EXTRA = "metrics"
MIN_SPEAKER_SAMPLES = SAMPLE_RATE // 2  # an x-vector's convolutions need about this much


class AgainstSpeech(Metric):
    """The base of those that compare audio with the clean speech. Each clip weighs the same."""

    decodes = True  # False takes the waveforms: the mixture, and what the enhancer made of it

    def compare(self, speech: Audio, audio: Audio) -> float | None:
        """Both are `[samples]` at 16 kHz. None leaves the clip out."""
        raise NotImplementedError

    def score_batch(self, outcomes: Sequence[Outcome]) -> list[dict[str, Any]]:
        return [
            {
                MIMI: self._compared(outcome, outcome.mimi, outcome.mixture),
                MODEL: self._compared(outcome, outcome.model, outcome.cleaned),
            }
            for outcome in outcomes
        ]

    def _compared(self, outcome: Outcome, codes: Tensor, waveform: Audio | None) -> dict[str, Any]:
        audio = self.systems.decode(codes) if self.decodes or waveform is None else waveform
        value = self.compare(outcome.speech, audio[: len(outcome.speech)])
        return {} if value is None else {self.name: [value, 1]}


@register_metric("stoi")
class Stoi(AgainstSpeech):
    """Short-time objective intelligibility of the decoded codes, by pystoi."""

    title = "STOI of the decoded codes (%)"
    percent = True

    def __init__(self, name: str, options: Any, systems: Systems) -> None:
        require("pystoi", EXTRA, "STOI")
        super().__init__(name, options, systems)

    def compare(self, speech: Audio, audio: Audio) -> float | None:
        from pystoi import stoi

        with warnings.catch_warnings(action="error", category=RuntimeWarning):
            try:
                return float(stoi(speech, audio, SAMPLE_RATE))
            except (RuntimeWarning, np.exceptions.AxisError):  # under 0.4 s of speech
                return None


@register_metric("waveform_stoi")
class WaveformStoi(Stoi):
    """The same before Mimi: of the mixture, and of the cleaned waveform."""

    title = "STOI of the waveform (%)"
    decodes = False


@register_metric("si_sdr")
class SiSdr(AgainstSpeech):
    """Scale-invariant signal-to-distortion ratio of the waveform before Mimi, by torchmetrics."""

    @dataclass
    class Options:
        max_db: float = 40.0  # clean audio that passes unchanged would have no finite value

    title = "SI-SDR of the waveform (dB)"
    decodes = False

    def __init__(self, name: str, options: Any, systems: Systems) -> None:
        require("torchmetrics", EXTRA, "SI-SDR")
        super().__init__(name, options, systems)

    def compare(self, speech: Audio, audio: Audio) -> float:
        from torchmetrics.functional.audio import scale_invariant_signal_distortion_ratio

        ratio_db = scale_invariant_signal_distortion_ratio(
            torch.tensor(audio).double(), torch.tensor(speech).double()
        )
        return min(ratio_db.item(), self.options.max_db)


@register_metric("speaker_similarity")
class SpeakerSimilarity(AgainstSpeech):
    """The cosine of the speaker embeddings of the decoded codes and of the clean speech."""

    @dataclass
    class Options:
        model: str = "microsoft/wavlm-base-plus-sv"  # any x-vector model of transformers

    title = "Speaker similarity of the decoded codes (%)"
    percent = True

    def __init__(self, name: str, options: Options, systems: Systems) -> None:
        import transformers  # slow to import

        super().__init__(name, options, systems)
        with hub.loading(options.model):
            self.extractor = transformers.AutoFeatureExtractor.from_pretrained(
                options.model, trust_remote_code=False
            )
        model = hub.load_model("AutoModelForAudioXVector", options.model)
        self.model = model.to(systems.mimi.device).eval()

    @torch.no_grad()
    def compare(self, speech: Audio, audio: Audio) -> float | None:
        if len(speech) < MIN_SPEAKER_SAMPLES:
            return None
        pair = self.extractor([speech, audio], sampling_rate=SAMPLE_RATE, return_tensors="pt")
        embeddings = self.model(pair.input_values.to(self.model.device)).embeddings
        return torch.cosine_similarity(embeddings[0], embeddings[1], dim=0).item()
