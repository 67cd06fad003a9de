"""`avste enhance`."""

from argparse import Namespace

from avste.hardware import tune_process
from avste.recordings import enhance_file


def run(arguments: Namespace) -> None:
    tune_process()
    print(
        enhance_file(
            arguments.checkpoint,
            arguments.input,
            arguments.output,
            audio_path=arguments.audio,
            overwrite=arguments.overwrite,
            device=arguments.device,
            smoothing=arguments.smoothing,
            landmark_model=arguments.landmark_model,
        )
    )
