"""Input past a stated limit is refused at once, and no file leads anywhere that it should not."""

import json
import os
import socket
import struct
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from helpers import ROOT, avste, refusal, write_video
from safetensors import safe_open
from safetensors.torch import load_file, save_file

SHIPPED = ROOT / "checkpoints/grid.safetensors"
# Decoding any of these inputs would take far more memory or processor time than this allows.
CAPPED = """
import json, resource, sys
import psutil
import avste.cli.enhance, avste.cli.prepare, avste.live.enhancer
from avste.cli import main
from avste.codec.mimi import load_mimi

load_mimi()
used = psutil.Process()
resource.setrlimit(resource.RLIMIT_DATA, [used.memory_info().data + 400 * 2**20] * 2)
resource.setrlimit(resource.RLIMIT_CPU, [int(sum(used.cpu_times()[:2])) + 20] * 2)
for command in json.load(sys.stdin):
    try:
        main(command)
    except SystemExit as stop:
        print(stop.code)
"""
UNWAITING = "import time; time.sleep = lambda _: None; from avste.cli import main; main()"


def silence(path, seconds, rate=8000):
    """A sparse 8-bit WAV, which takes no room on disk."""
    size = seconds * rate
    header = struct.pack(
        "<4sI8sIHHIIHH4sI",
        b"RIFF",
        36 + size,
        b"WAVEfmt ",
        16,
        1,
        1,
        rate,
        rate,
        1,
        8,
        b"data",
        size,
    )
    path.parent.mkdir(exist_ok=True)
    path.write_bytes(header)
    os.truncate(path, len(header) + size)
    return str(path)


def reshaped(name, section, **changes):
    with safe_open(SHIPPED, "pt") as file:
        description = json.loads(file.metadata()["avste"])
    (description["model"][section] if section else description["model"]).update(changes)
    save_file(load_file(SHIPPED), name, {"avste": json.dumps(description)})
    return name


@pytest.mark.skipif(sys.platform != "linux", reason="the cap on memory is Linux's")
def test_refusals_are_quick_under_a_cap_on_memory_and_time(clip):
    sound = clip["audio"][None, :1280]
    write_video(Path("wide.mkv"), [np.zeros((6000, 8192), np.uint8)], audio=sound)
    write_video(Path("late.mkv"), list(clip["mouth"][:2]), [0, 90_000], audio=sound)
    silence(Path("corpus/long.wav"), 20 * 3600)
    cases = {
        "longer than 24 hours": [silence(Path("long.wav"), 25 * 3600)],
        "hours: late.mkv": ["late.mkv"],
        "larger than 8K": ["wide.mkv"],
        "fewer tensors": [clip["wav"], "--checkpoint", reshaped("deep", "size", layers=60_000)],
        "does not fit": [clip["wav"], "--checkpoint", reshaped("fat", "size", width=60_000)],
        "past_frames is": [clip["wav"], "--checkpoint", reshaped("old", None, past_frames=10**9)],
    }
    common = ["enhance", "--checkpoint", SHIPPED, "--output", "a.wav"]
    commands = {cause: [*map(str, [*common, *rest])] for cause, rest in cases.items()}
    commands["longer than 60 minutes"] = ["prepare", "audio", "corpus", "out"]
    done = subprocess.run(
        [sys.executable, "-c", CAPPED],
        input=json.dumps([*commands.values()]),
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr
    for cause, line in zip(commands, done.stdout.splitlines(), strict=True):
        assert cause in line


def test_without_the_hub_one_line_says_what_to_do(clip, tmp_path):
    with socket.socket() as unheard:  # ours, and never listening
        unheard.bind(("127.0.0.1", 0))
        hub = {"HF_ENDPOINT": f"http://127.0.0.1:{unheard.getsockname()[1]}", "NO_PROXY": "*"}
        hub |= {"HF_HOME": str(tmp_path), "HF_HUB_CACHE": str(tmp_path)}
        command = ["enhance", clip["wav"], "--checkpoint", SHIPPED, "--output", "a.wav"]
        done = subprocess.run(
            [sys.executable, "-c", UNWAITING, *command],
            env=os.environ | hub,
            capture_output=True,
            text=True,
        )
    (line,) = done.stderr.splitlines()
    assert done.returncode == 1
    assert all(part in line for part in ("kyutai/mimi", "AVSTE_MIMI"))


def test_a_manifest_opens_no_address_and_writes_nothing_outside_the_output(clip, own, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as server:
        server.setblocking(False)
        address = f"http://127.0.0.1:{server.getsockname()[1]}/a.mp4"
        Path("far.jsonl").write_text(json.dumps({"audio": address}))
        assert "missing file" in refusal("mix", *own, "data.test=far.jsonl", "output=far")
        with pytest.raises(BlockingIOError):
            server.accept()

    ids = ["../../../up", f"{tmp_path}/absolute", "a/../../b"]
    rows = [{"id": id, "audio": str(clip["wav"]), "video": str(clip["video"])} for id in ids]
    Path("near.jsonl").write_text("\n".join(map(json.dumps, rows)))
    options = [*own, "data.test=near.jsonl", "conditions.sources=[noise]", "conditions.snr_db=[0]"]
    avste("mix", *options, "output=a/b/c/d/mixed")
    avste("eval", "tokens", *options, f"checkpoint={SHIPPED}", "examples=3", "output=a/b/c/d/eval")
    written = {path for path in Path().rglob("*") if path.suffix in (".flac", ".wav", ".mp4")}
    assert len(written) > 6
    assert {path.parts[4] for path in written} == {"mixed", "eval"}
