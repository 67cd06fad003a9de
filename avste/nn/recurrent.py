"""A recurrent layer that runs on a stream."""

import torch
from torch import Tensor, nn

from avste.streaming import State


class StreamingLSTM(nn.LSTM):
    """One LSTM layer, run over time for each of several groups, which share its weights."""

    def __init__(self, inputs: int, width: int) -> None:
        super().__init__(inputs, width)
        with torch.no_grad():  # an open forget gate, so that it starts with a memory
            self.get_parameter("bias_ih_l0")[width : 2 * width] += 1

    def forward(self, x: Tensor, state: State) -> Tensor:  # type: ignore[override]
        """`[batch, time, groups, inputs]` to `[batch, time, groups, width]`."""
        batch, steps, groups, _ = x.shape
        if not steps:
            return x.new_zeros(batch, 0, groups, self.hidden_size)
        held = state.memory.get(self)  # [batch, groups, 2, width]: the output and the cell
        start = None if held is None else held.flatten(0, 1).movedim(1, 0)[:, None].contiguous()
        y, end = super().forward(
            x.transpose(0, 1).flatten(1, 2), None if start is None else (start[0], start[1])
        )
        state.memory[self] = torch.cat(end).movedim(0, 1).unflatten(0, (batch, groups))
        return y.unflatten(1, (batch, groups)).transpose(0, 1)
