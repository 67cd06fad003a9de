"""One evaluation, from a checkpoint to a folder of results."""

import logging
from dataclasses import asdict
from pathlib import Path
from typing import Any

from accelerate.utils import gather_object

import avste
from avste.errors import InputError
from avste.evaluation.config import OPERATIONAL, EvalConfig
from avste.evaluation.examples import save_examples
from avste.evaluation.results import Results, finished, input_digests
from avste.evaluation.systems import Systems
from avste.evaluation.tokens import TokenScorer
from avste.io.jobs import digest
from avste.model import checkpoint
from avste.runtime import distributed

log = logging.getLogger(__name__)


def evaluate(kind: str, config: EvalConfig) -> Results:
    """`kind` is `tokens` or `wer`. Results that the same inputs already gave are read back."""
    folder, path = Path(config.output), checkpoint.locate(config.checkpoint)
    digests = input_digests(config.data, config.noise, config.conditions, config.split)
    inputs = {
        "kind": kind,
        "config": asdict(config),
        "digests": digests | {"checkpoint": digest(path)},
    }
    if done := finished(folder, inputs, OPERATIONAL):
        return done

    accelerator = distributed.start(config.device)
    choices = {key: vars(config)[key] for key in ("lookahead_ms", "restore_acoustic", "precision")}
    systems = Systems(config, avste.load(path, accelerator.device, **choices), accelerator)
    scorer = _scorer(kind, systems)
    rows = []
    for outcomes in systems.outcomes():
        for outcome, scores in zip(outcomes, scorer.score(outcomes), strict=True):
            rows.append({"id": outcome.clip.target_id, **outcome.condition._asdict(), **scores})
    order = {tuple(condition): place for place, condition in enumerate(systems.groups)}
    rows = sorted(gather_object(rows), key=lambda r: (order[r["source"], r["snr_db"]], r["id"]))
    skipped = dict(sorted(gather_object(list(systems.skipped.items()))))
    if not rows:
        raise InputError(f"no clip could be scored; first: {next(iter(skipped.values()))}")
    if skipped:
        log.warning("Skipped %d clips; first: %s", len(skipped), next(iter(skipped.values())))

    about = {
        "name": config.name or _name(config, path),
        **inputs,
        **scorer.about,
        "model": asdict(systems.network.config),
        "lookahead_ms": _finite(systems.network.lookahead_ms),
        "skipped": skipped,
    }
    results = Results(folder, about, rows)
    if accelerator.is_main_process:
        about["examples"] = save_examples(systems, folder)
        results.write()
    accelerator.wait_for_everyone()
    return results


def _name(config: EvalConfig, path: Path) -> str:
    notes = [path.resolve().parent.name if path.name == checkpoint.RUN_CHECKPOINT else path.stem]
    notes += [f"within {config.lookahead_ms:g} ms"] if config.lookahead_ms is not None else []
    notes += [f"video {config.video}"] if config.video != "intact" else []
    notes += ["semantic only"] if not config.restore_acoustic else []
    notes += [config.precision] if config.precision != "fp32" else []
    return ", ".join(notes)


def _scorer(kind: str, systems: Systems) -> Any:
    if kind == "tokens":
        return TokenScorer(systems)
    from avste.evaluation.wer import WerScorer  # transformers takes seconds to import

    return WerScorer(systems)


def _finite(value: float) -> float | None:
    return None if value == float("inf") else value
