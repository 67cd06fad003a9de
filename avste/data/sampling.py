"""Which clips make each batch. It is a function of seed and step, so resuming needs no state."""

from collections.abc import Iterator, Sequence

import numpy as np

from avste.runtime.seeds import generator


def pack(frames: Sequence[int], budget_frames: int) -> list[slice]:
    """Cut ascending lengths into runs that fit the budget once padded. One clip always fits."""
    runs, start = [], 0
    for index, longest in enumerate(frames):
        if index > start and (index + 1 - start) * longest > budget_frames:
            runs.append(slice(start, index))
            start = index
    return [*runs, slice(start, len(frames))] if len(frames) else []


def batches_by_length(frames: Sequence[int], budget_frames: int) -> list[list[int]]:
    """Indices of clips, in batches of similar length."""
    order = sorted(range(len(frames)), key=frames.__getitem__)
    return [order[run] for run in pack([frames[index] for index in order], budget_frames)]


class Sampler:
    """Batches of similar lengths. Each epoch reshuffles equally long clips, and the batches."""

    def __init__(self, frames: Sequence[int], budget_frames: int, seed: int) -> None:
        self.frames, self.seed = np.array(frames), seed
        self.runs = pack(sorted(frames), budget_frames)

    @property
    def steps_per_epoch(self) -> int:
        return len(self.runs)

    def steps(self, start: int, stop: int) -> Iterator[tuple[int, list[int]]]:
        """The epoch and the clip indices of each step."""
        for step in range(start, stop):
            epoch, position = divmod(step, len(self.runs))
            if step == start or not position:
                random = generator("order", self.seed, epoch)
                order = np.lexsort((random.random(len(self.frames)), self.frames))
                shuffled = random.permutation(len(self.runs))
            yield epoch, order[self.runs[shuffled[position]]].tolist()
