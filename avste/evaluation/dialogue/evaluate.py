"""`avste eval dialogue`: mix, generate, transcribe, score and judge. Each stage resumes."""

import hashlib
import json
import logging
from contextlib import nullcontext
from dataclasses import asdict
from pathlib import Path
from typing import Any

from accelerate import Accelerator

from avste.data.fingerprints import input_digests, model_digests
from avste.data.manifest import Clip
from avste.data.reader import Reader
from avste.dialogue.moshi import check_installed
from avste.errors import InputError
from avste.evaluation.dialogue.config import DialogueConfig
from avste.evaluation.dialogue.generate import Generator
from avste.evaluation.dialogue.judge import Judge, Verdict
from avste.evaluation.dialogue.parakeet import transcribe_samples
from avste.evaluation.dialogue.prompts import Prompt, choose_clips, write_prompts
from avste.evaluation.dialogue.turns import score_sample
from avste.evaluation.results import SUMMARY_FILE, Results
from avste.io.jobs import JobFolder, claim_settings, digest
from avste.io.provenance import Code, code_change, describe_code
from avste.model.checkpoint import locate, parts
from avste.rates import TOKEN_MS
from avste.runtime import distributed

log = logging.getLogger(__name__)

VERSION = 1


def evaluate_dialogue(config: DialogueConfig) -> Results | None:
    """The results, unless `until` stops short of them or this is not the first process."""
    folder, reader = Path(config.output), Reader(config.data.memory_mb)
    clips = choose_clips(
        reader.manifest(config.data.manifest(config.split)), config.clips, config.ids
    )
    judge = Judge(config.judge, folder / "judge") if config.judge.enabled else None
    if judge and not any(clip.text for clip in clips):
        raise InputError(f"the judge needs what the user said, and {clips[0].id} has no text")
    if "generate" in config.stages:
        check_installed()

    accelerator = distributed.start(config.device)
    job = JobFolder(folder, "settings.json")
    job.exists()  # refuses a folder of other files before the lock is put there
    with job.lock() if accelerator.is_main_process else nullcontext():
        return _run(config, clips, reader, judge, accelerator)


def _run(
    config: DialogueConfig,
    clips: list[Clip],
    reader: Reader,
    judge: Judge | None,
    accelerator: Accelerator,
) -> Results | None:
    folder, stages = Path(config.output), config.stages
    digests = input_digests(config.data, config.noise, config.conditions.sources, config.split)
    digests |= model_digests(moshi=config.moshi, recogniser=config.recogniser)
    digests["ids"] = hashlib.sha256(json.dumps([clip.id for clip in clips]).encode()).hexdigest()
    with accelerator.main_process_first():
        _claim(config, digests)
        history = _record_code(config)
        prompts, skipped = write_prompts(config, clips, reader)
        if "generate" in stages and config.enhanced:
            _check_enhanced(config, prompts)
    share = prompts[accelerator.process_index :: accelerator.num_processes]
    if "generate" in stages:
        replies = (folder / s / p.place / "output.wav" for s in config.systems for p in prompts)
        if judge and accelerator.is_main_process and not all(map(Path.exists, replies)):
            judge.check()
        generator = Generator(config, reader, accelerator.device)
        for system in reversed(config.systems):  # PersonaPlex first, before Moshi fills the GPU
            generator.run(system, share)
        del generator
    if "transcribe" in stages:
        samples = [folder / system / prompt.place for system in config.systems for prompt in share]
        lead_in_s = config.lead_in_tokens * TOKEN_MS / 1000
        transcribe_samples(samples, config.recogniser, accelerator.device, lead_in_s)
    accelerator.wait_for_everyone()
    if "score" not in stages or not accelerator.is_main_process:
        return None

    rows = [_score(config, prompt) for prompt in prompts]
    if judge:
        _judge(judge, rows, config.systems)
    about = {
        "name": folder.resolve().name,
        "kind": "dialogue",
        "config": asdict(config),
        "digests": digests,
        "systems": config.systems,
        "skipped": skipped,
        "code": history[-1],
        "earlier_code": history[:-1],
    }
    results = Results(folder, about, rows)
    results.write()
    return results


