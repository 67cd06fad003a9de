"""The commands and their arguments."""

import argparse
import os
from collections.abc import Iterable
from importlib.metadata import version
from pathlib import Path
from typing import Any, NoReturn

from avste.data.config import MIN_MOUTH_SHARE
from avste.data.layouts import LAYOUTS

OVERRIDES = (
    "Options are Hydra overrides such as `data=grid seed=1`. `--cfg job` prints them all, and "
    "`-m` sweeps over comma-separated values."
)


class Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(2, f"{self.prog}: {message} (see {self.prog} --help)\n")

    def parse_known_args(self, args: Iterable[str] | None = None, namespace: Any = None) -> Any:
        """A study's overrides may follow its flags, which argparse allows only without commands."""
        found, rest = super().parse_known_args(args, namespace)
        if self.get_default("module") == "study":
            found.settings = [*found.settings, *(x for x in rest if not x.startswith("-"))]
            rest = [x for x in rest if x.startswith("-")]
        return found, rest


def build_parser() -> Parser:
    parser = Parser(prog="avste", description="Restore noisy Mimi speech tokens by reading lips.")
    parser.add_argument("--version", action="version", version=version("avste"))
    commands = parser.add_subparsers(required=True, metavar="COMMAND")

    demo = _command(commands, "demo", "mix, train, evaluate and enhance on a synthetic corpus")
    demo.add_argument("--output", type=Path, default=Path("demo"), metavar="DIR")

    prepare = _command(commands, "prepare", "turn a corpus into manifests")
    prepare.formatter_class = argparse.RawDescriptionHelpFormatter
    prepare.epilog = "layouts:\n" + "\n".join(
        f"  {name:14}{what}" for name, what in LAYOUTS.items()
    )
    prepare.add_argument("layout", choices=LAYOUTS, metavar="LAYOUT")
    prepare.add_argument("source", type=Path, metavar="SOURCE")
    prepare.add_argument("output", type=Path, metavar="OUTPUT")
    prepare.add_argument("--workers", type=int, default=os.cpu_count(), help="default: all cores")
    prepare.add_argument("--shard", default="1/1", metavar="I/N", help="do part I of N, from 1")
    prepare.add_argument("--valid-ids", type=Path, metavar="FILE", help="LRS3's validation clips")
    prepare.add_argument("--splits", type=Path, metavar="DIR", help="GRID's {train,valid,test}.txt")
    prepare.add_argument(
        "--min-mouth-share",
        type=float,
        default=MIN_MOUTH_SHARE,
        metavar="SHARE",
        help="skip a clip if less of it shows a mouth; default: %(default)s",
    )
    _face_options(prepare)

    _job(commands, "mix", "write fixed sets of mixtures")
    _job(commands, "train", "train a model, or resume its run")
    _job(commands, "check", "try this machine for about two minutes, with the options of `train`")
    _command(commands, "parts", "list the registered parts of a model, a loss and an evaluation")
    evaluations = commands.add_parser("eval", help="evaluate a model beside plain Mimi")
    kinds = evaluations.add_subparsers(required=True, metavar="KIND")
    _job(kinds, "tokens", "semantic-token accuracy over a grid of conditions")
    _job(kinds, "wer", "word error rate of the decoded audio")
    _job(kinds, "dialogue", "take-over, latency and relevance of frozen Moshi's replies")
    turns = _command(kinds, "turns", "take-over and latency in a Full-Duplex-Bench task folder")
    turns.add_argument("folder", type=Path, metavar="FOLDER")
    turns.add_argument("--rules", choices=["paper", "fdb"], default="paper")
    turns.add_argument("--transcribe", action="store_true", help="make each missing output.json")
    turns.add_argument("--json", action="store_true")

    report = _command(commands, "report", "tables, figures and a page from evaluations")
    report.add_argument(
        "runs", type=Path, nargs="+", metavar="RUN", help="results, or folders of them"
    )
    report.add_argument("--output", type=Path, required=True, metavar="DIR")
    report.add_argument("--title", default="AV-STE results")
    report.add_argument(
        "--reference", metavar="NAME", help="compare the others with this row; default: the first"
    )
    report.add_argument(
        "--by",
        action="append",
        default=[],
        metavar="FIELD",
        help="of the manifest, such as speaker",
    )
    report.add_argument(
        "--seeds", action="store_true", help="one row for names that differ only in `seed N`"
    )
    report.add_argument(
        "--seed-pattern", metavar="REGEX", help=r"the same for other names, such as '_s(\d+)'"
    )

    study = _command(commands, "study", "train, evaluate and report variants over seeds")
    study.add_argument("study", metavar="FILE", help="YAML, or a shipped study such as ablation")
    study.add_argument("--corpus", metavar="NAME", help="one of the file's `corpora`")
    study_options(study)

    enhance = _command(commands, "enhance", "enhance one recording")
    enhance.add_argument(
        "input", type=Path, metavar="INPUT", help="a face, a 96x96 mouth, or audio"
    )
    enhance.add_argument("--audio", type=Path, metavar="FILE", help="default: INPUT's sound track")
    enhance.add_argument("--checkpoint", metavar="C", help="default: the general model")
    enhance.add_argument("--output", type=Path, required=True, help=".wav, .mp4, .json or .npy")
    enhance.add_argument(
        "--decode", action="store_true", help="write the sound of the decoded codes"
    )
    enhance.add_argument("--overwrite", action="store_true", help="replace an existing output")
    enhance.add_argument("--device", default="auto")
    enhance.add_argument("--precision", choices=["fp32", "bf16", "int8"], default="fp32")
    enhance.add_argument("--lookahead-ms", type=float, metavar="MS", help="stay within this")
    enhance.add_argument("--semantic-only", action="store_true", help="leave the acoustic codes")
    _face_options(enhance)

    export = _command(commands, "export", "write a model's live step, with Mimi, as ONNX")
    export.add_argument(
        "checkpoint", nargs="?", metavar="CHECKPOINT", help="default: the general model"
    )
    export.add_argument(
        "--output", type=Path, required=True, help=".onnx; its state goes beside it"
    )
    export.add_argument("--overwrite", action="store_true", help="replace an existing output")
    export.add_argument("--precision", choices=["fp32", "int8"], default="fp32")
    export.add_argument("--lookahead-ms", type=float, metavar="MS", help="stay within this")
    export.add_argument("--semantic-only", action="store_true", help="leave the acoustic codes")

    _checkpoints(commands)
    _live(commands)

    duplex = commands.add_parser("duplex", help="SALM-Duplex, a dialogue model that you can train")
    steps = duplex.add_subparsers(required=True, metavar="STEP")
    _job(steps, "data", "make dialogues from text or from recordings", "duplex/")
    _job(steps, "train", "train a duplex model, or resume its run", "duplex/")
    _job(steps, "voice", "fine-tune Mimi's decoder on the agent's voice", "duplex/")
    _job(steps, "eval", "barge-ins, false alarms and latency of any dialogue model", "duplex/")
    answer = _command(steps, "answer", "answer a recording")
    answer.add_argument("input", type=Path, metavar="INPUT", help="audio, a face, or a 96x96 mouth")
    answer.add_argument("--checkpoint", required=True, metavar="C", help="a duplex model")
    answer.add_argument("--output", type=Path, required=True, help=".wav; text goes beside it")
    answer.add_argument("--enhancer", metavar="C", help="put this checkpoint in front")
    answer.add_argument("--voice", metavar="C", help="a personalised decoder")
    answer.add_argument("--overwrite", action="store_true", help="replace an existing output")
    answer.add_argument("--device", default="auto")
    return parser


