"""Word error rate of the audio that Mimi decodes from a system's codes."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import jiwer

from avste.evaluation.metrics import Metric, register_metric
from avste.evaluation.normalisers import WITHOUT_SPACES
from avste.evaluation.results import MIMI, MODEL
from avste.evaluation.systems import Outcome, Systems
from avste.options.registry import Count

DEFAULT_WHISPER = {"ours": "openai/whisper-large-v3", "authors": "openai/whisper-base.en"}


@register_metric("wer")
class WordErrorRate(Metric):
    """Whisper's errors on the decoded codes.

    Our protocol scores against the true text, and the authors' against Whisper on the clean audio.
    """

    @dataclass
    class Options:
        # Twice the pace of fast speech. On noise Whisper can repeat itself without end.
        max_text_tokens_per_s: Count = 10

    title = "Word error rate after decoding (%)"
    percent = True
    lower_is_better = True

    def __init__(self, name: str, options: Options, systems: Systems) -> None:
        from avste.evaluation.whisper import WINDOW_S, Whisper  # transformers is slow to import

        super().__init__(name, options, systems)
        config = systems.config
        self.authors = config.protocol == "authors"
        for clip in systems.clips:
            if clip.seconds > WINDOW_S:
                systems.skip(clip, f"is longer than Whisper's window of {WINDOW_S} s; cut it")
            elif not (self.authors or (clip.text or "").strip()):
                systems.skip(clip, "has no text; add it, or use protocol=authors")
        recogniser = config.whisper or DEFAULT_WHISPER[config.protocol]
        self.whisper = Whisper(
            recogniser, systems.mimi, options.max_text_tokens_per_s, config.language
        )
        self.normalise = str.lower if self.authors else self.whisper.normaliser()
        self.about = {
            "whisper": self.whisper.name,
            "whisper_precision": self.whisper.precision,
            "normaliser": "lower case" if self.authors else self._describe_normaliser(),
        }

    def score_batch(self, outcomes: Sequence[Outcome]) -> list[dict[str, Any]]:
        references = [outcome.clip.text or "" for outcome in outcomes]
        if self.authors:
            reader = self.systems.mixer.reader
            references = self.whisper.transcribe([reader.clean_audio(o.clip) for o in outcomes])
        texts = self.whisper.transcribe_codes([c for o in outcomes for c in (o.mimi, o.model)])
        return [
            {
                "reference": reference,
                MIMI: self._count(reference, mimi),
                MODEL: self._count(reference, model),
            }
            for reference, mimi, model in zip(references, texts[::2], texts[1::2], strict=True)
        ]

    def _describe_normaliser(self) -> str:
        if (language := self.whisper.language) == "en":
            return "Whisper's English, without {tags}"
        unit = "characters" if language in WITHOUT_SPACES else "words"
        return f"{unit} of language {language}, without case, punctuation and tags"

    def _count(self, reference: str, text: str) -> dict[str, Any]:
        return {
            "text": text,
            self.name: word_errors(self.normalise(reference), self.normalise(text)),
        }


def word_errors(reference: str, hypothesis: str) -> list[int]:
    """Errors, and words in the reference. Against an empty one every word is an insertion."""
    aligned = jiwer.process_words(reference, hypothesis)
    return [aligned.substitutions + aligned.deletions + aligned.insertions, len(reference.split())]
