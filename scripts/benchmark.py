"""Speed beside a baseline, measured in the same run. docs/speed.md has the methods."""

import argparse
import importlib
import json
from pathlib import Path

from avste.cli import user_facing

BENCHMARKS = {
    "train": "whole training steps of the Large model, Mimi included",
    "stream": "live 80 ms steps of the Large model, Mimi included",
    "fidelity": "the tokens of a compiled live step, beside those of whole clips in fp32",
    "mimi": "encoding and decoding whole clips, beside transformers",
    "data": "loading and mixing on one core, start-up, and memory",
    "faces": "cropping mouths on one core, beside detecting in every frame",
    "dialogue": "a batch of eight dialogues with Moshi, beside one at a time",
    "duplex": "live 80 ms steps of the small duplex model, beside plain transformers",
    "evaluation": "token accuracy over the grid, beside a loop over the clips",
    "commands": "each command and API call, on an input and on ten times that",
    "hour": "step time, memory and accuracy along a long stream",
    "live": "start-up of `avste live`, and its delay in Chromium, at first and after some minutes",
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    commands = parser.add_subparsers(dest="name", required=True)
    for name, summary in BENCHMARKS.items():
        command = commands.add_parser(name, help=summary, description=summary)
        command.add_argument("--json", action="store_true", help="end with one line of JSON")
        if name in ("train", "stream", "mimi", "dialogue", "duplex"):
            command.add_argument("--device", default="auto")
        if name in ("train", "stream", "duplex"):
            command.add_argument("--steps", type=int, help="how many to time")
            command.add_argument("overrides", nargs="*", help="Hydra's, such as size=base")
        if name in ("data", "hour", "evaluation"):
            command.add_argument("--data", type=Path, default=Path("data"), help="GRID's manifests")
        if name in ("hour", "evaluation", "commands"):
            command.add_argument("--checkpoint", default="checkpoints/grid.safetensors")
    commands.choices["commands"].add_argument("--duplex", help="by default, one barely trained")
    commands.choices["stream"].add_argument("--checkpoint", help="in place of Large")
    commands.choices["fidelity"].add_argument("--precision", default="int8")
    commands.choices["fidelity"].add_argument("overrides", nargs="*", help="of `eval tokens`")
    commands.choices["train"].add_argument("--frames", type=int, help="400 on a CPU, else 4000")
    commands.choices["faces"].add_argument("video", type=Path, help="of a talking face")
    commands.choices["hour"].add_argument("--minutes", type=float, default=60)
    commands.choices["live"].add_argument("--minutes", type=float, default=10)
    commands.choices["live"].add_argument("--video", type=Path, help="default: a drawn face")
    arguments = parser.parse_args()

    with user_facing():
        figures = importlib.import_module(f"benchmarks.{arguments.name}").run(arguments)
    rounded = json.loads(json.dumps(figures), parse_float=lambda text: float(f"{float(text):.4g}"))
    print(json.dumps(rounded, indent=None if arguments.json else 2))


if __name__ == "__main__":
    main()
