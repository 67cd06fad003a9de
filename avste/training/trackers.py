"""Where a run's curves go: TensorBoard in its folder, and the trackers that it asks for."""

import math
from collections.abc import Mapping
from pathlib import Path

from accelerate import Accelerator
from accelerate.tracking import LOGGER_TYPE_TO_CLASS, filter_trackers
from torch import Tensor
from torch.utils.tensorboard import SummaryWriter

from avste.errors import InputError
from avste.options.checks import one_of
from avste.options.compare import as_json
from avste.training import files
from avste.training.config import RunConfig

PLAIN_MIMI = "plain_mimi"


def check_trackers(config: RunConfig) -> None:
    """accelerate itself would go on without one that is not installed."""
    for name in config.trainer.trackers:
        one_of(
            "an entry of trainer.trackers", name, sorted({*LOGGER_TYPE_TO_CLASS} - {files.BOARD})
        )
        if not filter_trackers([name], config.output):
            raise InputError(f"trainer.trackers names {name}, which is not installed")


class Trackers:
    """Only the process that writes has one. It drops what was logged from `first_step` on."""

    def __init__(self, config: RunConfig, first_step: int) -> None:
        self.folder, self.first_step = Path(config.output), first_step
        # Plain Mimi is a run of its own to TensorBoard, which draws it into the model's charts.
        self.boards: dict[bool, SummaryWriter] = {}
        self.others: Accelerator | None = None
        if names := config.trainer.trackers:
            folder = self.folder / files.TRACKERS
            folder.mkdir(exist_ok=True)
            self.others = Accelerator(log_with=names, project_dir=folder)
            options = {"wandb": {"name": self.folder.resolve().name, "dir": folder}}
            self.others.init_trackers(config.trainer.tracker_project, as_json(config), options)

    def scalars(self, step: int, values: Mapping[str, float], plain_mimi: bool = False) -> None:
        values = {tag: value for tag, value in values.items() if not math.isnan(value)}
        for tag, value in values.items():
            self._board(plain_mimi).add_scalar(tag, value, step)
        if self.others and values:
            prefix = f"{PLAIN_MIMI}/" if plain_mimi else ""
            self.others.log({prefix + tag: value for tag, value in values.items()}, step)

    def audio(self, step: int, tag: str, audio: Tensor, rate: int) -> None:
        """`[samples]` in [-1, 1]. Recordings go to TensorBoard alone, and so stay on this disk."""
        self._board().add_audio(tag, audio.float().cpu().clamp(-1, 1), step, rate)

    def close(self) -> None:
        for board in self.boards.values():
            board.close()
        # `end_training` would also end the process group, which a sweep's next run needs.
        for tracker in self.others.trackers if self.others else ():
            tracker.finish()

    def _board(self, plain_mimi: bool = False) -> SummaryWriter:
        if plain_mimi not in self.boards:
            folder = self.folder / files.BOARD / (PLAIN_MIMI if plain_mimi else "")
            self.boards[plain_mimi] = SummaryWriter(
                folder, purge_step=self.first_step, flush_secs=10
            )
        return self.boards[plain_mimi]
