"""The user's side of each dialogue: which clips, in which noise, and where their files go."""

import hashlib
import logging
import random
import re
from pathlib import Path
from typing import NamedTuple

from avste.data.manifest import Clip
from avste.data.mixing import Condition, Mixer
from avste.data.reader import Reader
from avste.errors import InputError, UnusableClip
from avste.evaluation.dialogue.config import DialogueConfig
from avste.evaluation.results import report_skipped
from avste.io.text import read_text
from avste.media.audio import write_audio
from avste.rates import SAMPLE_RATE

log = logging.getLogger(__name__)

# The ids that the authors publish, as dataset_reproduction/lrs3_dialog_test in bellagodiva/av-ste.
AUTHORS_CLIPS = Path(__file__).with_name("lrs3_clips.txt")
DRAW = "draw"  # for `ids`: their method, which depends on the manifest's order
MIN_FRAMES, MAX_FRAMES, DRAW_SEED = 75, 250, 42


class Prompt(NamedTuple):
    clip: Clip
    condition: Condition

    @property
    def place(self) -> Path:
        """`<condition>/<ID>`: a task folder of Full-Duplex-Bench, and a sample in it."""
        return Path(_plain(str(self.condition)), _plain(self.clip.id))

    @property
    def file_name(self) -> str:
        """Of its mixture. They share one flat folder, which any waveform enhancer can read."""
        return "--".join(self.place.parts) + ".wav"


def choose_clips(clips: list[Clip], count: int, ids: str | None) -> list[Clip]:
    """The clips that `ids` lists; by default the authors' own in LRS3, and else their draw."""
    known = {clip.id.removeprefix("test/"): clip for clip in clips}
    theirs = _read_ids(AUTHORS_CLIPS)
    found = [known[id] for id in theirs if id in known]
    if ids is None and count == len(theirs) and len(found) > count / 2:
        if len(found) < count:
            log.warning("The manifest has only %d of the authors' %d clips.", len(found), count)
        chosen = found
    elif ids and ids != DRAW:
        wanted = _read_ids(Path(ids))
        if absent := [id for id in wanted if id not in known]:
            raise InputError(
                f"{ids} lists {len(absent)} ids that the manifest lacks; first: {absent[0]}"
            )
        chosen = [known[id] for id in wanted]
    else:
        eligible = [clip for clip in clips if MIN_FRAMES <= clip.frames <= MAX_FRAMES]
        drawn = random.Random(DRAW_SEED).sample(range(len(eligible)), min(count, len(eligible)))
        chosen = [eligible[index] for index in sorted(drawn)]
    if not chosen:
        if ids and ids != DRAW:
            raise InputError(f"{ids} lists no ids")
        raise InputError("no clip lasts 3 to 10 s; list some with ids=")
    if any(clip.condition for clip in chosen):
        raise InputError("dialogue mixes its own noise; give it a manifest of clean clips")
    return chosen


def _read_ids(path: Path) -> list[str]:
    lines = [line.strip().removeprefix("test/") for line in read_text(path).splitlines()]
    return list(dict.fromkeys(filter(None, lines)))


def write_prompts(
    config: DialogueConfig, clips: list[Clip], reader: Reader
) -> tuple[list[Prompt], dict[str, str]]:
    """Write the mixtures that all systems get. Returns them, and why any clip was skipped."""
    mixer, prompts = Mixer(config.noise, config.split, reader), []
    conditions = mixer.open_grid(config.conditions)
    # A bad video would otherwise end the job after the dialogue model has started.
    skipped = _unreadable_videos(clips, reader) if config.checkpoint else {}
    clips = [clip for clip in clips if clip.id not in skipped]
    for condition in conditions:
        for prompt in (Prompt(clip, condition) for clip in clips):
            path = Path(config.output, "mixtures", prompt.file_name)
            try:
                if not path.exists():
                    write_audio(
                        path, mixer.mix(prompt.clip, condition=condition).audio, SAMPLE_RATE
                    )
                prompts.append(prompt)
            except UnusableClip as error:
                skipped[prompt.clip.id] = str(error)
    report_skipped(skipped, any_left=bool(prompts))
    return prompts, skipped


def _unreadable_videos(clips: list[Clip], reader: Reader) -> dict[str, str]:
    """The reason for each clip whose mouths cannot be read, by id."""
    reasons = {}
    for clip in clips:
        try:
            reader.mouths(clip, clip.samples)
        except UnusableClip as error:
            reasons[clip.id] = str(error)
    return reasons


def _plain(name: str) -> str:
    """One safe part of a path. Where characters had to go, a digest keeps names apart."""
    plain = re.sub(r"[^A-Za-z0-9_-]", "_", name)[:80]
    return plain if plain == name else f"{plain}-{hashlib.sha256(name.encode()).hexdigest()[:8]}"
