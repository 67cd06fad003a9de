"""A personalised decoder beside the stock one, on speech that it did not train on."""

from pathlib import Path
from typing import Any

import torch
from tqdm import tqdm

from avste.codec.voice import load_voice
from avste.data.fingerprints import manifest_digests, model_digests
from avste.data.manifest import read_manifest
from avste.data.mixing import Condition
from avste.dialogue.user_encoder import UserEncoder
from avste.duplex.config import VoiceConfig
from avste.duplex.voice import mel_distance, read_speech
from avste.errors import UnusableClip
from avste.evaluation.results import Results, claim_results, report_skipped
from avste.evaluation.wer import word_errors
from avste.evaluation.whisper import Whisper
from avste.io.jobs import digest
from avste.io.provenance import Code, describe_code
from avste.media.resample import resample
from avste.options.compare import as_json
from avste.rates import MIMI_SAMPLE_RATE, SAMPLE_RATE
from avste.runtime.hardware import pick_device
from avste.training.config import OPERATIONAL

STOCK, PERSONALISED = "stock", "personalised"


def compare_voices(config: VoiceConfig, checkpoint: Path) -> Results:
    """The training loss, and two measures that training never saw: STOI and word errors."""
    digests = manifest_digests({"clips": config.data.manifest("test")})
    digests |= {"checkpoint": digest(checkpoint)} | model_digests(whisper=config.whisper)
    inputs = {"kind": "voice", "config": config, "digests": digests}
    folder, code = Path(config.output, "test"), describe_code(__name__)
    with claim_results(folder, inputs, [*OPERATIONAL, "split"], code) as done:
        return done or _run(config, checkpoint, folder, inputs, code)


def _run(
    config: VoiceConfig, checkpoint: Path, folder: Path, inputs: dict[str, Any], code: Code
) -> Results:
    from pystoi import stoi

    device = pick_device(config.device)
    decoders = {STOCK: load_voice(None, device), PERSONALISED: load_voice(checkpoint, device)}
    whisper = Whisper(config.whisper, decoders[STOCK]) if config.whisper else None
    normalise, user_encoder = whisper and whisper.normaliser(), UserEncoder(decoders[STOCK])
    rows, skipped = [], {}
    for clip in tqdm(read_manifest(config.data.manifest("test")), unit="clip", disable=None):
        try:
            target = read_speech(clip)
        except UnusableClip as error:
            skipped[clip.id] = str(error)
            continue
        row = dict[str, Any](id=clip.id, **Condition()._asdict())
        codes = user_encoder.encode(target, True, MIMI_SAMPLE_RATE)[None, : config.codebooks]
        for name, decoder in decoders.items():
            audio = decoder.decode(codes)[0, : len(target)].cpu()
            row[name] = {
                "mel_distance": [float(mel_distance(audio, torch.from_numpy(target), config)), 1],
                "stoi": [float(stoi(target, audio.numpy(), MIMI_SAMPLE_RATE)), 1],
            }
            if whisper and normalise and clip.text:
                (text,) = whisper.transcribe(
                    [resample(audio.numpy(), MIMI_SAMPLE_RATE, SAMPLE_RATE)]
                )
                row[name]["wer"] = word_errors(normalise(clip.text), normalise(text))
        rows.append(row)
    report_skipped(skipped, any_left=bool(rows))
    about = {"name": Path(config.output).resolve().name, **inputs, "systems": list(decoders)}
    results = Results(folder, as_json(about | {"skipped": skipped, "code": code}), rows)
    results.about["config"]["split"] = "test"
    results.write()
    return results
