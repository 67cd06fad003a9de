"""What the scripts for the paper's tables share: their options, sweeps and the dry run.

Runs are named after their variant, so scripts share them, and `avste` skips the finished ones.
"""

import argparse
import itertools
import re
import shlex
import subprocess
import sys
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path

import torch

from avste.check.corpus import read_checked
from avste.cli import slurm, user_facing
from avste.cli.settings import settings
from avste.data.manifest import Clip
from avste.data.sampling import Sampler
from avste.dialogue.moshi import check_installed
from avste.evaluation.config import EvalConfig
from avste.evaluation.dialogue.config import DialogueConfig
from avste.io.jobs import digest
from avste.model.checkpoint import locate
from avste.model.network import Network
from avste.rates import FPS
from avste.training.config import TrainConfig
from avste.training.enhancer import enhancer_run

RUN_NAME = "${fusion.name}-${model.modalities}-${model.lookahead_scope}${model.lookahead_frames}"
OF_ONE_CORPUS = re.compile(r"\+*(ids|data\.(train|valid|test))=")

# Small corpora have no published recipe. Their second stage keeps the paper's proportions.
SMALL_STAGE2 = [
    "trainer.steps=400",
    "trainer.learning_rate=6e-4",
    "trainer.warmup_steps=25",
    "noise.sources.talkers.share=0",
    "noise.sources.same_corpus.share=0.4",
]
STAGES = {
    "lrs3": (["experiment=lrs3_stage1"], ["experiment=lrs3_stage2"]),
    "grid": (["experiment=small"], ["experiment=small", *SMALL_STAGE2]),
    "own": (["experiment=small"], ["experiment=small", *SMALL_STAGE2]),
}
# Our model for each corpus. Where it exists, it is shown beside the paper's.
OURS = {
    "grid": Path(__file__).parents[1] / "checkpoints/grid.safetensors",
    "lrs3": Path("runs/lrs3/best.safetensors"),
}


def main(describe: Callable[["Study"], None]) -> None:
    """Run the study that `describe` lays out. Its module's docstring is the help and the title."""
    summary = sys.modules[describe.__module__].__doc__ or ""
    parser = argparse.ArgumentParser(description=summary)
    parser.add_argument("corpus", choices=STAGES)
    parser.add_argument("overrides", nargs="*", help="more Hydra overrides for training")
    parser.add_argument("--data", default="data", metavar="DIR", help="holds the manifests")
    parser.add_argument("--output", type=Path, default=Path("runs/paper"), metavar="DIR")
    parser.add_argument("--dry-run", action="store_true", help="check inputs and list the runs")
    parser.add_argument("--beside", action="append", default=[], metavar="CHECKPOINT")
    parser.add_argument(
        "--eval", action="append", default=[], metavar="OVERRIDE", help="for evaluation"
    )
    parser.add_argument("--slurm", action="store_true", help="submit each sweep as a job array")
    parser.add_argument(
        "--launcher", action="append", default=[], metavar="KEY=VALUE", help="submitit's"
    )
    with user_facing():
        describe(Study(parser.parse_intermixed_args(), summary.splitlines()[0].rstrip(".")))


