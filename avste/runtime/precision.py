"""Computing in true fp32, whatever the calling program has chosen for its own models."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch

BACKENDS: Any = torch.backends
# Each inherits from an earlier one unless it was set. So only the first needs changing as a rule,
# and what is put back is what the caller had set.
SWITCHES = (
    BACKENDS,
    BACKENDS.cudnn,
    BACKENDS.cuda.matmul,
    BACKENDS.cudnn.conv,
    BACKENDS.cudnn.rnn,
    BACKENDS.mkldnn.matmul,
    BACKENDS.mkldnn.conv,
    BACKENDS.mkldnn.rnn,
)


class _WithoutTf32:
    """The switches belong to the process, so the last thread to leave puts them back."""

    def __init__(self) -> None:
        self.lock, self.users = threading.Lock(), 0
        self.changed: list[tuple[Any, str]] = []

    def __enter__(self) -> None:
        with self.lock:
            for switch in () if self.users else SWITCHES:
                if switch.fp32_precision != "ieee":
                    self.changed.append((switch, switch.fp32_precision))
                    switch.fp32_precision = "ieee"
            self.users += 1

    def __exit__(self, *_: object) -> None:
        with self.lock:
            self.users -= 1
            while self.changed and not self.users:
                switch, value = self.changed.pop()
                switch.fp32_precision = value


_WITHOUT_TF32 = _WithoutTf32()


@contextmanager
def exact_fp32(device: torch.device) -> Iterator[None]:
    """Without autocast, and without the TF32 to which cuDNN rounds fp32 by default."""
    with _WITHOUT_TF32, torch.autocast(device.type, enabled=False):
        yield
