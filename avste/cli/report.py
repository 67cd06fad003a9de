"""`avste report`."""

from argparse import Namespace

from avste.report.build import write_report

SEED_PATTERN = r"[-_, ]*seed[-_= ]?(\d+)"  # as in the default folder of `avste train seed=1`


def run(arguments: Namespace) -> None:
    pattern = arguments.seed_pattern or (SEED_PATTERN if arguments.seeds else None)
    page = write_report(
        arguments.runs,
        arguments.output,
        arguments.title,
        arguments.reference,
        arguments.by,
        pattern,
    )
    print(f"Open {page}")
