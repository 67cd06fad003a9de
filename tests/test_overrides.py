"""A path with any characters works in an override, or the error shows how to quote it."""

import json
import shlex
from pathlib import Path

import pytest
import soundfile
from helpers import avste, refusal
from hypothesis import example, given
from hypothesis import strategies as st
from saving import sweep

from avste.cli.settings import settings
from avste.data.config import MixConfig
from avste.data.manifest import read_manifest
from avste.errors import InputError


def advised(message):
    """The argument that a shell passes when the user types what the message shows."""
    (argument,) = shlex.split(message.split(", write ", 1)[1])
    return argument


@given(st.text("aé日,=[](){}'\" #&;:*", max_size=6))
@example("(1)")
@example('\\"')
def test_any_path_is_taken_as_typed_or_as_the_error_shows(middle):
    path = f"runs/a{middle}z"
    try:
        config = settings(MixConfig, "mix", [f"output={path}"])
    except InputError as error:
        assert "," in middle
        config = settings(MixConfig, "mix", [advised(str(error))])
    assert config.output == path


@pytest.mark.parametrize("name", ["café (lr=0.1) [2]", "a,b", "[é]"])
def test_a_command_reads_and_writes_such_paths(name):
    Path(name).mkdir()
    soundfile.write(f"{name}/a.wav", sweep(0.2), 16000)
    Path(name, "a.jsonl").write_text(json.dumps({"audio": "a.wav"}))
    command = ["mix", "data=own", "conditions.sources=[]"]
    paths = [f"data.test={name}/a.jsonl", f"output={name}/sets"]
    if not name.startswith("café"):
        paths = [advised(refusal(*command, path)) for path in paths]
    avste(*command, *paths)
    assert read_manifest(f"{name}/sets/test.jsonl")[0].audio == str(Path(name, "a.wav").resolve())


def test_several_values_without_a_sweep_name_its_flag():
    assert "seed=1,2 needs -m" in refusal("mix", "seed=1,2")
