"""`avste share`."""

import re
import shlex
from argparse import Namespace
from pathlib import Path

from avste.errors import InputError
from avste.io import hub
from avste.report.sharing import FILES, is_shared, write_folder


def run(arguments: Namespace) -> None:
    output, repository = arguments.output, arguments.upload
    if repository is not None and not hub.is_repository(repository):
        raise InputError(f"--upload takes OWNER/NAME, not {repository!r}")
    if arguments.public and not repository:
        raise InputError("--public needs --upload")
    if arguments.license is not None and not re.fullmatch(r"[a-z\d][a-z\d.+-]*", arguments.license):
        raise InputError(
            f"--license takes one of the hub's ids, such as mit, not {arguments.license!r}"
        )

    if Path(arguments.checkpoint).resolve() == output.resolve() and is_shared(output):
        # Its card may have been edited by hand, and so stays as it is.
        if not repository or arguments.results or arguments.license:
            raise InputError(f"{output} is already written; it only takes --upload and --public")
    else:
        write_folder(
            arguments.checkpoint,
            output,
            arguments.results,
            arguments.license,
            repository,
            arguments.overwrite,
        )
        print(f"Wrote {output}.")
    if not repository:
        print("Nothing was uploaded. Read its README.md, and then:")
        folder = shlex.quote(str(output))
        print(f"  avste share {folder} --output {folder} --upload OWNER/NAME")
        return
    is_public = hub.upload([output / name for name in FILES], repository, arguments.public)
    print(f"Uploaded to {repository}, which is {'public' if is_public else 'private'}.")
