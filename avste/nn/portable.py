"""What the layers compute with while they are traced: forms that ONNX Runtime is fast at."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from numpy.lib.stride_tricks import sliding_window_view
from torch import Tensor
from torch.overrides import TorchFunctionMode

MIDDLE = 128  # the byte that stands for zero
BLOCK = 128

Product = Callable[[Tensor], Tensor]

# The encoder's while it is traced: fp32 or int8, since the runtime has no bf16. Otherwise None.
precision = ContextVar[str | None]("portable precision", default=None)


@contextmanager
def forms(encoder_precision: str) -> Iterator[None]:
    """Layers pack their weights at their first call within this, which must not be traced."""
    token = precision.set("int8" if encoder_precision == "int8" else "fp32")
    try:
        with _OtherForms():
            yield
    finally:
        precision.reset(token)


def quantise(weight: Tensor) -> tuple[Tensor, Tensor]:
    """`[outputs, inputs]` as int8, and each output's scale."""
    peaks = weight.float().abs().amax(1).clamp(min=1e-12)
    return (weight * (127 / peaks[:, None])).round().to(torch.int8), peaks / 127


def int8_product(weight: Tensor, bias: Tensor | None) -> Product:
    """`x @ weight.T + bias` as one operator of ONNX Runtime. In torch itself it computes nothing.

    The weights and each frame have a scale for each block of inputs, so no frame affects another.
    """
    outputs, inputs = weight.shape
    blocks = F.pad(weight, (0, -inputs % BLOCK)).unflatten(1, (-1, BLOCK))
    quantised, scales = quantise(blocks.flatten(0, 1))
    matrix = (quantised.short() + MIDDLE).to(torch.uint8).view(blocks.shape)
    weights = matrix, scales.view(outputs, -1), *(() if bias is None else (None, None, bias))
    options: Any = {"K": inputs, "N": outputs, "bits": 8, "block_size": BLOCK, "accuracy_level": 4}
    return lambda x: torch.onnx.ops.symbolic(
        "com.microsoft::MatMulNBits",
        (x, *weights),
        options,
        dtype=torch.float32,
        shape=(*x.shape[:-1], outputs),
        version=1,
    )


def int8_convolution(weight: Tensor, bias: Tensor, stride: int) -> Product:
    """A square convolution with "same" padding, as an integer product over each image's windows.

    An image has one scale, so that its windows are copied as bytes.
    """
    quantised, scales = quantise(weight.permute(0, 2, 3, 1).flatten(1))
    matrix, scales, size = quantised.T.contiguous(), scales / 127, weight.shape[-1]
    step, middle = torch.tensor(1 / 127), torch.tensor(MIDDLE, dtype=torch.uint8)
    operator = torch.onnx.ops.symbolic

    def convolve(x: Tensor) -> Tensor:
        x = x.permute(0, 2, 3, 1)  # [images, height, width, channels]
        peaks = x.abs().amax((1, 2, 3), keepdim=True) + 1e-12
        x = operator("QuantizeLinear", (x / peaks, step, middle), dtype=torch.uint8, shape=x.shape)
        x = F.pad(x, (0, 0, *[size // 2] * 4), value=MIDDLE)
        pixels = np.arange(x.shape[1] * x.shape[2]).reshape(x.shape[1:3])
        index = sliding_window_view(pixels, (size, size))[::stride, ::stride]
        shape = x.shape[0], *index.shape[:2]
        x = x.flatten(1, 2).index_select(1, torch.from_numpy(index.flatten()))
        factors = x.reshape(*shape, len(matrix)), matrix, middle
        sums = operator("MatMulInteger", factors, dtype=torch.int32, shape=(*shape, len(scales)))
        return (sums.float() * scales * peaks + bias).permute(0, 3, 1, 2)

    return convolve


class _OtherForms(TorchFunctionMode):
    """Puts `FORMS` in the place of torch's functions, for the arguments that they cover."""

    def __torch_function__(
        self, func: Callable[..., Any], types: Any, args: Sequence[Any] = (), kwargs: Any = None
    ) -> Any:
        form, counts = FORMS.get(func, (func, ()))
        if len(args) in counts and (kwargs or {}).items() <= ELU_DEFAULTS.items():
            return form(*args)
        return func(*args, **(kwargs or {}))


def _attention(queries: Tensor, keys: Tensor, values: Tensor, visible: Tensor, _: float) -> Tensor:
    """The stock form scales and transposes the keys, and so copies their cache twice.

    Each query has a product of its own, since for more rows the runtime first repacks the cache.
    """
    scores = (queries * queries.shape[-1] ** -0.5).unsqueeze(-2) @ keys.unsqueeze(-3).mT
    weights = (scores + torch.where(visible, 0.0, -torch.inf).unsqueeze(-2)).softmax(-1)
    return (weights @ values.unsqueeze(-3)).squeeze(-2)


def _elu(x: Tensor) -> Tensor:
    """The runtime vectorises its exponential, but not its ELU."""
    return torch.maximum(x, x.clamp(max=0).exp() - 1)


def _prelu(x: Tensor, slopes: Tensor) -> Tensor:
    return x + (slopes - 1).view(-1, *[1] * (x.ndim - 2)) * x.clamp(max=0)


def _rfft(x: Tensor, size: int | None = None) -> Tensor:
    """A product with the Fourier basis, since the runtime's own transform is slow."""
    basis = np.fft.rfft(np.eye(x.shape[-1]), size).view(np.float64)
    return torch.view_as_complex((x @ _constant(basis)).unflatten(-1, (-1, 2)))


def _irfft(bins: Tensor, size: int) -> Tensor:
    basis = np.fft.irfft(np.eye(2 * bins.shape[-1]).view(np.complex128), size)
    return torch.view_as_real(bins).flatten(-2) @ _constant(basis)


def _constant(values: np.ndarray) -> Tensor:
    return torch.from_numpy(values.astype(np.float32))


ELU_DEFAULTS = {"alpha": 1.0, "inplace": False}  # which `F.elu` passes on by name
# Each with the numbers of positional arguments that it takes.
FORMS: dict[Any, tuple[Callable[..., Tensor], tuple[int, ...]]] = {
    F.scaled_dot_product_attention: (_attention, (5,)),
    F.elu: (_elu, (1,)),
    F.elu_: (lambda x: x.copy_(_elu(x)), (1,)),
    F.prelu: (_prelu, (2,)),
    torch.fft.rfft: (_rfft, (1, 2)),
    torch.fft.irfft: (_irfft, (2,)),
}
