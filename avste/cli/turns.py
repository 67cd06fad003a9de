"""`avste eval turns`."""

import json
from argparse import Namespace

from avste.evaluation.dialogue.turns import samples, score_folder


def run(arguments: Namespace) -> None:
    if arguments.transcribe:
        from avste.evaluation.dialogue.parakeet import DEFAULT, transcribe_samples
        from avste.runtime.hardware import pick_device

        transcribe_samples(samples(arguments.folder), DEFAULT, pick_device("auto"))
    scores = score_folder(arguments.folder, arguments.rules)
    if arguments.json:
        print(json.dumps(scores))
        return
    latency = "none" if scores["latency"] is None else f"{scores['latency']:.3f} s"
    taken = f"{scores['take_overs']} of {scores['samples']}"
    print(f"Take-over rate {scores['tor']:.3f} ({taken}); latency {latency}")
