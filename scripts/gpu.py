"""Every GPU test and figure within ten minutes, with random weights and no network.

Each part has a time limit and a log of its own, so one that fails or hangs loses no other.
"""

import argparse
import json
import os
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import torch
import transformers

from avste.cli import user_facing
from avste.io.atomic import write_text
from avste.io.jobs import claim_folder
from avste.runtime.hardware import pick_device

ROOT = Path(__file__).resolve().parents[1]
VERSION = 1
TOTAL_S = 570
CHECK = ["-m", "avste", "check", "device=cuda"]
TEST_REPORT = "tests.xml"


def parts(output: Path) -> dict[str, tuple[float, list[str]]]:
    """Python's arguments for each, with its share of the time. What one leaves goes to the rest."""
    report = f"--junitxml={output / TEST_REPORT}"
    tests = ["-m", "pytest", str(ROOT / "tests/gpu"), "-v", "--numprocesses=4", report]
    stream = [str(ROOT / "scripts/benchmark.py"), "stream", "--device=cuda", "--steps=30", "--json"]
    return {
        "train_eager": (0.17, [*CHECK, "trainer.compile=false"]),
        "tests": (0.26, [*tests, "--override-ini=junit_family=xunit1"]),
        "stream": (0.15, stream),
        "train": (0.28, CHECK),
        "train_paper": (0.14, [*CHECK, "model=paper"]),  # it reuses what `train` has compiled
    }


def write_random_mimi(folder: Path) -> None:
    torch.manual_seed(0)
    model = transformers.MimiModel(transformers.MimiConfig(num_quantizers=8))
    for name, buffer in model.named_buffers():
        if name.endswith("embed_sum"):  # the codebooks start as zeros
            buffer.normal_(std=0.3)
    model.save_pretrained(folder)


def run_part(arguments: list[str], limit_s: float, log: Path, scratch: Path) -> dict[str, Any]:
    """Its exit status, or None if its time ran out, and the JSON that it has printed last."""
    offline = {
        "HF_HUB_OFFLINE": "1",
        "AVSTE_MIMI": scratch / "mimi",
        "AVSTE_CACHE": scratch / "cache",
    }
    environment = os.environ | {name: str(value) for name, value in offline.items()}
    start, status = time.monotonic(), None
    with log.open("w") as file:
        process = subprocess.Popen(
            [sys.executable, "-u", *arguments],
            cwd=scratch,  # where no corpus lies
            env=environment,
            stdout=file,
            stderr=file,
            start_new_session=True,
        )
        try:
            status = process.wait(limit_s)
        except subprocess.TimeoutExpired:
            pass
        finally:
            if process.poll() is None:
                os.killpg(process.pid, signal.SIGKILL)  # with its workers
                process.wait()
    printed = [line for line in log.read_text().splitlines() if line.startswith('{"')]
    figures = json.loads(printed[-1]) if printed else None
    return {"status": status, "seconds": round(time.monotonic() - start), "figures": figures}


def read_test_report(path: Path) -> dict[str, Any]:
    """The counts, and the figures that tests have recorded."""
    suite = next(ElementTree.parse(path).iter("testsuite"))
    figures = {name: int(suite.attrib[name]) for name in ("tests", "failures", "errors", "skipped")}
    for recorded in suite.iter("property"):
        figures |= json.loads(recorded.attrib["value"])
    return figures


def run_all(output: Path, chosen: dict[str, tuple[float, list[str]]]) -> dict[str, Any]:
    deadline, results = time.monotonic() + TOTAL_S, dict[str, Any]()
    shares_left = sum(share for share, _ in chosen.values())
    with tempfile.TemporaryDirectory() as scratch:
        write_random_mimi(Path(scratch, "mimi"))
        for name, (share, arguments) in chosen.items():
            limit_s = (deadline - time.monotonic()) * share / shares_left
            shares_left -= share
            print(f"{name}: up to {limit_s:.0f} s", flush=True)
            results[name] = run_part(arguments, limit_s, output / f"{name}.log", Path(scratch))
            if name == "tests" and results[name]["status"] in (0, 1):
                results[name]["figures"] = read_test_report(output / TEST_REPORT)
            write_text(output / "gpu.json", json.dumps({"version": VERSION} | results, indent=2))
    return results


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("output", type=Path, metavar="DIR", help="for gpu.json and the logs")
    parser.add_argument("--only", action="append", choices=parts(Path()), help="these parts")
    arguments = parser.parse_args()
    with user_facing():
        pick_device("cuda")
        claim_folder(output := arguments.output.resolve(), ".avste-gpu")
        chosen = {k: v for k, v in parts(output).items() if k in (arguments.only or [k])}
        results = run_all(output, chosen)
    print(json.dumps(results))
    if failed := [name for name, result in results.items() if result["status"] != 0]:
        sys.exit(f"These failed or ran out of time: {', '.join(failed)}. {output} has their logs.")


if __name__ == "__main__":
    main()