def _checkpoints(commands: Any) -> None:
    average = _command(commands, "average", "average the weights of checkpoints")
    average.add_argument(
        "sources", type=Path, nargs="+", metavar="SOURCE", help="a run, or checkpoint files"
    )
    which = average.add_mutually_exclusive_group()
    which.add_argument("--last", type=int, metavar="N", help="of the checkpoints that a run kept")
    which.add_argument("--best", type=int, metavar="N", help="the same, by the run's metric")
    average.add_argument("--output", type=Path, required=True, help=".safetensors")
    average.add_argument("--overwrite", action="store_true", help="replace an existing output")

    share = _command(commands, "share", "write a folder for the hub, with a model card")
    share.add_argument("checkpoint", metavar="CHECKPOINT", help="a run, or a checkpoint file")
    share.add_argument("--output", type=Path, required=True, metavar="DIR")
    share.add_argument(
        "--results", type=Path, nargs="+", default=[], metavar="DIR", help="its evaluations"
    )
    share.add_argument("--license", metavar="ID", help="of the weights, such as mit or cc-by-4.0")
    share.add_argument("--upload", metavar="OWNER/NAME", help="then upload it to this repository")
    share.add_argument("--public", action="store_true", help="else a new repository is private")
    share.add_argument("--overwrite", action="store_true", help="replace an existing output")


