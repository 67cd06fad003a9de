"""`avste enhance`."""

from argparse import Namespace

import avste
from avste.hardware import tune_process
from avste.recordings import Recording, enhance_file


def run(arguments: Namespace) -> None:
    tune_process()
    recording = Recording(
        arguments.input, arguments.audio, arguments.smoothing, arguments.landmark_model
    )
    recording.check(arguments.output, arguments.overwrite)
    enhancer = avste.load(
        arguments.checkpoint,
        arguments.device,
        lookahead_ms=arguments.lookahead_ms,
        restore_acoustic=not arguments.semantic_only,
        precision=arguments.precision,
    )
    enhance_file(enhancer, recording, arguments.output)
    print(f"Wrote {arguments.output}")