class Study:
    def __init__(self, arguments: argparse.Namespace, title: str) -> None:
        self.arguments, self.title = arguments, title
        self.corpus: str = arguments.corpus
        self.data = Path(arguments.data)
        self.folder: Path = arguments.output / self.corpus
        self.planned: set[Path] = set()
        self.checked: dict[str, list[Clip]] = {}
        ours = OURS.get(self.corpus)
        found = [str(ours)] if ours and ours.is_file() else []
        self.beside = {
            f"beside-{digest(locate(name))[:12]}": name for name in [*found, *arguments.beside]
        }

    def train(self, *sweep: str, after: str | None = None) -> list[str]:
        """Train each combination in `sweep`, or its second stage `after` a run. Returns names."""
        fixed = [*STAGES[self.corpus][bool(after)], "model=paper", *self._data(self.corpus)]
        fixed += self.arguments.overrides
        name = f"{after}-stage2" if after else RUN_NAME
        fixed += [f"output={_quote(self.folder / name)}"]
        if after:
            fixed = [option for option in fixed if not option.startswith("init=")]
            fixed += [f"init={_quote(self.folder / after)}"]
        configs = [settings(TrainConfig, "train", [*fixed, *one]) for one in _combinations(sweep)]
        if self.arguments.dry_run:
            for config in configs:
                self._plan_training(config)
        else:
            self._sweep("train", *fixed, *sweep)
        return [Path(config.output).name for config in configs]

    def evaluate(
        self,
        kind: str,
        names: Sequence[str],
        *options: str,
        tag: str = "",
        corpus: str | None = None,
    ) -> list[Path]:
        """Evaluate runs and the `--beside` checkpoints, by default under the authors' protocol."""
        folder = self.folder / "results" / "-".join(filter(None, [kind, tag]))
        fixed = [*self._data(corpus or self.corpus), "protocol=authors", *options]
        fixed += self._eval_options(corpus or self.corpus)
        runs = [
            f"checkpoint={_quote(self.folder / '${name}')}",
            f"output={_quote(folder / '${name}')}",
        ]
        jobs, outputs = [[*runs, f"name={','.join(names)}"]], [folder / name for name in names]
        for label, checkpoint in self.beside.items():
            outputs.append(folder / label)
            jobs.append([f"checkpoint={_quote(checkpoint)}", f"output={_quote(outputs[-1])}"])
        if self.arguments.dry_run:
            config = settings(EvalConfig, "eval", [*fixed, "checkpoint=none", "output=none"])
            self._plan_evaluation(kind, config, len(outputs))
        else:
            for job in jobs:
                self._sweep("eval", kind, *fixed, *job)
        return outputs

    def converse(self, name: str, *options: str, corpus: str | None = None) -> list[Path]:
        """Dialogue with a run, and with each `--beside` checkpoint, under both protocols."""
        corpus, outputs = corpus or self.corpus, []
        checkpoints = {name: self.folder / name} | {
            f"{name}-{k}": v for k, v in self.beside.items()
        }
        for label, checkpoint in checkpoints.items():
            folder = self.folder / "results" / f"dialogue-{corpus}" / label
            fixed = [*self._data(corpus), *options, *self._eval_options(corpus)]
            fixed += [
                f"checkpoint={_quote(checkpoint)}",
                f"output={_quote(folder / '${protocol}')}",
            ]
            if self.arguments.dry_run:
                check_installed()
                self._plan_evaluation("dialogue", settings(DialogueConfig, "dialogue", fixed), 2)
            else:
                self._sweep("eval", "dialogue", *fixed, "protocol=authors,ours")
            outputs += [folder / "authors", folder / "ours"]
        return outputs

    def has_seamless(self) -> bool:
        """The out-of-domain rows belong to LRS3's study, and need that corpus prepared too."""
        found = (self.data / "seamless").exists()
        if self.corpus == "lrs3" and not found:
            print(f"Leaving out the out-of-domain rows: there is no {self.data / 'seamless'}.")
        return self.corpus == "lrs3" and found

    def report(self, name: str, results: Iterable[Path]) -> None:
        if not self.arguments.dry_run:
            where = ["--output", str(self.folder / "reports" / name)]
            _avste(
                "report", *map(str, results), *where, "--title", f"{self.title}, on {self.corpus}"
            )

    def _data(self, corpus: str) -> list[str]:
        return [f"data={corpus}", f"data.root={_quote(self.data)}"]

    def _eval_options(self, corpus: str) -> list[str]:
        """Those that name clips or manifests are meant for the study's own corpus."""
        own = corpus == self.corpus
        return [o for o in self.arguments.eval if own or not OF_ONE_CORPUS.match(o)]

    def _sweep(self, *arguments: str) -> None:
        launcher = []
        if self.arguments.slurm:
            launcher = [slurm.LAUNCHER, "hydra.launcher.gpus_per_node=1"]
            launcher += ["hydra.launcher.cpus_per_task=12", "hydra.launcher.timeout_min=1440"]
            launcher += [f"hydra.launcher.{option}" for option in self.arguments.launcher]
        logs = f"hydra.sweep.dir={_quote(self.folder / '.sweeps')}"
        _avste(*arguments, logs, *launcher, "-m")

    def _plan_training(self, config: TrainConfig) -> None:
        run, options = enhancer_run(config), config.trainer
        finished = run.finished()
        if config.init and Path(config.init) not in self.planned:
            locate(config.init)
        self.planned.add(run.folder)
        self._check(config.data.manifest("valid"))
        for source in config.noise.sources.values():
            for split in ("train", "valid") if source.share else ():
                self._check(source.manifest(split))
        limit = min(options.max_clip_frames, options.batch_frames)
        frames = [c.frames for c in self._check(config.data.manifest("train")) if c.frames <= limit]
        per_epoch = max(1, Sampler(frames, options.batch_frames, 0).steps_per_epoch)
        steps = options.steps or options.epochs * per_epoch
        with torch.device("meta"):
            parameters = sum(p.numel() for p in Network(config.model).parameters())
        hours = sum(frames) / FPS / 3600 * steps / per_epoch
        size = f"{parameters / 1e6:.1f}M parameters, {steps} steps, {hours:.1f} hours of audio"
        print(f"train {run.folder}: {size}{' (finished)' if finished else ''}")

    def _plan_evaluation(self, kind: str, config: EvalConfig | DialogueConfig, models: int) -> None:
        clips = len(self._check(config.data.manifest(config.split)))
        sources = config.conditions.sources
        manifests = [
            s.test for name, s in config.noise.sources.items() if name in (sources or [name])
        ]
        conditions = 1 + len(config.conditions.snr_db) * sum(
            bool(self._check(m)) for m in manifests
        )
        clips = min(clips, config.clips or clips)
        print(f"eval {kind}: {models} models, {clips} clips, {conditions} conditions")

    def _check(self, manifest: str | None) -> list[Clip]:
        if manifest and manifest not in self.checked:
            self.checked[manifest] = read_checked(manifest)
        return self.checked.get(manifest or "", [])


def _combinations(sweep: Sequence[str]) -> Iterable[tuple[str, ...]]:
    pairs = (option.split("=") for option in sweep)
    return itertools.product(*([f"{key}={v}" for v in values.split(",")] for key, values in pairs))


def _quote(path: str | Path) -> str:
    """A path as a Hydra value, in which a comma or a space would otherwise mean something."""
    return "'" + str(path).replace("'", "\\'") + "'"


def _avste(*arguments: str) -> None:
    print("avste", shlex.join(arguments), flush=True)
    if status := subprocess.run(
        [sys.executable, "-m", "avste", *arguments], check=False
    ).returncode:
        sys.exit(status)
