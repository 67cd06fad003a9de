"""Between Mimi's latents and its codes. `codebooks` is `[8, 2048, 256]`, the semantic one first."""

import torch
import torch.nn.functional as F
from torch import Tensor
from torch.utils.weak import WeakIdKeyDictionary

from avste.nn.kernels import packed_product
from avste.nn.packing import Derived, needs_gradient
from avste.rates import LATENT_WIDTH

# Roughly the RMS of Mimi's two latents on speech. Dividing by them gives values near 1.
SEMANTIC_RMS, ACOUSTIC_RMS = 0.7, 0.2
MIMI_FEATURES = 2 * LATENT_WIDTH

# Packed codebooks, kept because packing them is as much work as a live step's search.
_SEARCHES = WeakIdKeyDictionary()


def nearest(latent: Tensor, codebooks: Tensor, book: int) -> Tensor:
    """`[..., 256]` to the index of the nearest codeword, `[...]`."""
    return _closeness(latent.detach(), codebooks, book).argmax(-1)


def distances(latent: Tensor, codebooks: Tensor, book: int) -> Tensor:
    """`[..., 256]` to the Euclidean distance from each codeword, `[..., 2048]`."""
    squares = latent.square().sum(-1, keepdim=True) - 2 * _closeness(latent, codebooks, book)
    return squares.clamp_(min=1e-12).sqrt_()  # the root has no gradient at zero


def _closeness(latent: Tensor, codebooks: Tensor, book: int) -> Tensor:
    """`[..., 2048]`: the product with each codeword, less half of the codeword's squared norm."""
    if needs_gradient(latent, codebooks):
        with torch.autocast(latent.device.type, enabled=False):
            return F.linear(latent.float(), codebooks[book], -codebooks[book].square().sum(-1) / 2)
    if codebooks not in _SEARCHES:
        _SEARCHES[codebooks] = Derived()
    searches = _SEARCHES[codebooks].get(
        lambda: [packed_product(words, -words.square().sum(-1) / 2) for words in codebooks],
        [codebooks],
    )
    return searches[book](latent)


def acoustic_codes(latent: Tensor, codebooks: Tensor) -> Tensor:
    """`[..., 256]` to `[..., 7]`. Each codebook quantises what those before it left over."""
    codes = []
    for book in range(1, len(codebooks)):
        codes.append(nearest(latent, codebooks, book))
        latent = latent - codebooks[book][codes[-1]]
    return torch.stack(codes, dim=-1)


def acoustic_latent(codes: Tensor, codebooks: Tensor) -> Tensor:
    """`[..., 8]`, or fewer books, to the sum of their acoustic codewords `[..., 256]`."""
    books = torch.arange(1, codes.shape[-1], device=codes.device)
    return codebooks[books, codes[..., 1:]].sum(-2)


def scaled_latents(semantic: Tensor, codes: Tensor, codebooks: Tensor) -> Tensor:
    """A `semantic` latent `[..., 256]` and the acoustic one of `codes`, joined: `[..., 512]`."""
    acoustic = acoustic_latent(codes, codebooks)
    return torch.cat([semantic / SEMANTIC_RMS, acoustic / ACOUSTIC_RMS], dim=-1)
