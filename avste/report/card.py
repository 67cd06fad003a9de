"""An enhancer's model card. Names from its run are reduced to characters that cannot act."""

import math
import re
from collections.abc import Iterable, Sequence
from dataclasses import replace
from importlib.metadata import version
from typing import Any

from huggingface_hub import ModelCardData

from avste.evaluation.results import Results
from avste.model import checkpoint
from avste.model.network import Network, model_parts
from avste.report.comparison import Comparison, Entry
from avste.report.tables import summary_table
from avste.training.origin import public_name

TRAINER_OPTIONS = ("optimizer", "learning_rate", "schedule", "batch_frames", "best_metric")
# The options of an evaluation that are worth a word where they have another value.
USUAL_EVALUATION = {
    "protocol": "ours",
    "draws": 1,
    "restore_acoustic": True,
    "precision": "fp32",
    "audio": "intact",
    "video": "intact",
}


def model_card(
    network: Network,
    notes: dict[str, Any],
    results: Sequence[Results],
    license: str | None = None,
    repository: str | None = None,
) -> str:
    """`notes` are the checkpoint's, with its `origin`."""
    metadata = ModelCardData(
        license=license,
        library_name="avste",
        pipeline_tag="audio-to-audio",
        tags=["speech-enhancement", "audio-visual", "mimi"],
    )
    origin = notes["origin"]
    unknown = "The checkpoint came without a record of its run."
    sections = {
        "Use": _use(network, repository),
        "Results": "\n".join(map(_results, results)) or "No evaluation was shared with it.",
        "Data": _data(origin["data"]) if origin else unknown,
        "Settings": _settings(network, notes),
        "Terms": _terms(license, origin and origin["settings"]["init"]),
    }
    parts = [
        f"---\n{metadata.to_yaml()}\n---",
        f"# {repository.partition('/')[2] if repository else 'An AV-STE model'}",
        "This model reads a speaker's lips to restore noisy "
        "[Mimi](https://huggingface.co/kyutai/mimi) speech tokens, before a dialogue model such as "
        f"Moshi hears them. It was shared with avste {version('avste')}.",
        *(f"## {title}\n\n{text.strip()}" for title, text in sections.items()),
    ]
    return "\n\n".join(parts) + "\n"


def _use(network: Network, repository: str | None) -> str:
    name = repository or "OWNER/NAME"
    text = (
        "```python\nimport avste\n\n"
        f'enhancer = avste.load("{name}")  # its name on the hub, or a folder with these files\n'
        "stream = enhancer.stream(sample_rate=16000)\n"
        "codes = stream.push(audio, mouth)  # int64 [8, tokens]\n```\n\n"
        f"```sh\navste enhance call.mp4 --checkpoint {name} --output call.wav\n```"
    )
    if own := [p.__name__ for p in model_parts(network.config) if p.__module__[:6] != "avste."]:
        text += f"\n\nIt needs parts that avste does not have, so register {_codes(own)} first."
    return text


def _results(results: Results) -> str:
    config = results.about["config"]
    snrs_db = sorted({c.snr_db for c in results.conditions if c.snr_db is not None}, reverse=True)
    said = [f"{len(results.ids)} {'scenes' if config.get('scenes') else 'clips'}"]
    said += [f"SNRs of {', '.join(f'{snr_db:g}' for snr_db in snrs_db)} dB"] if snrs_db else []
    for option, usual in USUAL_EVALUATION.items():
        if (value := config.get(option, usual)) != usual:
            # An augmentation's own options may hold paths, so only its name is given.
            said.append(f"{option} {_codes(value if isinstance(value, dict | list) else [value])}")
    # Its own name is often that of the run's folder, which can hold any override.
    comparison = Comparison([Entry(results, "This model")])
    # A table's note names the manifest's folder.
    tables = [replace(summary_table(comparison, m), note="").markdown() for m in results.metrics]
    heading = _code(public_name(results.manifest, config["data"]["root"]))
    return "\n".join(
        [f"### {heading}\n\n{'; '.join(said)}. Brackets hold 95% intervals.\n", *tables]
    )


