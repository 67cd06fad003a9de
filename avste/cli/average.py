"""`avste average`."""

from argparse import Namespace

from avste.errors import InputError
from avste.io.jobs import check_output
from avste.model.checkpoint import locate
from avste.training.average import average, kept_by


def run(arguments: Namespace) -> None:
    sources, output = arguments.sources, arguments.output
    if len(sources) == 1:
        paths = kept_by(sources[0], arguments.last, arguments.best)
    elif arguments.last is None and arguments.best is None:
        paths = [locate(source) for source in sources]
    else:
        raise InputError("--last and --best choose among the checkpoints of one run")
    check_output(output, (".safetensors",), paths, arguments.overwrite)
    average(paths, output)
    print("\n".join([f"Wrote {output}, the mean of:", *(f"  {path}" for path in paths)]))
