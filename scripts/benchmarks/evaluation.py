"""`avste eval tokens` from an empty cache, beside a loop over the clips through the public API."""

import os
import tempfile
from argparse import Namespace
from typing import Any

import avste
from avste.cli.settings import settings
from avste.data.mixing import Mixer
from avste.data.reader import Reader
from avste.dialogue.user_encoder import UserEncoder
from avste.evaluation.config import EvalConfig
from avste.evaluation.evaluate import evaluate
from avste.evaluation.results import MIMI, MODEL
from avste.rates import SAMPLE_RATE
from avste.runtime.hardware import tune_process
from benchmarks import measure

CLIPS = 10


def run(arguments: Namespace) -> dict[str, Any]:
    tune_process()
    with tempfile.TemporaryDirectory() as folder:
        os.environ["AVSTE_CACHE"] = folder
        options = ["data=grid", f"data.root='{arguments.data}'", f"clips={CLIPS}", "examples=0"]
        options += [f"checkpoint='{arguments.checkpoint}'", "device=cpu"]
        first, second = (
            settings(EvalConfig, "eval", [*options, f"output={folder}/{n}"]) for n in range(2)
        )
        avste.load(first.checkpoint)  # so that neither side pays for loading Mimi
        cold_s = measure.seconds(lambda: evaluate("tokens", first))
        warm_s = measure.seconds(lambda: evaluate("tokens", second))
        results, right = evaluate("tokens", first), {MIMI: 0, MODEL: 0}
        loop_s = measure.seconds(lambda: _loop(first, results.ids, right))
    counted = {system: sum(row[system]["accuracy"][0] for row in results.rows) for system in right}
    return {
        "mixtures": len(results.rows),
        "seconds": {"first_model": cold_s, "each_further_model": warm_s, "loop": loop_s},
        "tokens_right": {"evaluation": counted, "loop": right},
        "speedup_further_model": loop_s / warm_s,
        "speedup": loop_s / cold_s,
    }


def _loop(config: EvalConfig, ids: list[str], right: dict[str, int]) -> None:
    """Each mixture alone: Mimi on the clean clip, Mimi on the mixture, and the enhancer."""
    enhancer, reader = avste.load(config.checkpoint), Reader(config.data.memory_mb)
    mixer, user_encoder = Mixer(config.noise, config.split, reader), UserEncoder(enhancer.mimi)
    clips = [clip for clip in reader.manifest(config.data.manifest(config.split)) if clip.id in ids]
    for condition in mixer.open_grid(config.conditions):
        for clip in clips:
            audio, target, *_ = mixer.mix(clip, condition=condition)
            restored = enhancer.enhance(audio, SAMPLE_RATE, *reader.mouths(clip, len(audio)))
            clean = user_encoder.live_codes(target)[0]
            right[MIMI] += int((user_encoder.live_codes(audio)[0] == clean).sum())
            right[MODEL] += int((restored[0] == clean).sum())
