"""`avste export`."""

from argparse import Namespace

import avste
from avste.io.jobs import check_output
from avste.runtime.extras import require


def run(arguments: Namespace) -> None:
    output = arguments.output
    check_output(output, (".onnx",), [], arguments.overwrite)
    require("onnxscript", "onnx", "exporting")
    from avste.live.export import export, start_file
    from avste.live.step import Step

    check_output(start_file(output), (".npz",), [], arguments.overwrite)
    enhancer = avste.load(
        arguments.checkpoint,
        lookahead_ms=arguments.lookahead_ms,
        restore_acoustic=not arguments.semantic_only,
        precision=arguments.precision,
    )
    step = Step(enhancer.engine)
    print("Tracing the step, which takes a minute or two.", flush=True)
    export(step, output)
    print(f"Wrote {output} and {start_file(output)}.")
