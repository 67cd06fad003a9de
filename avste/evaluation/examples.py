"""A few clips to watch and hear, saved beside the results."""

from pathlib import Path
from typing import Any

import numpy as np

from avste.codec.cache import Cache, fill
from avste.data.config import CLEAN
from avste.data.manifest import Clip
from avste.data.mixing import Condition
from avste.errors import UnusableClip
from avste.evaluation.systems import Systems
from avste.media.audio import write_audio
from avste.media.video import write_mouths
from avste.rates import SAMPLE_RATE


def save_examples(systems: Systems, folder: Path) -> list[dict[str, Any]]:
    """Clips spread over the manifest, clean and under each source at the SNR nearest to 0 dB.

    They are chosen by position, so every system that is given these mixtures keeps the same ones.
    """
    nearest = sorted(systems.groups, key=lambda condition: -abs(condition.snr_db or 0))
    chosen = {condition.source: condition for condition in nearest}.values()
    examples: list[dict[str, Any]] = []
    for condition in sorted(chosen, key=lambda condition: condition.source != CLEAN):
        indices = systems.groups[condition]
        count = min(systems.config.examples, len(indices))
        for clip in (systems.clips[indices[n * len(indices) // count]] for n in range(count)):
            try:
                examples.append(
                    _save(systems, clip, condition, folder, f"examples/{len(examples)}")
                )
            except UnusableClip:
                continue  # the evaluation has counted it
    return examples


def _save(
    systems: Systems, clip: Clip, condition: Condition, folder: Path, stem: str
) -> dict[str, Any]:
    """`before` is the mixture. `mimi` and `after` are the two systems' codes, decoded."""
    example, mixture, speech, _ = systems.examples.make(clip, condition=condition)
    request = Cache.of(systems.mimi).request(mixture, SAMPLE_RATE, ("codes",), True)
    (plain,) = fill(systems.mimi, [request])
    traces: dict[str, list[float] | None] = {"confidence": None, "gate": None}
    if systems.enhancer:
        enhanced = systems.enhancer.enhance_with_confidence(mixture, SAMPLE_RATE, *example.mouths)
        codes, traces = enhanced.codes, enhanced.traces()
    else:
        assert systems.folder is not None
        codes = systems.folder.read([clip], [len(mixture)], condition)[0].codes

    sounds = {} if np.array_equal(speech, mixture) else {"clean": speech}
    sounds["before"] = mixture
    sounds["mimi"], sounds["after"] = (systems.decode(c.cpu()) for c in (plain["codes"], codes))
    files = {role: f"{stem}-{role}.wav" for role in sounds}
    for role, sound in sounds.items():
        write_audio(folder / files[role], sound[: len(mixture)], SAMPLE_RATE)
    if example.mouths.present.any():
        files["mouth"] = f"{stem}-mouth.mp4"
        write_mouths(folder / files["mouth"], example.mouths)
    return {"id": clip.target_id, "text": clip.text, **condition._asdict(), "files": files} | traces
