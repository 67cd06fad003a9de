"""A caller's autocast and TF32 settings neither break us nor change our codes."""

import pytest
import torch
from benchmarks.measure import alone
from helpers import MASKED, RESTORING, network

from avste.live.enhancer import Enhancer
from avste.runtime.precision import SWITCHES, exact_fp32

CPU = torch.device("cpu")


def switches():
    return [switch.fp32_precision for switch in SWITCHES]


@pytest.fixture(params=["all", "matmul"])
def reduced(request):
    """The caller has asked for bf16 in place of fp32, in torch's newer way or in its older."""
    matmul = torch.backends.mkldnn.matmul, torch.backends.cuda.matmul
    if request.param == "all":
        yield lambda: setattr(torch.backends, "fp32_precision", "tf32")
    else:
        yield lambda: torch.set_float32_matmul_precision("medium")
    torch.set_float32_matmul_precision("highest")
    for switch in (torch.backends, *matmul):
        switch.fp32_precision = "none"


@pytest.mark.parametrize("config", [MASKED, RESTORING], ids=["avste", "restoring"])
def test_codes_and_sound_stay_the_same(config, reduced, clip):
    enhancer = Enhancer(network(config).for_inference())

    def results():
        enhanced = enhancer.enhance_with_confidence(
            clip["audio"][6400:12800], 16000, clip["mouth"][10:20]
        )
        return enhanced.codes, enhanced.confidence, enhancer.decode(enhanced.codes)

    expected = results()
    reduced()
    chosen = switches()
    with torch.autocast("cpu", torch.bfloat16):
        torch.testing.assert_close(results(), expected, atol=0, rtol=0)
    assert switches() == chosen


def later_choice():
    with exact_fp32(CPU):
        with exact_fp32(CPU):
            pass
        inside = set(switches())
    after = torch.backends.cudnn.conv.fp32_precision
    torch.backends.fp32_precision = "ieee"
    return inside, after, set(switches())


def test_the_callers_later_choice_still_reaches_every_backend():
    """In a new process, since torch.export leaves cuDNN's switches set, and so not inheriting."""
    assert alone(later_choice) == ({"ieee"}, "tf32", {"ieee"})
