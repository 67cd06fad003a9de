"""One evaluation, from a checkpoint to a folder of results."""

from contextlib import closing
from dataclasses import replace
from pathlib import Path
from typing import Any

from accelerate import Accelerator
from accelerate.utils import gather_object

import avste
from avste.data.examples import resolve_variety, variety_parts
from avste.data.fingerprints import files_digest, input_digests, manifest_digests, model_digests
from avste.evaluation import calls, sound, tokens, wer  # noqa: F401  (they register their metrics)
from avste.evaluation.config import DEFAULT_METRICS, OPERATIONAL, EvalConfig
from avste.evaluation.enhancers import audio_files
from avste.evaluation.examples import save_examples
from avste.evaluation.fields import Fields, clip_fields
from avste.evaluation.metrics import METRICS, Metric
from avste.evaluation.results import MIMI, MODEL, Results, claim_results, report_skipped
from avste.evaluation.systems import Outcome, Systems
from avste.io.jobs import digest
from avste.io.provenance import Code, describe_code
from avste.model import checkpoint
from avste.options.compare import as_json
from avste.runtime import distributed


def evaluate(kind: str, config: EvalConfig) -> Results:
    """`kind` is `tokens` or `wer`. Results that the same inputs and code gave are read back."""
    inputs, code = describe(kind, config)
    folder, accelerator = Path(config.output), distributed.start(config.device)
    with claim_results(folder, inputs, OPERATIONAL, code, accelerator.is_main_process) as done:
        return done or _run(inputs["config"], inputs, code, accelerator)


def describe(kind: str, config: EvalConfig) -> tuple[dict[str, Any], Code]:
    """All that decides the results: the inputs, as `claim_results` takes them, and the code."""
    config = replace(config, metrics=chosen_metrics(kind, config))
    path = _locate(config)
    digests = input_digests(config.data, config.noise, config.conditions.sources, config.split)
    digests |= manifest_digests({m: m for m in resolve_variety(config.damage).manifests() if m})
    if path:
        digests["checkpoint"] = digest(path)
    else:
        digests["enhanced"] = files_digest(audio_files(str(config.enhanced)))
    digests |= model_digests(whisper=config.whisper)
    inputs = {"kind": kind, "config": config, "digests": digests}
    parts = [*checkpoint.parts(path), *variety_parts(config.damage)]
    return inputs, describe_code(__name__, [*parts, *(METRICS[name] for name in config.metrics)])


def chosen_metrics(kind: str, config: EvalConfig) -> dict[str, Any]:
    """The options of each, checked and with their defaults filled in."""
    return METRICS.resolve_all(config.metrics or DEFAULT_METRICS[kind])


def _run(
    config: EvalConfig, inputs: dict[str, Any], code: Code, accelerator: Accelerator
) -> Results:
    folder, path = Path(config.output), _locate(config)
    choices = {key: vars(config)[key] for key in ("lookahead_ms", "restore_acoustic", "precision")}
    enhancer = avste.load(path, accelerator.device, **choices) if path else None
    systems = Systems(config, enhancer, accelerator)
    metrics = [METRICS[name](name, options, systems) for name, options in config.metrics.items()]
    with closing(systems.outcomes()) as batches:
        rows = [row for outcomes in batches for row in _rows(outcomes, metrics)]
    order = {tuple(condition): place for place, condition in enumerate(systems.groups)}
    rows = _add_up_draws(gather_object(rows))
    rows.sort(key=lambda row: (order[row["source"], row["snr_db"]], row["id"]))
    skipped = dict(sorted(gather_object(list(systems.skipped.items()))))
    report_skipped(skipped, any_left=bool(rows))

    about = {
        "name": config.name or _name(config, path),
        **inputs,
        **{key: value for metric in metrics for key, value in metric.about.items()},
        # Stored, so that a report needs none of the metrics' classes.
        "metrics": {
            metric.name: {
                "title": metric.title or metric.name,
                "percent": metric.percent,
                "lower_is_better": metric.lower_is_better,
            }
            for metric in metrics
            if metric.shown
        },
        "model": enhancer and enhancer.network.config,
        "lookahead_ms": enhancer and _finite(enhancer.lookahead_ms),
        "skipped": skipped,
        "code": code,
    }
    results = Results(folder, as_json(about), rows)
    if accelerator.is_main_process:
        results.about["examples"] = save_examples(systems, folder)
        results.about["fields"] = _fields(systems, results)
        results.write()
    accelerator.wait_for_everyone()
    return results


def _rows(outcomes: list[Outcome], metrics: list[Metric]) -> list[dict[str, Any]]:
    rows: list[dict[str, Any]] = [
        {"id": outcome.clip.target_id, **outcome.condition._asdict(), MIMI: {}, MODEL: {}}
        for outcome in outcomes
    ]
    for metric in metrics:
        for row, scores in zip(rows, metric.score_batch(outcomes), strict=True):
            row |= scores | {system: row[system] | scores[system] for system in (MIMI, MODEL)}
    return rows


def _add_up_draws(rows: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """One row for a clip in a condition. It keeps the texts of its first draw."""
    merged: dict[tuple[Any, ...], dict[str, Any]] = {}
    for row in rows:
        first = merged.setdefault((row["id"], row["source"], row["snr_db"]), row)
        for system in (MIMI, MODEL) if first is not row else ():
            for name, counts in row[system].items():
                if isinstance(counts, list):
                    before = first[system].get(name, (0, 0))
                    first[system][name] = [a + b for a, b in zip(before, counts, strict=True)]
    return list(merged.values())


def _fields(systems: Systems, results: Results) -> Fields:
    scored, scenes = set(results.ids), systems.examples.scenes
    clips = [clip for clip in systems.clips if clip.target_id in scored]
    if not scenes:
        return clip_fields(clips, results.manifest)
    fields: Fields = {clip.id: {"id": clip.id, "seconds": clip.seconds} for clip in clips}
    for clip in clips if systems.config.draws == 1 else ():  # each draw has its own speaker
        if speaker := scenes.make(clip, 0, with_video=False).clip.speaker:
            fields[clip.id]["speaker"] = speaker
    return fields


def _locate(config: EvalConfig) -> Path | None:
    return None if config.checkpoint is None else checkpoint.locate(config.checkpoint)


def _name(config: EvalConfig, path: Path | None) -> str:
    if path is None:
        return Path(str(config.enhanced)).resolve().name
    notes = [path.stem]
    if path.name in (checkpoint.RUN_CHECKPOINT, checkpoint.SHARED_CHECKPOINT):
        given = str(config.checkpoint)
        notes = [path.resolve().parent.name if Path(given).exists() else given]
    notes += [f"within {config.lookahead_ms:g} ms"] if config.lookahead_ms is not None else []
    notes += [f"video {name}" for name in config.damage.video]
    notes += ["semantic only"] if not config.restore_acoustic else []
    notes += [config.precision] if config.precision != "fp32" else []
    return ", ".join(notes)


def _finite(value: float) -> float | None:
    return None if value == float("inf") else value
