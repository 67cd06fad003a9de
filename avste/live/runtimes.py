"""What runs a fixed step: ONNX Runtime on a CPU, a CUDA graph on a GPU, and otherwise torch."""

import functools
import hashlib
import logging
import os
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from importlib.metadata import version
from typing import Any

import torch
from torch import Tensor

from avste.errors import InputError
from avste.io.entries import cache_folder, read_entry, write_entry
from avste.io.provenance import describe_code
from avste.live import export
from avste.live.engine import Engine
from avste.live.step import INPUTS, OUTPUTS, Step
from avste.model.network import model_parts
from avste.runtime.extras import require

log = logging.getLogger(__name__)

CACHED_GRAPHS = 4  # the newest are kept; each holds its weights, and Mimi's
MIN_ROWS_PER_THREAD = 3  # with fewer, it costs too much that each thread reads all weights

Run = Callable[[], Sequence[Tensor]]  # returns `OUTPUTS`, which its next call may overwrite


class Runtime:
    """Plain torch."""

    any_rows = True  # whether it is cheap to bind another range of a batch's rows

    def __init__(self, step: Step) -> None:
        self.step = step

    def bind(self, inputs: Sequence[Tensor], state: Sequence[Tensor]) -> Run:
        """A function that steps on what these tensors then hold, and changes `state` in place.

        No row of `inputs` may be active yet, since binding can take trial steps.
        """

        @torch.inference_mode()
        def run() -> Sequence[Tensor]:
            results = self.step(*inputs, *state)
            for held, new in zip(state, results[len(OUTPUTS) :], strict=True):
                if new is not held:
                    held.copy_(new)
            return results[: len(OUTPUTS)]

        return run


class CudaGraph(Runtime):
    """Records torch's kernels once, and replays them with one launch."""

    any_rows = False

    def bind(self, inputs: Sequence[Tensor], state: Sequence[Tensor]) -> Run:
        run = super().bind(inputs, state)
        try:
            with torch.cuda.device(inputs[0].device):
                side, graph = torch.cuda.Stream(), torch.cuda.CUDAGraph()
                side.wait_stream(torch.cuda.current_stream())
                with torch.cuda.stream(side):
                    run()  # libraries choose kernels and allocate at their first call
                torch.cuda.current_stream().wait_stream(side)
                with torch.cuda.graph(graph, stream=side, capture_error_mode="thread_local"):
                    results = run()
        except RuntimeError as error:
            log.warning("Stepping without a CUDA graph: %s", str(error).splitlines()[0])
            return run

        def replay() -> Sequence[Tensor]:
            graph.replay()
            return results

        return replay


class OnnxRuntime(Runtime):
    """Few streams share each operation among the threads. Many are divided among them."""

    def __init__(self, step: Step) -> None:
        super().__init__(step)
        self.graph, self.threads = _cached_graph(step), torch.get_num_threads()
        self.session = self._open(self.threads)
        self.pool = ThreadPoolExecutor(self.threads)
        with torch.inference_mode():
            self.results = step(*step.silence, *(x.clone() for x in step.start))[: len(OUTPUTS)]

    def bind(self, inputs: Sequence[Tensor], state: Sequence[Tensor]) -> Run:
        rows = len(inputs[0])
        results = [torch.empty(rows, *x.shape[1:], dtype=x.dtype) for x in self.results]
        parts = self.threads if rows >= self.threads * MIN_ROWS_PER_THREAD else 1
        session = self.session if parts == 1 else self.single_threaded
        divided = (
            zip(*(x.tensor_split(parts) for x in xs), strict=True)
            for xs in (inputs, results, state)
        )
        first, *others = (self._binding(session, *part) for part in zip(*divided, strict=True))

        def run() -> Sequence[Tensor]:
            running = [self.pool.submit(session.run_with_iobinding, other) for other in others]
            try:
                session.run_with_iobinding(first)
            finally:
                for future in running:
                    future.result()
            return results

        return run

    @functools.cached_property
    def single_threaded(self) -> Any:
        return self._open(threads=1)

    def _open(self, threads: int) -> Any:
        import onnxruntime

        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads, options.log_severity_level = threads, 3
        options.add_session_config_entry("session.force_spinning_stop", "1")  # between steps
        return onnxruntime.InferenceSession(self.graph, options, ["CPUExecutionProvider"])

    def _binding(
        self,
        session: Any,
        inputs: Sequence[Tensor],
        results: Sequence[Tensor],
        state: Sequence[Tensor],
    ) -> Any:
        """Each state's output has its input's memory, so the runtime copies no ring buffer."""
        binding, names = session.io_binding(), self.step.state_names
        next_names = [export.NEXT + name for name in names]
        for bind, named, tensors in (
            (binding.bind_input, [*INPUTS, *names], [*inputs, *state]),
            (binding.bind_output, [*OUTPUTS, *next_names], [*results, *state]),
        ):
            for name, tensor in zip(named, tensors, strict=True):
                array = tensor.numpy()
                bind(name, "cpu", 0, array.dtype, array.shape, array.ctypes.data)
        return binding


def fastest_runtime(engine: Engine) -> Runtime | None:
    """None, with a warning, for a model that only the engine itself can run."""
    on_cpu = engine.mimi.device.type == "cpu"
    if on_cpu:
        for module in ("onnxruntime", "onnxscript"):
            require(module, "onnx", "a compiled step")
    try:
        return (OnnxRuntime if on_cpu else CudaGraph)(Step(engine))
    except InputError as error:
        log.warning("Streams will run in plain torch: %s", error)
        return None


def _cached_graph(step: Step) -> bytes:
    path = cache_folder() / "steps" / _digest(step.engine)
    if (graph := read_entry(path)) is None:
        log.info("Compiling the live step, once for this model. It takes a minute or two.")
        graph = export.to_onnx(step)
        write_entry(path, graph, limited=False)  # even where training has filled the cache
    with suppress(OSError):  # a cache that is read-only, or that another process is tidying
        os.utime(path)
        entries = sorted(path.parent.glob("[!.]*"), key=lambda entry: entry.stat().st_mtime)
        for old in entries[:-CACHED_GRAPHS]:
            old.unlink()
    return graph


def _digest(engine: Engine) -> str:
    """Of all that the graph depends on."""
    network = engine.network
    code = describe_code(export.__name__, model_parts(network.config))
    if None in code["files"].values():
        raise InputError(
            "one of the model's parts has no source file, so its step cannot be cached"
        )
    settings = network.config, network.lookahead_frames, network.precision, engine.restore_acoustic
    described = code, version("onnxscript"), settings, engine.mimi.fingerprint
    digest = hashlib.sha1(repr(described).encode(), usedforsecurity=False)
    for tensor in network.state_dict().values():
        digest.update(tensor.numpy().ravel("K").data)
    return digest.hexdigest()
