"""The `avste` command. A command's module is imported once it is chosen, so help is instant."""

import importlib
import io
import logging
import os
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from tqdm import tqdm

from avste.cli.arguments import build_parser
from avste.errors import InputError, Stopped


def main(argv: Sequence[str] | None = None) -> None:
    if isinstance(
        sys.stdout, io.TextIOWrapper
    ):  # a clip's name may not fit the terminal's encoding
        sys.stdout.reconfigure(errors="backslashreplace")
    parser = build_parser()
    arguments, rest = parser.parse_known_args(argv)
    if rest and arguments.module != "jobs":
        parser.error(f"unrecognized arguments: {' '.join(rest)}")
    arguments.overrides = rest
    with user_facing():
        importlib.import_module(f"avste.cli.{arguments.module}").run(arguments)


@contextmanager
def user_facing() -> Iterator[None]:
    """Show our log, and end with one line on a failure that the user can put right."""
    _show_log()
    try:
        yield
    except (InputError, OSError) as error:
        sys.exit(f"avste: {' '.join(str(error).splitlines())}")
    except RuntimeError as error:
        if type(error).__name__ != "OutOfMemoryError":  # torch's, which is slow to import
            raise
        sys.exit(
            "avste: the GPU is out of memory; free it, lower the command's batch "
            "(trainer.micro_batch_frames, batch_frames or batch_size), or use the CPU"
        )
    except Stopped as stop:
        print(f"avste: {stop}", file=sys.stderr)
        sys.exit(143)
    except KeyboardInterrupt:
        sys.exit(130)


def is_first_process() -> bool:
    return os.environ.get("RANK", "0") == "0"


def _show_log() -> None:
    logging.getLogger("huggingface_hub.utils._http").setLevel(logging.ERROR)  # each retry
    log = logging.getLogger("avste")
    log.handlers, log.propagate = [_AboveProgressBars()], False
    log.setLevel(logging.INFO if is_first_process() else logging.ERROR)


class _AboveProgressBars(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        tqdm.write(self.format(record), file=sys.stderr)
