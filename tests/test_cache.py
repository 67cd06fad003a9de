"""A damaged, full or read-only cache costs time, and never changes a result."""

import logging
import resource
from contextlib import contextmanager
from pathlib import Path

import pytest
from helpers import TINY_TRAINING, avste
from saving import sweep
from tqdm import tqdm

from avste.codec.cache import Cache, fill
from avste.duplex.data import speech
from avste.errors import InputError
from avste.evaluation.whisper import Whisper
from avste.io import entries


@pytest.fixture(params=["mimi", "whisper", "speech"])
def compute(request, mimi, monkeypatch):
    """A function that returns a result through one of the three users of the cache."""
    monkeypatch.setenv("AVSTE_CACHE", "cache")
    if request.param == "speech":
        return lambda: speech.speak("Hello.", "en_US-ljspeech-medium").tolist()
    if request.param == "whisper":
        whisper = Whisper("openai/whisper-tiny", mimi)
        # The model is slow, and what it says is not the subject here.
        monkeypatch.setattr(whisper, "_run", lambda clips: [f"{len(c)} samples" for c in clips])
        return lambda: whisper.transcribe([sweep(0.2)])
    cache = Cache(Path("cache"))

    def encode():
        request = cache.request(sweep(0.2), 16000, ("codes", "latent"), recurs=True)
        return [x.tolist() for x in fill(mimi, [request])[0].values()]

    return encode


@contextmanager
def full_disk():
    """The system fails every write beyond a file's fourth byte."""
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (4, limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)


def stored():
    return {path: path.read_bytes() for path in Path("cache").rglob("*") if path.is_file()}


def test_an_entry_that_is_damaged_at_the_same_length_is_computed_again(compute):
    right, files = compute(), stored()
    assert files
    for path, data in files.items():
        path.write_bytes(data[:-8] + bytes([data[-8] ^ 1]) + data[-7:])
        assert compute() == right
        assert stored() == files


def test_a_full_or_unwritable_cache_is_named_once_and_the_job_goes_on(compute, monkeypatch):
    said, handler = [], logging.Handler()
    handler.emit = lambda record: said.append(record.getMessage())
    monkeypatch.setattr(entries.log, "handlers", [handler])
    monkeypatch.setattr(entries.log, "propagate", False)
    monkeypatch.setattr(entries, "_warned", False)
    Path("cache").touch()  # no folder can be made here, even by root
    without_folder = compute()
    Path("cache").unlink()
    with full_disk():
        without_room = compute()
    assert not stored()
    assert without_folder == without_room == compute()
    assert len(said) == 1
    assert "AVSTE_CACHE" in said[0]


def test_the_cache_stays_within_its_limit_with_what_others_have_stored(monkeypatch):
    monkeypatch.setenv("AVSTE_CACHE", "cache")
    monkeypatch.setenv("AVSTE_CACHE_GB", str(100.5 * entries.BLOCK_BYTES / 1e9))
    for n in range(200):
        entries.write_entry(Path(f"cache/ours/{n}"), b"entry")
        if n == 10:
            Path("cache/theirs").write_bytes(bytes(50 * entries.BLOCK_BYTES))
    assert len(stored()) == 51
    monkeypatch.setenv("AVSTE_CACHE_GB", "lots")
    with pytest.raises(InputError, match="number of gigabytes"):
        entries.write_entry(Path("cache/more"), b"entry")


def test_a_run_says_where_the_cache_is_and_what_it_will_take(own, monkeypatch, capsys):
    monkeypatch.setenv("AVSTE_CACHE", "cache")
    scenes = ["variety.scenes=null", "variety.speech_share=0", "trainer.batch_frames=400"]
    avste("train", *TINY_TRAINING, *own, *scenes, "trainer.steps=1", "output=run")
    size = tqdm.format_sizeof(entries.used_bytes(Path("cache")), "B")
    assert f"keeps {size} in the cache, cache, whose limit is 25 GB" in capsys.readouterr().err
