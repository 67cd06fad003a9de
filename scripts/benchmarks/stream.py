"""Live steps, tuned and plain. Without a checkpoint the weights are random, of real shapes."""

import time
from argparse import Namespace
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor

from avste.cli.settings import settings
from avste.live.enhancer import Enhancer
from avste.media.resample import resample
from avste.model import checkpoint
from avste.model.inputs import Inputs, MimiInput, MimiOutput
from avste.model.network import Network
from avste.rates import (
    CODEBOOKS,
    FRAMES_PER_TOKEN,
    LATENT_WIDTH,
    MIMI_SAMPLE_RATE,
    MIMI_SAMPLES_PER_TOKEN,
    MOUTH_PIXELS,
    SAMPLE_RATE,
    SAMPLES_PER_TOKEN,
    TOKEN_MS,
)
from avste.runtime.hardware import has_int8, pick_device
from avste.streaming import State
from avste.training.config import TrainConfig
from benchmarks import measure

FULL_PAST_STEPS = 130  # past Mimi's window of 10 s
WARMUP_STEPS = 5
WEIGHT_BYTES = {"fp32": 4, "bf16": 2, "int8": 1}
BATCH_SIZES = (2, 4, 8, 10, 12, 16, 24, 32, 64, 128, 256, 512, 1024)

Model = str | list[str]  # a checkpoint, or the overrides of `train`


def run(arguments: Namespace) -> dict[str, Any]:
    device, model = pick_device(arguments.device), arguments.checkpoint or arguments.overrides
    tuned = measure.alone(_tuned, model, device, arguments.steps or 300)
    baseline = measure.alone(_baseline, model, device, arguments.steps or 30)
    speedup = baseline["median_ms"] / tuned["compiled"]["median_ms"]
    return {"machine": measure.machine(device), **tuned, "baseline": baseline, "speedup": speedup}


def _network(model: Model, device: torch.device) -> Network:
    if isinstance(model, str):
        return checkpoint.load(model).to(device).eval()
    torch.manual_seed(0)  # so that its compiled step is found in the cache
    config = settings(TrainConfig, "train", ["output=none", *model])
    return Network(config.model).to(device).eval()


def _piece(tokens: int) -> tuple[Any, Any]:
    random = np.random.default_rng(tokens)
    shape = (tokens * FRAMES_PER_TOKEN, MOUTH_PIXELS, MOUTH_PIXELS)
    audio = random.normal(0, 0.1, tokens * SAMPLES_PER_TOKEN).astype(np.float32)
    return audio, random.integers(256, size=shape, dtype=np.uint8)


def _step_times(step: Callable[[], object], steps: int, device: torch.device) -> dict[str, float]:
    times = [measure.seconds(step, device) for _ in range(WARMUP_STEPS + steps)][WARMUP_STEPS:]
    median, worst = 1000 * np.percentile(times, [50, 99])
    return {"median_ms": median, "p99_ms": worst}


def _tuned(model: Model, device: torch.device, steps: int) -> dict[str, Any]:
    """In plain torch at each precision, and compiled at the fastest. A checkpoint stays in fp32."""
    network, bandwidth = _network(model, device), measure.read_gb_per_s(device)
    parameters, figures = sum(p.numel() for p in network.parameters()), {}
    reduced = ["bf16", "int8"] if has_int8(device) else ["bf16"]
    precisions = ["fp32"] if isinstance(model, str) else ["fp32", *reduced]
    # As a user's program finds it, without `tune_process`.
    for name, precision in {**{p: p for p in precisions}, "compiled": precisions[-1]}.items():
        start_s = time.perf_counter()
        enhancer = Enhancer(network.for_inference(precision), compiled=name == "compiled")
        stream, start_s = enhancer.stream(SAMPLE_RATE), time.perf_counter() - start_s
        stream.push(*_piece(FULL_PAST_STEPS))
        timed = _step_times(partial(stream.push, *_piece(1)), steps, device)
        mimi = [p for key, p in enhancer.mimi.state_dict().items() if "decoder" not in key]
        weight_bytes = parameters * WEIGHT_BYTES[precision] + sum(p.nbytes for p in mimi)
        timed["bandwidth_floor_ms"] = weight_bytes / bandwidth / 1e6
        timed["token_end_to_output_ms"] = enhancer.lookahead_ms + timed["median_ms"]
        figures[name] = timed | {"start_s": start_s}
    return figures | {"read_gb_per_s": bandwidth, **_capacity(enhancer, device)}


def _capacity(enhancer: Enhancer, device: torch.device) -> dict[str, Any]:
    """Larger batches until their steps take longer than the audio that they cover."""
    step_ms = {}
    for count in BATCH_SIZES:
        batch = enhancer.batch(count)
        for name in range(count):
            batch.join(name, SAMPLE_RATE)
        step = partial(batch.push, dict.fromkeys(range(count), _piece(1)))
        step_ms[count] = _step_times(step, 20, device)["median_ms"]
        if step_ms[count] >= TOKEN_MS:
            break
    held = max((count for count, ms in step_ms.items() if ms < TOKEN_MS), default=0)
    return {"batch_step_ms": step_ms, "streams_in_real_time": held}


@torch.no_grad()
def _baseline(model: Model, device: torch.device, steps: int) -> dict[str, Any]:
    """The model as trained, stepped eagerly in fp32, after transformers' streaming Mimi."""
    from benchmarks.mimi import reference

    network, mimi = _network(model, device), reference(device)
    codebooks = torch.randn(CODEBOOKS, 2048, LATENT_WIDTH, device=device)

    def encode(caches: dict[str, Any], audio: Tensor, state: State) -> MimiOutput:
        codes = torch.zeros(1, CODEBOOKS, 0, dtype=torch.int64, device=device)
        size = MIMI_SAMPLES_PER_TOKEN
        if (audio := state.windows(mimi, audio, size, size)).shape[1]:
            encoded = mimi.encode(
                audio[:, None], num_quantizers=CODEBOOKS, use_streaming=True, **caches
            )
            caches.update(encoder_cache=encoded.encoder_cache, padding_cache=encoded.padding_cache)
            codes = encoded.audio_codes
        # transformers returns no latent.
        latent = torch.randn(1, codes.shape[-1], LATENT_WIDTH, device=device)
        return MimiOutput.of(codes.mT, latent, codebooks, network.config.logits, state)

    def push(tokens: int, state: State, caches: dict[str, Any]) -> None:
        audio, mouth = _piece(tokens)
        sound, for_mimi, picture = (
            torch.from_numpy(x)[None].to(device)
            for x in (audio, resample(audio, SAMPLE_RATE, MIMI_SAMPLE_RATE), mouth)
        )
        source = MimiInput(for_mimi, partial(encode, caches))
        present = torch.ones(1, len(mouth), dtype=torch.bool)
        network.codes(network(Inputs(sound, picture, present, source), state), codebooks)

    state, caches = State(), dict[str, Any]()
    push(FULL_PAST_STEPS, state, caches)
    figures = _step_times(lambda: push(1, state, caches), steps, device)
    for seconds in (2, 10):  # all that code without a streaming path can do for each new token
        rerun = partial(push, seconds * 1000 // TOKEN_MS, State(final=True), {})
        figures[f"rerun_{seconds}s_prefix_ms"] = 1000 * measure.seconds(rerun, device)
    return figures
