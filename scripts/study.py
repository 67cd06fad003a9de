"""What the paper's scripts share. Each runs the study of its name in configs/study/."""

from pathlib import Path

from avste.cli import study, user_facing
from avste.cli.arguments import Parser, study_options
from avste.study.file import SHIPPED

# Our model for each corpus. Where it exists, it is shown beside the paper's.
OURS = {
    "grid": Path(__file__).resolve().parents[1] / "checkpoints/grid.safetensors",
    "lrs3": Path("runs/lrs3/best.safetensors"),
}


def main(name: str, description: str | None) -> None:
    """The same as `avste study NAME --corpus CORPUS`, with our model beside the paper's."""
    parser = Parser(description=description)
    parser.add_argument("corpus", choices=["lrs3", "grid", "own"])
    study_options(parser)
    parser.set_defaults(study=str(SHIPPED / f"{name}.yaml"))
    arguments = parser.parse_args()
    ours = OURS.get(arguments.corpus)
    with user_facing():
        study.run(arguments, {"Ours": str(ours)} if ours and ours.is_file() else {})