def _claim(config: DialogueConfig, digests: dict[str, str]) -> None:
    """Systems may be added to a folder later, but none may change what it has begun."""
    shared = ("split", "lead_in_tokens", "tail_tokens", "protocol", "seed", "moshi", "recogniser")
    settings = {name: vars(config)[name] for name in shared} | {"noise": config.noise}
    claim_settings(Path(config.output), settings, VERSION, digests)
    own: dict[str, dict[str, Any]] = {
        "avste": {
            "checkpoint": config.checkpoint and digest(locate(config.checkpoint)),
            "lookahead_ms": config.lookahead_ms,
            "restore_acoustic": config.restore_acoustic,
        },
        "enhanced": {"folder": config.enhanced},
        "personaplex": {"voice": config.personaplex.voice, "prompt": config.personaplex.prompt},
    }
    for system in own.keys() & config.systems:
        claim_settings(Path(config.output, system), own[system], VERSION)


def _record_code(config: DialogueConfig) -> list[Code | None]:
    """Each code that has written into the folder, with this one last."""
    folder, code = Path(config.output), describe_code(__name__, parts(config.checkpoint))
    job = JobFolder(folder, "code.json")
    history: list[Code | None] = [None] if (folder / "mixtures").exists() else []
    if (folder / job.record).exists():
        history = job.read(VERSION)["history"]
    changed = bool(history) and code_change(history[-1], code)
    if changed and (folder / SUMMARY_FILE).exists():
        job.check_finished_by(history[-1], code, config.accept_other_code)
    if changed or not history:
        history.append(code)
        job.write(VERSION, {"history": history})
    if len(history) > 1:
        log.warning("Some of the files in %s were made by other code.", folder)
    return history


def _check_enhanced(config: DialogueConfig, prompts: list[Prompt]) -> None:
    """The waveform enhancer's files must be there, and those that have a reply must not change."""
    paths = {prompt.place: Path(str(config.enhanced), prompt.file_name) for prompt in prompts}
    if absent := [path for path in paths.values() if not path.is_file()]:
        mixtures = Path(config.output, "mixtures")
        raise InputError(f"{absent[0]} is missing; run the enhancer over {mixtures}, keeping names")
    job = JobFolder(Path(config.output, "enhanced"), "inputs.json")
    stored = job.read(VERSION)["digests"] if (job.path / job.record).exists() else {}
    digests = {path.name: digest(path) for path in paths.values()}
    answered = [p.name for place, p in paths.items() if (job.path / place / "output.wav").exists()]
    job.check_inputs(digests | stored, {name: digests[name] for name in answered})
    job.write(VERSION, {"digests": stored | digests})


def _score(config: DialogueConfig, prompt: Prompt) -> dict[str, Any]:
    row: dict[str, Any] = {"id": prompt.clip.id, **prompt.condition._asdict()}
    row |= {"reference": prompt.clip.text, "place": prompt.place.as_posix()}
    for system in config.systems:
        turn = score_sample(Path(config.output, system, prompt.place), config.rules)
        row[system] = {"text": turn.text, "tor": [int(turn.taken), 1]}
        if turn.latency_s is not None:
            row[system]["latency"] = [round(turn.latency_s, 4), 1]
    return row


def _judge(judge: Judge, rows: list[dict[str, Any]], systems: list[str]) -> None:
    replies = [(row["reference"], row[s]) for row in rows for s in systems if row[s]["tor"][0]]
    rated = iter(judge.rate([(said, reply["text"]) for said, reply in replies if said]))
    verdicts = [
        next(rated) if said else Verdict(None, "the clip has no text") for said, _ in replies
    ]
    for (_, reply), verdict in zip(replies, verdicts, strict=True):
        reply |= {"reason": verdict.reason}
        reply |= {"unjudged": [1, 1]} if verdict.score is None else {"judge": [verdict.score, 1]}
    if unscored := sum(verdict.score is None for verdict in verdicts):
        log.warning("The judge gave no usable score for %d of %d replies.", unscored, len(verdicts))
