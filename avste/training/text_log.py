"""A run's text log: all that it says, with the time, over all its restarts."""

import logging
import traceback
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import datetime
from pathlib import Path

from avste.errors import InputError, Stopped


class TextLog(logging.Handler):
    """Lines wait until there is a `path`, since a run that is refused must write nothing."""

    def __init__(self) -> None:
        super().__init__()
        self.path: Path | None = None
        self.waiting: list[str] = []

    @contextmanager
    def listening(self) -> Iterator["TextLog"]:
        """Take the package's messages, and the error that ends the block."""
        logger = logging.getLogger("avste")
        logger.addHandler(self)
        try:
            yield self
        except (InputError, OSError, Stopped) as error:
            self.write(f"Stopped: {error}")
            raise
        except Exception:
            self.write(traceback.format_exc().rstrip())
            raise
        finally:
            logger.removeHandler(self)

    def emit(self, record: logging.LogRecord) -> None:
        self.write(self.format(record))

    def write(self, text: str) -> None:
        """A line for the file alone."""
        self.waiting.append(f"{datetime.now():%Y-%m-%d %H:%M:%S} {text}\n")
        if self.path is not None:
            lines, self.waiting = self.waiting, []
            # On a full disk, it is the next save that stops the run.
            with suppress(OSError), self.path.open("a", encoding="utf-8", errors="replace") as file:
                file.writelines(lines)
