"""Padding batches to a few shapes. For each new one, cuDNN plans every convolution anew."""

from collections.abc import Iterable

MAX_LENGTH_RATIO = 1.1  # of the longest and the shortest clip that are padded to one length
ROW_STEPS = 8  # a batch with few clips is padded to whole eighths of a full one


class Shapes:
    def __init__(self, clip_frames: Iterable[int]) -> None:
        self.shortest: dict[int, int] = {}  # for each padded length, from the longest down
        longest = 0
        for frames in sorted(set(clip_frames), reverse=True):
            if not longest or frames * MAX_LENGTH_RATIO < longest:
                longest = frames
            self.shortest[longest] = frames

    def padded(self, rows: int, frames: int, budget_frames: int) -> tuple[int, int]:
        """The rows and frames for a batch that was packed to fit `budget_frames`."""
        length = min((known for known in self.shortest if known >= frames), default=frames)
        full = max(rows, budget_frames // self.shortest.get(length, length))
        step = -(-full // ROW_STEPS)
        return min(full, -(-rows // step) * step), length
