"""A live step as an ONNX graph."""

import logging
import warnings
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from avste.errors import InputError
from avste.io.atomic import replacing
from avste.live.step import INPUTS, OUTPUTS, Step
from avste.nn import portable

FORMAT_VERSION = 1
NEXT = "next_"  # before the name of a state's input, that of its output


class _Portable(nn.Module):
    def __init__(self, step: Step) -> None:
        super().__init__()
        self.step = step

    def forward(self, *tensors: Tensor) -> tuple[Tensor, ...]:
        with portable.forms(self.step.engine.network.precision):
            return self.step(*tensors)


def to_onnx(step: Step) -> bytes:
    """The graph with its weights, for any number of streams. `step` must be on a CPU."""
    import onnx_ir

    model = _simplify(_trace(step))
    model.metadata_props.update(
        version=str(FORMAT_VERSION),
        lookahead_ms=str(step.engine.network.lookahead_ms),
        lead_in_samples=str(step.lead_in_samples),
    )
    return onnx_ir.to_proto(model).SerializeToString()


def start_file(graph_file: Path) -> Path:
    return graph_file.with_suffix(".start.npz")


def export(step: Step, output: Path) -> None:
    """Write the graph, and beside it the state that a stream starts with."""
    graph = to_onnx(step)
    arrays: Any = {name: x.numpy() for name, x in zip(step.state_names, step.start, strict=True)}
    with replacing(output) as graph_file, replacing(start_file(output)) as state_file:
        graph_file.write_bytes(graph)
        np.savez_compressed(state_file, **arrays)


@torch.no_grad()
def _trace(step: Step) -> Any:
    module, streams = _Portable(step).eval(), torch.export.Dim("streams")
    # Two rows, since torch would take a size of one for a constant.
    example = tuple(torch.cat([x, x]) for x in (*step.silence, *step.start))
    for library in ("torch.onnx", "onnx_ir"):  # they warn of what does not concern this graph
        logging.getLogger(library).setLevel(logging.ERROR)
    try:
        module(*example)  # packs the weights in their portable forms
        with warnings.catch_warnings(action="ignore"):  # torch's, about its own code
            shapes = (tuple({0: streams} for _ in example),)
            program = torch.onnx.export(
                torch.export.export(module, example, dynamic_shapes=shapes),
                input_names=[*INPUTS, *step.state_names],
                output_names=[*OUTPUTS, *(NEXT + name for name in step.state_names)],
                optimize=False,
                verbose=False,
            )
    except (RuntimeError, ValueError) as error:
        cause = str(error.__cause__ or error).strip().splitlines()[0]
        raise InputError(f"this model's step cannot be traced: {cause}") from error
    finally:
        step(*example)  # and for torch again, so that no stream waits for that
    assert program is not None
    return program.model


def _simplify(model: Any) -> Any:
    """The part of onnxscript's optimiser that pays. All of it takes longer than tracing."""
    from onnx_ir.passes import common
    from onnxscript import optimizer

    optimizer.inline(model)
    optimizer.fold_constants(model)
    for node in model.graph:
        order = node.attributes.get_ints("perm") if node.op_type == "Transpose" else None
        # torch puts these around each write to a ring buffer, which they would copy.
        if order and list(order) == sorted(order):
            node.op_type = "Identity"
            node.attributes.clear()
    for tidy in (
        common.RemoveUnusedNodesPass(),
        common.IdentityEliminationPass(),
        common.LiftConstantsToInitializersPass(lift_all_constants=True, size_limit=0),
        common.DeduplicateInitializersPass(),
        common.CommonSubexpressionEliminationPass(),
        common.ClearMetadataAndDocStringPass(),  # stack traces, with this machine's paths
        common.NameFixPass(),
    ):
        tidy(model)
    return model
