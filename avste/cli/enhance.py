"""`avste enhance`."""

from argparse import Namespace

import avste
from avste.io.jobs import check_output


def run(arguments: Namespace) -> None:
    inputs = [arguments.input, arguments.audio or arguments.input]
    check_output(arguments.output, (".json", ".npy", ".wav", ".mp4"), inputs, arguments.overwrite)
    from avste.live.recordings import Recording, enhance_file
    from avste.runtime.hardware import tune_process

    tune_process()
    recording = Recording(
        arguments.input, arguments.audio, arguments.smoothing, arguments.landmark_model
    )
    enhancer = avste.load(
        arguments.checkpoint,
        arguments.device,
        lookahead_ms=arguments.lookahead_ms,
        restore_acoustic=not arguments.semantic_only,
        precision=arguments.precision,
    )
    summary = enhance_file(enhancer, recording, arguments.output, arguments.decode)
    print(f"Wrote {arguments.output}: {summary}.")