def _data(corpora: Iterable[dict[str, Any]]) -> str:
    rows = [
        [
            _plain(corpus["use"]).capitalize()
            + (f" ({_code(corpus['name'])})" if corpus["name"] else ""),
            _code(corpus["manifest"]),
            _plain(corpus.get("clips", "")),
            f"{corpus['seconds'] / 60:.2f}" if "seconds" in corpus else "",
            _plain(corpus.get("speakers") or ""),
        ]
        for corpus in corpora
    ]
    return _table(["Use", "Manifest", "Clips", "Minutes", "Speakers"], rows)


def _settings(network: Network, notes: dict[str, Any]) -> str:
    model, lookahead_ms = network.config, network.lookahead_ms
    parts = {name: vars(model)[name] for name in ("video", "mask", "fusion", "head")}
    millions = sum(parameter.numel() for parameter in network.parameters()) / 1e6
    rows = {
        "Size": f"{millions:.3g} million parameters",
        "Encoder": _pairs({"layers": model.size.layers, "width": model.size.width}),
        "Parts": _pairs({name: part.name for name, part in parts.items() if part}),
        "Look-ahead": f"{lookahead_ms:g} ms" if math.isfinite(lookahead_ms) else "Unbounded",
        "Restores": "All eight codes" if network.changes_acoustic_codes else "The semantic token",
    }
    if steps := notes.get("averaged_steps"):
        known = f", at steps {_codes(steps)}" if all(steps) else ""
        rows["Weights"] = f"The mean of {len(steps)} checkpoints{known}"
    elif "step" in notes:
        rows["Weights"] = f"From step {_plain(notes['step'])}"
    if not notes["origin"]:
        return _table(["Setting", "Value"], rows.items())
    settings = notes["origin"]["settings"]
    trainer, noise, variety = settings["trainer"], settings["noise"], settings["variety"]
    length = "steps" if trainer["steps"] else "epochs"
    shares = {name: source["share"] for name, source in noise["sources"].items() if source["share"]}
    augmentations = [name for k in ("audio", "noise", "video") for name in variety.get(k, ())]
    rows |= {
        "Started from": _code(settings["init"]) if settings["init"] else "Random weights",
        "Trainer": _pairs({k: trainer[k] for k in (length, *TRAINER_OPTIONS) if k in trainer}),
        "Loss": _pairs({k: term.get("weight", 1) for k, term in settings["loss"]["terms"].items()}),
        "Mixtures": _pairs({"clean": noise["clean_share"], **shares})
        + f", at {noise['min_snr_db']:g} to {noise['max_snr_db']:g} dB",
        "Augmentations": _codes(augmentations) or "None",
        "Seed": _plain(settings["seed"]),
    }
    return _table(["Setting", "Value"], rows.items()) + "\n\n`config.json` holds every option."


def _terms(license: str | None, init: str | None) -> str:
    text = f"The weights are under {_code(license)}." if license else "No licence has been stated."
    text += " The terms of the training data, and of any weights that it started from, apply too."
    if init in (
        checkpoint.AV_HUBERT_FILE,
        checkpoint.AUTHORS_REPOSITORY,
        *checkpoint.AUTHORS_FILES,
    ):
        text += " It derives from AV-HuBERT, whose licence allows non-commercial research only."
    return text


def _table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    return "\n".join(f"| {' | '.join(row)} |" for row in [header, ["---"] * len(header), *rows])


def _pairs(values: dict[str, Any]) -> str:
    return _codes(f"{name}={value}" for name, value in values.items())


def _codes(values: Iterable[Any]) -> str:
    return ", ".join(map(_code, values))


def _code(value: Any) -> str:
    return "`" + re.sub(r"[^\w ./=+()-]", "?", str(value)) + "`"


def _plain(value: Any) -> str:
    return re.sub(r"[^a-zA-Z\d ]", "?", str(value))
