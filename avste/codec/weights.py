"""The tensors of `kyutai/mimi`, renamed and folded to fit our layers."""

from collections.abc import Callable

import torch
from torch import Tensor

from avste.codec.layers import LAYERS
from avste.rates import CODEBOOKS

Read = Callable[[str], Tensor]

# Where the published stacks, which also count their activations, keep each of our layers.
ENCODER_SLOTS = (0, 1, 3, 4, 6, 7, 9, 10, 12, 14)
DECODER_SLOTS = (0, 2, 3, 5, 6, 8, 9, 11, 12, 14)
ENCODER_RESIDUALS = (1, 4, 7, 10)
DECODER_RESIDUALS = (3, 6, 9, 12)
DECODER_UPSAMPLERS = (2, 5, 8, 11)
QUANTIZERS = [f"quantizer.{kind}_residual_vector_quantizer" for kind in ("semantic", "acoustic")]


def convert(read: Read) -> dict[str, Tensor]:
    """A state dict for `Mimi`. `read` returns a published tensor by name."""
    books = [f"{QUANTIZERS[0]}.layers.0"]
    books += [f"{QUANTIZERS[1]}.layers.{index}" for index in range(CODEBOOKS - 1)]
    weights = {
        "downsample.weight": read("downsample.conv.weight")[:, :, None],
        "upsample.weight": _transposed(read("upsample.conv.weight")),
        "project_in": torch.stack([read(f"{q}.input_proj.weight")[..., 0] for q in QUANTIZERS]),
        "project_out": torch.stack([read(f"{q}.output_proj.weight")[..., 0] for q in QUANTIZERS]),
        "codebooks": torch.stack([_codewords(read, f"{book}.codebook") for book in books]),
    }
    weights |= _stack(read, "encoder", ENCODER_SLOTS, ENCODER_RESIDUALS, ())
    weights |= _stack(read, "decoder", DECODER_SLOTS, DECODER_RESIDUALS, DECODER_UPSAMPLERS)
    for name in ("encoder_transformer", "decoder_transformer"):
        for index in range(LAYERS):
            layer = _layer(read, f"{name}.layers.{index}")
            weights |= {f"{name}.{index}.{key}": value for key, value in layer.items()}
    return {
        name: value.contiguous(memory_format=torch.channels_last) if value.ndim == 4 else value
        for name, value in weights.items()
    }


def _codewords(read: Read, name: str) -> Tensor:
    return read(f"{name}.embed_sum") / read(f"{name}.cluster_usage").clamp(min=1e-5)[:, None]


def _transposed(weight: Tensor) -> Tensor:
    """A transposed kernel `[in, out, 2 * factor]` as the causal one that `Upsample` runs."""
    if weight.shape[1] > 1:  # a depthwise kernel already lists its outputs first
        weight = weight.transpose(0, 1)
    halves = weight.unflatten(2, (2, -1)).flip(2)  # the second half acts on the previous input
    return halves.permute(0, 3, 1, 2).flatten(0, 1)[:, :, None]


def _stack(
    read: Read,
    name: str,
    slots: tuple[int, ...],
    residuals: tuple[int, ...],
    upsamplers: tuple[int, ...],
) -> dict[str, Tensor]:
    weights: dict[str, Tensor] = {}
    for index, slot in enumerate(slots):
        parts = {".narrow": ".block.1", ".widen": ".block.3"} if slot in residuals else {"": ""}
        for ours, theirs in parts.items():
            weight, bias = (
                read(f"{name}.layers.{slot}{theirs}.conv.{kind}") for kind in ("weight", "bias")
            )
            if slot in upsamplers:
                weight, bias = _transposed(weight), bias.repeat_interleave(weight.shape[2] // 2)
            else:
                weight = weight[:, :, None]
            weights |= {f"{name}.{index}{ours}.weight": weight, f"{name}.{index}{ours}.bias": bias}
    return weights


def _layer(read: Read, name: str) -> dict[str, Tensor]:
    def scaled(linear: str, scale: str) -> Tensor:
        return read(f"{name}.{linear}.weight") * read(f"{name}.{scale}_layer_scale.scale")[:, None]

    dense = {
        "qkv": torch.cat([read(f"{name}.self_attn.{part}_proj.weight") for part in "qkv"]),
        "out": scaled("self_attn.o_proj", "self_attn"),
        "up": read(f"{name}.mlp.fc1.weight"),
        "down": scaled("mlp.fc2", "mlp"),
    }
    weights = {f"{key}.weight": value[:, :, None, None] for key, value in dense.items()}
    for ours, theirs in (("attention", "input"), ("mlp", "post_attention")):
        for kind in ("weight", "bias"):
            weights[f"{ours}_norm.{kind}"] = read(f"{name}.{theirs}_layernorm.{kind}")
    return weights
