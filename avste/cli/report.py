"""`avste report`."""

from argparse import Namespace

from avste.report.build import write_report


def run(arguments: Namespace) -> None:
    print(f"Open {write_report(arguments.runs, arguments.output, arguments.title)}")
