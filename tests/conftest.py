import lzma
import os
from pathlib import Path

import hypothesis
import numpy as np
import pytest
from helpers import SHARED, TINY_TRAINING

from avste.cli import main
from avste.codec.mimi import load_mimi
from avste.demo.corpus import write_corpus
from avste.hardware import tune_process
from avste.media.audio import read_audio
from avste.media.video import read_mouths

hypothesis.settings.register_profile(
    "quick", max_examples=25, deadline=None, derandomize=True, database=None
)
hypothesis.settings.load_profile("quick")


@pytest.fixture(scope="session", autouse=True)
def private_cache(tmp_path_factory):
    os.environ["AVSTE_CACHE"] = str(tmp_path_factory.mktemp("cache"))
    tune_process()


@pytest.fixture(autouse=True)
def in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="session")
def mimi():
    return load_mimi()


@pytest.fixture(scope="session")
def shared():
    if not SHARED.is_dir():
        pytest.skip("the reference vectors and real data are not beside the checkout")
    return SHARED


@pytest.fixture(scope="session")
def vectors(shared, tmp_path_factory):
    """The reference checkpoints, unpacked, and their inputs and outputs."""
    folder = tmp_path_factory.mktemp("vectors")
    found = {path.stem: dict(np.load(path)) for path in (shared / "vectors").glob("*.npz")}
    for path in (shared / "vectors").glob("*.xz"):
        found[path.stem] = folder / path.stem
        found[path.stem].write_bytes(lzma.decompress(path.read_bytes()))
    return found


@pytest.fixture(scope="session")
def corpus(tmp_path_factory):
    """A miniature of the demo's corpus: files in `raw/`, manifests in `data/`."""
    folder = tmp_path_factory.mktemp("corpus")
    write_corpus(folder / "raw", {"train": 6, "valid": 2, "test": 3})
    for layout, source, name in (
        ("videos", "clips", "own"),
        ("audio", "noise", "noise"),
        ("audio", "speech", "speech"),
    ):
        main(["prepare", layout, f"{folder}/raw/{source}", f"{folder}/data/{name}", "--workers=1"])
    return folder


@pytest.fixture(scope="session")
def own(corpus):
    """The overrides that point a command at that corpus."""
    return ["data=own", f"data.root={corpus}/data"]


@pytest.fixture(scope="session")
def trained(own, tmp_path_factory):
    """The folder of a finished run of the default model, at a tiny size."""
    folder = tmp_path_factory.mktemp("runs") / "tiny"
    main(["train", *TINY_TRAINING, *own, f"output={folder}"])
    return folder


@pytest.fixture(scope="session")
def clip(corpus):
    """One clip of 2.4 s: its two files, its 16 kHz audio and its mouths."""
    video = sorted(Path(corpus, "raw/clips/test").glob("*.mp4"))[0]
    audio = video.with_suffix(".wav")
    return {
        "video": video,
        "wav": audio,
        "audio": read_audio(audio),
        "mouth": read_mouths(video).frames,
    }
