"""Between Mimi's latents and its codes. `codebooks` is `[8, 2048, 256]`, the semantic one first."""

import torch
from torch import Tensor
from torch.utils.weak import WeakIdKeyDictionary

from avste.nn.linear import FrozenLinear

_SEARCHES = WeakIdKeyDictionary()  # made once: that is as much work as a live step's search


def nearest(latent: Tensor, codebooks: Tensor, book: int) -> Tensor:
    """The nearest codeword's index for each row of `[..., 256]`."""
    return _closeness(latent, codebooks, book).argmax(-1)


def distances(latent: Tensor, codebooks: Tensor, book: int) -> Tensor:
    """`[..., 256]` to the Euclidean distance from each codeword, `[..., 2048]`."""
    squares = latent.square().sum(-1, keepdim=True) - 2 * _closeness(latent, codebooks, book)
    return squares.clamp_(min=0).sqrt_()


def _closeness(latent: Tensor, codebooks: Tensor, book: int) -> Tensor:
    if codebooks not in _SEARCHES:
        _SEARCHES[codebooks] = [
            FrozenLinear(words, -words.square().sum(-1) / 2) for words in codebooks
        ]
    return _SEARCHES[codebooks][book](latent)


def acoustic_codes(latent: Tensor, codebooks: Tensor) -> Tensor:
    """`[..., 256]` to `[..., 7]`. Each codebook takes what those before it left over."""
    codes = []
    for book in range(1, len(codebooks)):
        codes.append(nearest(latent, codebooks, book))
        latent = latent - codebooks[book][codes[-1]]
    return torch.stack(codes, dim=-1)


def acoustic_latent(codes: Tensor, codebooks: Tensor) -> Tensor:
    """`[..., 8]`, or fewer books, to the sum of their acoustic codewords `[..., 256]`."""
    books = torch.arange(1, codes.shape[-1], device=codes.device)
    return codebooks[books, codes[..., 1:]].sum(-2)