def _live(commands: Any) -> None:
    live = _command(commands, "live", "serve a page that enhances your camera and microphone")
    live.add_argument("--port", type=int, default=8765, metavar="N", help="default: %(default)s")
    live.add_argument("--host", default="127.0.0.1", help="any but loopback gets a token")
    live.add_argument("--token", action="store_true", help="demand a token on loopback too")
    live.add_argument("--certificate", type=Path, metavar="FILE", help="serve HTTPS; in PEM format")
    live.add_argument("--key", type=Path, metavar="FILE", help="the certificate's private key")
    live.add_argument("--max-streams", type=int, default=4, metavar="N", help="default: 4 tabs")
    live.add_argument("--checkpoint", metavar="C", help="default: the general model")
    live.add_argument("--device", default="auto")
    live.add_argument("--precision", choices=["fp32", "bf16", "int8"], default="fp32")
    live.add_argument("--lookahead-ms", type=float, metavar="MS", help="stay within this")
    live.add_argument("--landmark-model", type=Path, metavar="FILE", help="dlib's, of 68 points")
    live.add_argument("--no-compile", action="store_true", help="start at once; steps are slower")
    partner = live.add_mutually_exclusive_group()
    partner.add_argument("--moshi", metavar="NAME", help="talk to Moshi: a hub name or a folder")
    partner.add_argument("--duplex", metavar="C", help="talk to this duplex model")
    live.add_argument("--voice", metavar="C", help="the duplex model's personalised decoder")


def study_options(study: Parser) -> None:
    """Those that the scripts for the paper's tables take too."""
    study.set_defaults(module="study")
    study.add_argument(
        "settings",
        nargs="*",
        default=[],
        metavar="KEY=VALUE",
        help="overrides for training, and the seeds as seed=1,2,3",
    )
    for flag, metavar, summary in (
        ("--eval", "KEY=VALUE", "an override for evaluation"),
        ("--beside", "CHECKPOINT", "another model for every table"),
        ("--launcher", "KEY=VALUE", "an option of Hydra's Slurm launcher"),
    ):
        study.add_argument(flag, action="append", default=[], metavar=metavar, help=summary)
    study.add_argument("--data", metavar="DIR", help="holds the manifests; default: data")
    study.add_argument("--output", metavar="DIR", help="for runs, results and reports")
    study.add_argument("--config-dir", type=Path, metavar="DIR", help="holds configs of your own")
    study.add_argument("--dry-run", action="store_true", help="check the inputs and list the jobs")
    study.add_argument("--slurm", action="store_true", help="submit the jobs as arrays, and wait")


def _command(commands: Any, name: str, summary: str) -> Parser:
    command = commands.add_parser(name, help=summary, description=summary, allow_abbrev=False)
    command.set_defaults(module=name)
    return command


def _job(commands: Any, name: str, summary: str, group: str = "") -> None:
    command = _command(commands, name, summary)
    command.epilog = OVERRIDES
    command.set_defaults(module="jobs", job=group + name)


def _face_options(command: Parser) -> None:
    command.add_argument(
        "--smoothing",
        choices=["past", "future"],
        default="past",
        help="steady the mouth crop over past frames, or like AV-HuBERT over the next 440 ms",
    )
    command.add_argument("--landmark-model", type=Path, metavar="FILE", help="dlib's, of 68 points")
