"""A compiled step, fed 80 ms at a time, beside whole clips in fp32: are the tokens the same?"""

from argparse import Namespace
from collections import Counter, defaultdict
from typing import Any

import torch

import avste
from avste.cli.settings import settings
from avste.data.mixing import Mixer
from avste.data.reader import Reader
from avste.dialogue.user_encoder import UserEncoder
from avste.evaluation.config import EvalConfig
from avste.rates import FRAMES_PER_TOKEN, SAMPLE_RATE, SAMPLES_PER_TOKEN, count_tokens


def run(arguments: Namespace) -> dict[str, Any]:
    """Each figure is a percentage of the semantic tokens."""
    config = settings(EvalConfig, "eval", ["output=none", *arguments.overrides])
    exact, reader = avste.load(config.checkpoint), Reader(config.data.memory_mb)
    fast = avste.load(config.checkpoint, precision=arguments.precision, compiled=True)
    mixer, user_encoder = Mixer(config.noise, config.split, reader), UserEncoder(exact.mimi)
    counts: dict[str, Counter[str]] = defaultdict(Counter)
    for condition in mixer.open_grid(config.conditions):
        for clip in reader.manifest(config.data.manifest(config.split))[: config.clips]:
            audio, target, *_ = mixer.mix(clip, condition=condition)
            mouths, stream, parts = reader.mouths(clip, len(audio)), fast.stream(SAMPLE_RATE), []
            for n in range(count_tokens(len(audio))):
                frames = mouths.take(slice(n * FRAMES_PER_TOKEN, (n + 1) * FRAMES_PER_TOKEN))
                parts.append(
                    stream.push(audio[n * SAMPLES_PER_TOKEN :][:SAMPLES_PER_TOKEN], *frames)
                )
            stepped = torch.cat([*parts, stream.flush()], dim=1)[0]
            whole = exact.enhance(audio, SAMPLE_RATE, *mouths)[0]
            clean = user_encoder.live_codes(target)[0]
            counts["clean" if condition.snr_db is None else "noisy"].update(
                tokens=len(clean),
                same=int((stepped == whole).sum()),
                compiled_accuracy=int((stepped == clean).sum()),
                fp32_accuracy=int((whole == clean).sum()),
            )
    return {
        kind: {name: n if name == "tokens" else 100 * n / of["tokens"] for name, n in of.items()}
        for kind, of in counts.items()
    }
