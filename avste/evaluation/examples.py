"""A few clips to watch and hear, saved beside the results."""

from pathlib import Path
from typing import Any

from avste.data.config import CLEAN
from avste.errors import UnusableClip
from avste.evaluation.systems import Systems
from avste.media.audio import write_audio
from avste.media.video import write_mouths
from avste.rates import MIMI_SAMPLE_RATE, SAMPLE_RATE


def save_examples(systems: Systems, folder: Path) -> list[dict[str, Any]]:
    """The first clips, clean and under each source at the SNR nearest to 0 dB."""
    if (enhancer := systems.enhancer) is None:
        return []
    nearest = sorted(systems.groups, key=lambda condition: -abs(condition.snr_db or 0))
    chosen = {condition.source: condition for condition in nearest}.values()
    examples: list[dict[str, Any]] = []
    for condition in sorted(chosen, key=lambda condition: condition.source != CLEAN):
        for index in systems.groups[condition][: systems.config.examples]:
            clip, stem = systems.clips[index], f"examples/{len(examples)}"
            try:
                example, audio, *_ = systems.examples.make(clip, condition=condition)
            except UnusableClip:
                continue  # the evaluation has counted it
            mouths = example.mouths
            enhanced = enhancer.enhance_with_confidence(audio, SAMPLE_RATE, *mouths)
            files = {"before": f"{stem}-before.wav", "after": f"{stem}-after.wav"}
            write_audio(folder / files["before"], audio, SAMPLE_RATE)
            decoded = enhancer.decode(enhanced.codes).cpu().numpy()
            write_audio(folder / files["after"], decoded, MIMI_SAMPLE_RATE)
            if mouths.present.any():
                files["mouth"] = f"{stem}-mouth.mp4"
                write_mouths(folder / files["mouth"], mouths)
            about = {"id": clip.target_id, "text": clip.text, **condition._asdict()}
            examples.append(about | {"files": files} | enhanced.traces())
    return examples
