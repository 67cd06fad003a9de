"""How close an enhancer's codes are to the clean ones, in validation."""

from collections.abc import Sequence

import torch
from torch import Tensor

from avste.codec.quantizer import scaled_latents
from avste.runtime.transfer import upload
from avste.training.losses import Targets
from avste.training.validation import Score

CODE_METRICS = ("accuracy", "acoustic_accuracy", "latent_error")


def score_codes(codes: Tensor, targets: Targets, plain_mimi: bool = False) -> dict[Score, Tensor]:
    """Each of `CODE_METRICS` for each token, `[batch, tokens]`, of `codes` `[batch, tokens, 8]`.

    `latent_error` is the mean squared error of the latents that the codes stand for, the semantic
    and the acoustic one each in units of its usual size. Unlike an accuracy, it tells a near miss
    from a far one, which matters since few acoustic codes are ever exactly right in noise.
    """
    books = targets.codebooks
    own, clean = (scaled_latents(books[0, x[..., 0]], x, books) for x in (codes, targets.codes))
    right = (codes == targets.codes).float()
    values = right[..., 0], right[..., 1:].mean(-1), (own - clean).square().mean(-1)
    return {Score(name, None, plain_mimi): x for name, x in zip(CODE_METRICS, values, strict=True)}


def sum_by_source(
    scores: dict[Score, Tensor], counted: Tensor, sources: Sequence[str]
) -> dict[Score, Tensor]:
    """The sum and the count, `[2]`, of each score's `counted` tokens: in all, and by noise source.

    `scores` and `counted` are `[batch, tokens]`. `sources` has an entry for each clip, or none.
    """
    by_clip = torch.stack([torch.where(counted, x, 0) for x in (*scores.values(), counted)]).sum(-1)
    totals: dict[str | None, Tensor] = {None: by_clip.sum(1)}
    for source in dict.fromkeys(sources):
        rows = torch.tensor([row for row, own in enumerate(sources) if own == source])
        totals[source] = by_clip[:, upload(rows, counted.device)].sum(1)
    return {
        key._replace(source=source): torch.stack([sums[place], sums[-1]])
        for source, sums in totals.items()
        for place, key in enumerate(scores)
    }
