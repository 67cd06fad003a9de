"""A personalised decoder beside the stock one, on speech that it did not train on."""

from pathlib import Path
from typing import Any

import torch
from tqdm import tqdm

from avste.codec.voice import load_voice
from avste.data.manifest import read_manifest
from avste.data.mixing import Condition
from avste.dialogue.user_encoder import UserEncoder
from avste.duplex.config import VoiceConfig
from avste.duplex.voice import mel_distance, read_speech
from avste.evaluation.results import Results, finished
from avste.evaluation.wer import word_errors
from avste.evaluation.whisper import Whisper
from avste.io.jobs import digest
from avste.io.provenance import describe_code
from avste.media.resample import resample
from avste.options.compare import as_json
from avste.rates import MIMI_SAMPLE_RATE, SAMPLE_RATE
from avste.runtime.hardware import pick_device
from avste.training.config import OPERATIONAL

STOCK, PERSONALISED = "stock", "personalised"


def compare_voices(config: VoiceConfig, checkpoint: Path) -> Results:
    """The training loss, and two measures that training never saw: STOI and word errors."""
    from pystoi import stoi

    folder, manifest = Path(config.output, "test"), config.data.manifest("test")
    inputs = {
        "kind": "voice",
        "config": config,
        "digests": {"clips": digest(manifest), "checkpoint": digest(checkpoint)},
    }
    code = describe_code(__name__)
    if results := finished(folder, inputs, [*OPERATIONAL, "split"], code, config.accept_other_code):
        return results
    device = pick_device(config.device)
    decoders = {STOCK: load_voice(None, device), PERSONALISED: load_voice(checkpoint, device)}
    whisper = Whisper(config.whisper, decoders[STOCK]) if config.whisper else None
    normalise, user_encoder, rows = (
        whisper and whisper.normaliser(),
        UserEncoder(decoders[STOCK]),
        [],
    )
    for clip in tqdm(read_manifest(manifest), unit="clip", disable=None):
        target, row = read_speech(clip), dict[str, Any](id=clip.id, **Condition()._asdict())
        codes = user_encoder.encode(target, True, MIMI_SAMPLE_RATE)[None, : config.codebooks]
        for name, decoder in decoders.items():
            audio = decoder.decode(codes)[0, : len(target)].cpu()
            row[name] = {
                "mel_distance": [float(mel_distance(audio, torch.from_numpy(target))), 1],
                "stoi": [float(stoi(target, audio.numpy(), MIMI_SAMPLE_RATE)), 1],
            }
            if whisper and normalise and clip.text:
                (text,) = whisper.transcribe(
                    [resample(audio.numpy(), MIMI_SAMPLE_RATE, SAMPLE_RATE)]
                )
                row[name]["wer"] = word_errors(normalise(clip.text), normalise(text))
        rows.append(row)
    about = {"name": Path(config.output).resolve().name, **inputs, "systems": list(decoders)}
    results = Results(folder, as_json(about | {"skipped": {}, "code": code}), rows)
    results.about["config"]["split"] = "test"
    results.write()
    return results
