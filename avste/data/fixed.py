"""`avste mix`: writing mixtures down, as audio files and a manifest."""

import hashlib
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path

from avste.data.claim import Origin, media_folder
from avste.data.config import MixConfig
from avste.data.fingerprints import input_digests
from avste.data.layouts.common import media_path
from avste.data.manifest import Clip
from avste.data.mixing import Condition, Mixer
from avste.data.prepare import Summary, prepare
from avste.data.reader import Reader
from avste.data.tasks import Kept, Task
from avste.errors import InputError
from avste.io.provenance import describe_code
from avste.media.audio import write_audio
from avste.rates import SAMPLE_RATE


def write_mixtures(config: MixConfig) -> Summary:
    """The very mixtures that training or evaluation would make on the fly, in 16 bits."""
    reader, output = Reader(config.data.memory_mb), Path(config.output).resolve()
    manifest = config.data.manifest(config.split)
    clips, mixer = reader.manifest(manifest), Mixer(config.noise, config.split, reader)
    if any(clip.condition for clip in clips):
        raise InputError(f"{manifest} already lists mixtures")
    if any(clip.start_s is not None for clip in clips):
        raise InputError(f"{manifest} uses start_s; only whole files can be mixed on disk")
    copies = config.copies or (1 if config.split == "train" else None)
    sets: dict[str, tuple[int, Condition | None]]
    if copies:
        mixer.open()
        sets = {f"copy{epoch}": (epoch, None) for epoch in range(copies)}
    else:
        sets = {str(condition): (0, condition) for condition in mixer.open_grid(config.conditions)}
    media, code = media_folder(output), describe_code(__name__)
    # With the code in each key, a job that other code left unfinished starts again.
    version = hashlib.sha256(repr(code["files"]).encode()).hexdigest()[:12]
    tasks = [
        Task(f"{version}/{id}", partial(_write, mixer, clip, id, epoch, condition, media), id)
        for name, (epoch, condition) in sets.items()
        for clip in clips
        for id in [f"{name}/{clip.id}"]
    ]
    inputs = input_digests(config.data, config.noise, list(mixer.pools), config.split)
    settings = vars(config) | {"output": None, "accept_other_code": None}
    return prepare(tasks, output, settings, origin=Origin(inputs, code, config.accept_other_code))


def _write(
    mixer: Mixer, clip: Clip, id: str, epoch: int, condition: Condition | None, media: Path
) -> Iterator[Kept]:
    mixture = mixer.mix(clip, epoch, condition)
    source, snr_db = mixture.condition
    mixed = replace(clip, id=id, condition=source, snr_db=snr_db)
    if snr_db is not None:
        path = media_path(media / "audio", id, ".flac")
        write_audio(path, mixture.audio, SAMPLE_RATE)
        mixed = replace(mixed, audio=str(path), clean=clip.audio, gain=mixture.gain)
    yield Kept(mixer.split, mixed)
