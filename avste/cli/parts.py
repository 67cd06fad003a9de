"""`avste parts`."""

import inspect
import json
from argparse import Namespace
from dataclasses import MISSING, fields, is_dataclass
from typing import Any

import avste.evaluation.evaluate  # noqa: F401  (with all that it imports, it registers our parts)
from avste.data.augmentation import AUGMENTATIONS
from avste.evaluation.metrics import METRICS
from avste.model.fusion import FUSIONS
from avste.model.heads import HEADS
from avste.model.mask import MASKS
from avste.model.video import VIDEO_FRONT_ENDS
from avste.options.registry import Registry
from avste.training.losses import LOSS_TERMS

CHOSEN_BY: dict[str, Registry[Any]] = {
    "model.video.name=NAME": VIDEO_FRONT_ENDS,
    "model.mask.name=NAME": MASKS,
    "fusion.name=NAME": FUSIONS,
    "model.head.name=NAME": HEADS,
    "+loss.terms.NAME=WEIGHT": LOSS_TERMS,
    "+variety.audio.NAME=SHARE, or under variety.noise, .video or .features": AUGMENTATIONS,
    "metrics=[NAME,...]": METRICS,
}


def run(arguments: Namespace) -> None:
    for override, registry in CHOSEN_BY.items():
        print(f"{registry.kind.capitalize()}s ({override})")
        for name, part in registry.items():
            summary = inspect.cleandoc(part.__doc__ or "").partition("\n")[0]
            print(f"  {name}: {summary}")
            for option in fields(part.Options) if is_dataclass(part.Options) else ():
                default = "..." if option.default is MISSING else json.dumps(option.default)
                print(f"      {option.name}={default}")
        print()
