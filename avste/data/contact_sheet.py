"""A picture of some clips' mouth crops, so that they can be checked by eye."""

from pathlib import Path

import cv2
import numpy as np

from avste.data.manifest import Clip
from avste.data.splits import by_hash
from avste.io.atomic import replacing
from avste.media.video import Image, read_mouths
from avste.rates import MOUTH_PIXELS

ROWS, COLUMNS, LABEL_PIXELS = 24, 10, 18


def write_contact_sheet(path: Path, clips: list[tuple[Clip, float]]) -> None:
    """A row of evenly spaced frames for some clips, each given with its share of mouths.

    Half of the rows are the clips with the lowest shares, and the others a fixed sample.
    """
    by_id = {clip.id: (clip, share) for clip, share in clips}
    shuffled = by_hash(by_id)
    lowest = sorted(shuffled, key=lambda id: by_id[id][1])[: ROWS // 2]
    chosen = list(dict.fromkeys([*lowest, *shuffled[:ROWS]]))[:ROWS]
    sheet = np.vstack([_row(*by_id[id]) for id in chosen])
    with replacing(path) as partial:
        partial.write_bytes(cv2.imencode(path.suffix, sheet)[1].tobytes())


def _row(clip: Clip, share: float) -> Image:
    frames = read_mouths(str(clip.video), frames=clip.frames).frames
    label = np.full((LABEL_PIXELS, COLUMNS * MOUTH_PIXELS), 255, np.uint8)
    text = f"{share:.0%}  {clip.id}"
    cv2.putText(label, text, (4, 13), cv2.FONT_HERSHEY_SIMPLEX, 0.45, (0,), 1, cv2.LINE_AA)
    picks = np.linspace(0, len(frames) - 1, COLUMNS).round().astype(int)
    return np.vstack([label, np.hstack(list(frames[picks]))])
