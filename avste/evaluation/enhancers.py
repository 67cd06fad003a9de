"""What an evaluation puts in front of Mimi: a checkpoint, or the output of any other enhancer."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from torch import Tensor

from avste.codec.cache import Cache, fill
from avste.codec.mimi import Mimi
from avste.data.layouts.common import media_path
from avste.data.manifest import Clip
from avste.data.mixing import Condition
from avste.errors import InputError
from avste.live.enhancer import Enhancer
from avste.media.audio import AUDIO_SUFFIXES, Audio, decode_audio
from avste.media.resample import resample
from avste.model.inputs import Inputs
from avste.rates import MIMI_SAMPLE_RATE, SAMPLE_RATE, TOKEN_S


class Result(NamedTuple):
    codes: Tensor  # [8, tokens], on the CPU; it may be padded
    audio: Audio | None  # at 16 kHz, before Mimi; None if the enhancer works on tokens alone


def run_model(enhancer: Enhancer, inputs: Inputs, noisy_codes: Tensor) -> list[Result]:
    """`noisy_codes` `[batch, tokens, 8]` are plain Mimi's."""
    outputs, kept = enhancer.network(inputs), not enhancer.engine.restore_acoustic
    codes = enhancer.network.codes(outputs, enhancer.mimi.codebooks, noisy_codes if kept else None)
    if outputs.audio is None or kept:
        return [Result(row, None) for row in codes.mT.cpu()]
    return [
        Result(row, resample(audio, MIMI_SAMPLE_RATE, SAMPLE_RATE))
        for row, audio in zip(codes.mT.cpu(), outputs.audio.cpu().numpy(), strict=True)
    ]


class EnhancedFolder:
    """A waveform enhancer's output: a file `<condition>/<id>` for each mixture, in any format."""

    def __init__(self, folder: str, mimi: Mimi) -> None:
        self.folder, self.mimi, self.cache = Path(folder), mimi, Cache.of(mimi)
        self.files = {path.with_suffix(""): path for path in audio_files(folder)}

    def path(self, clip: Clip, condition: Condition) -> Path:
        """Named as `avste mix` names the mixture."""
        stem = media_path(self.folder, clip.id if clip.condition else f"{condition}/{clip.id}", "")
        if stem not in self.files:
            raise InputError(f"{stem}.wav is missing; `enhanced` needs a file for each mixture")
        return self.files[stem]

    def read(
        self, clips: Sequence[Clip], samples: Sequence[int], condition: Condition
    ) -> list[Result]:
        """`samples` are the lengths of the mixtures, at 16 kHz."""
        results = []
        for clip, length in zip(clips, samples, strict=True):
            audio, rate = decode_audio(path := self.path(clip, condition))
            wanted = length * rate // SAMPLE_RATE
            if abs(len(audio) - wanted) > TOKEN_S * rate:
                seconds = f"{len(audio) / rate:.2f} s, and its mixture {length / SAMPLE_RATE:.2f} s"
                raise InputError(f"{path} lasts {seconds}")
            audio = np.pad(audio[:wanted], (0, max(0, wanted - len(audio))))
            (encoded,) = fill(self.mimi, [self.cache.request(audio, rate, ("codes",), True)])
            results.append(Result(encoded["codes"].cpu(), resample(audio, rate, SAMPLE_RATE)))
        return results


def audio_files(folder: str) -> list[Path]:
    found = sorted(p for p in Path(folder).rglob("*") if p.suffix.lower() in AUDIO_SUFFIXES)
    if not found:
        raise InputError(f"{folder} holds no audio files")
    return found
