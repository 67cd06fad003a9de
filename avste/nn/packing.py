"""Fast inference that leaves a model an ordinary torch module.

`pack` lets layers compute with a second copy of their weights, in a faster layout or a lower
precision. Their parameters stay as they are, so the model can still be inspected, copied, trained
and saved. A copy is made again when its weights change, and is never used where a gradient is due.
"""

from collections.abc import Callable, Hashable
from typing import Any, Self, TypeVar

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from avste.errors import InputError
from avste.nn import portable
from avste.nn.kernels import Product, packed_product
from avste.options.checks import one_of
from avste.runtime.hardware import has_int8

Value = TypeVar("Value")


class Derived:
    """A value that is computed from some tensors, and computed again once one has changed."""

    def __init__(self) -> None:
        self._stamp: Hashable = None
        self._value: Any = None
        self._sources: list[Tensor] = []

    def __reduce__(self) -> tuple[type, tuple[()]]:
        return Derived, ()  # packed weights cannot be copied, so a copy starts empty

    def get(self, build: Callable[[], Value], sources: list[Tensor], key: Hashable = None) -> Value:
        # torch counts the in-place changes of every tensor, but for those of inference mode.
        stamp = (
            key,
            portable.precision.get(),
            *[(x.data_ptr(), x.is_inference() or x._version) for x in sources],
        )
        if stamp != self._stamp:
            with torch.no_grad():
                self._value, self._stamp = build(), stamp
            # Held, so that no new tensor can take the address of one that was replaced.
            self._sources = [x.detach() for x in sources]
        return self._value


def needs_gradient(*tensors: Tensor) -> bool:
    return torch.is_grad_enabled() and any(x.requires_grad for x in tensors)


class Packable(nn.Module):
    """A layer that `pack` can speed up."""

    precision: str | None = None  # of the packed copy; None before `pack`

    def pack(self, precision: str) -> None:
        self.precision, self.derived = precision, Derived()

    def train(self, mode: bool = True) -> Self:
        if self.precision:  # torch does not count changes through `.data`
            self.derived = Derived()
        return super().train(mode)

    def packed(
        self,
        x: Tensor,
        build: Callable[[str], Value],
        also: list[Tensor] | None = None,
        key: Hashable = None,
    ) -> Value | None:
        """What `build` makes of the precision, or None where plain torch must compute on `x`.

        It depends on the layer's own parameters, on those in `also`, and on `key`.
        """
        precision = self.precision
        if precision is None or self.training:
            return None
        sources = [p for p in self._parameters.values() if p is not None] + (also or [])
        if needs_gradient(x, *sources):
            return None
        return self.derived.get(lambda: build(precision), sources, key)


class Linear(nn.Linear, Packable):
    """What `pack` turns each `nn.Linear` into."""

    def forward(self, input: Tensor) -> Tensor:
        product = self.packed(input, self._product)
        return product(input) if product else F.linear(input, self.weight, self.bias)

    def _product(self, precision: str) -> Product:
        return packed_product(self.weight, self.bias, precision)


def pack(module: nn.Module, precision: str) -> None:
    """Pack every linear layer in `module`, and every `Packable` one, at its next call."""
    one_of("precision", precision, ["fp32", "bf16", "int8"])
    if precision == "int8" and not has_int8(next(module.parameters()).device):
        raise InputError("int8 needs a CPU with AVX-512 VNNI; use bf16 on this device")
    for layer in module.modules():
        if type(layer) is nn.Linear:
            layer.__class__ = Linear  # as torch's parametrisations do: it keeps hooks and ties
        if isinstance(layer, Packable):
            layer.pack(precision)
