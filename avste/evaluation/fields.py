"""What a manifest says of each clip, by which a report resamples and divides the clips."""

from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from typing import Any

from avste.data.manifest import Clip, clip_row

Fields = dict[str, dict[str, Any]]  # by clip id, then by the name of the field


def clip_fields(clips: Iterable[Clip], manifest: str) -> Fields:
    """Each field that has one value, with the user's own. A mixture counts as its target."""
    folder, fields = Path(manifest).resolve().parent, {}
    for clip in clips:
        target = replace(clip, id=clip.target_id, audio=clip.clean or clip.audio)
        row = clip_row(replace(target, condition=None, snr_db=None, clean=None, gain=None), folder)
        row = row.get("extra", {}) | row
        fields[target.id] = {k: v for k, v in row.items() if isinstance(v, str | int | float)}
    return fields
