"""Enhancing a recording on disk."""

import json
import math
from pathlib import Path

import numpy as np

import avste
from avste.enhancer import Enhanced, Enhancer
from avste.errors import InputError
from avste.files import replacing, write_text
from avste.media.audio import AUDIO_SUFFIXES, decode_audio, write_audio
from avste.media.mouths import load_mouths
from avste.media.video import Mouths
from avste.rates import FPS, MIMI_SAMPLE_RATE, TOKEN_MS

VERSION = 1
OUTPUT_SUFFIXES = (".json", ".npy", ".wav")


def enhance_file(
    checkpoint: str | Path,
    source: Path,
    output: Path,
    *,
    audio_path: Path | None = None,
    overwrite: bool = False,
    device: str = "cpu",
    smoothing: str = "past",
    landmark_model: Path | None = None,
) -> str:
    """Write the codes, or their audio, to `output`, and say what was done."""
    if output.suffix.lower() not in OUTPUT_SUFFIXES:
        raise InputError(f"the output must end in {', '.join(OUTPUT_SUFFIXES)}, unlike {output}")
    if output.resolve() in (source.resolve(), (audio_path or source).resolve()):
        raise InputError(f"{output} is also the input; choose another output")
    if output.exists() and not overwrite:
        raise InputError(f"{output} exists; choose another output, or pass --overwrite")
    has_video = source.suffix.lower() not in AUDIO_SUFFIXES
    if audio_path and not has_video:
        raise InputError(f"{source} is audio too; with --audio, the input is the video")

    enhancer = avste.load(checkpoint, device)
    audio, rate = decode_audio(audio_path or source)
    frames, mouths = math.ceil(len(audio) * FPS / rate), Mouths.collect([])
    if has_video:
        mouths = load_mouths(source, smoothing, landmark_model, audio_path is None, frames=frames)
        if not mouths.present.any():
            raise InputError(f"no face was found in {source}; a ready mouth crop must be 96x96")
    enhanced = enhancer.enhance_with_confidence(audio, rate, *mouths)
    _write(output, enhanced, enhancer, samples=len(audio) * MIMI_SAMPLE_RATE // rate)
    tokens, seen = enhanced.codes.shape[1], mouths.present.sum()
    return f"Wrote {tokens} tokens to {output}; {seen} of {frames} frames showed a mouth."


def _write(output: Path, enhanced: Enhanced, enhancer: Enhancer, samples: int) -> None:
    if output.suffix.lower() == ".wav":
        audio = enhancer.decode(enhanced.codes)[:samples]
        write_audio(output, audio.cpu().numpy(), MIMI_SAMPLE_RATE)
    elif output.suffix.lower() == ".npy":
        with replacing(output) as partial, partial.open("wb") as file:
            np.save(file, enhanced.codes.cpu().numpy())
    else:
        about = {"version": VERSION, "token_ms": TOKEN_MS, "codes": enhanced.codes.tolist()}
        write_text(output, json.dumps(about | enhanced.traces()))
