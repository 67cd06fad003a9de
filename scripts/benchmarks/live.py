"""`avste live` in Chromium, with files as its camera and microphone.

The delay is found by correlating what the page plays with what its microphone gave, so it does
not rest on the page's own figure, which is reported beside it.
"""

import json
import statistics
import tempfile
import time
from argparse import Namespace
from itertools import islice
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from playwright.sync_api import Page, sync_playwright

from avste.errors import InputError
from avste.media.audio import Audio, read_audio, write_audio
from avste.media.resample import resample
from avste.media.video import read_frames
from avste.rates import FPS, SAMPLE_RATE
from avste.web.sounds import generate
from benchmarks import browser
from benchmarks.drawn_face import talking_face

CLIP_S = 8
SETTLING_S = 5  # the page's buffer follows the last 4 s, which at first hold its own start
PROBES, PROBE_S = 7, 2.2
MIN_CORRELATION = 0.5


def run(arguments: Namespace) -> dict[str, Any]:
    with tempfile.TemporaryDirectory() as folder, sync_playwright() as playwright:
        chromium = browser.launch(playwright, *_devices(Path(folder), arguments.video))
        page = browser.new_page(chromium)
        start_s = time.perf_counter()
        with browser.serve() as (url, _):
            figures: dict[str, Any] = {"listening_s": time.perf_counter() - start_s}
            page.goto(url)
            page.click("#use-camera")
            page.wait_for_function("() => probe.answers > 0")
            page.wait_for_selector("#lips[d]", state="attached")
            figures["working_page_s"] = time.perf_counter() - start_s

            start_s = time.perf_counter()
            page.check("[name=listen][value=enhanced]")
            time.sleep(SETTLING_S)
            figures["at_start"] = _delays(page)
            time.sleep(max(0, start_s + 60 * arguments.minutes - time.perf_counter()))
            figures["minutes"] = (time.perf_counter() - start_s) / 60
            figures["at_end"] = _delays(page)
            return figures | {"late_share": page.evaluate("probe.late / probe.answers")}


def _devices(folder: Path, video: Path | None) -> tuple[Path, Path]:
    if video is None:
        audio = 0.5 * generate("voice")
        pictures = talking_face(audio)
    else:
        audio, frames = read_audio(video, seconds=CLIP_S), islice(read_frames(video), CLIP_S * FPS)
        pictures = [
            cv2.merge([frame] * 3).astype(np.uint8) for frame in frames if frame is not None
        ]
    write_audio(folder / "microphone.wav", audio, SAMPLE_RATE)
    return browser.write_camera(folder / "camera.y4m", pictures), folder / "microphone.wav"


def _delays(page: Page) -> dict[str, Any]:
    """Medians over the probes in which the sound was found."""
    probes = json.loads(page.evaluate("wanted => probe.several(wanted)", [PROBES, PROBE_S]))
    measured = [(delay_ms(probe["heard"], probe["played"]), probe["shown"]) for probe in probes]
    if not (found := [(ms, shown) for ms, shown in measured if ms is not None]):
        raise InputError("what the page played was never like what its microphone gave")
    delays_ms, shown = zip(*found, strict=True)
    names = ("total", "model", "compute", "buffer", "devices")
    return {
        "delay_ms": statistics.median(delays_ms),
        "longest_ms": max(delays_ms),
        "probes": len(delays_ms),
        "shown_ms": dict(zip(names, np.median(shown, axis=0).tolist(), strict=True)),
    }


def delay_ms(heard: dict[str, Any], played: dict[str, Any]) -> float | None:
    """Between two stretches of `probe.js`, or None if the second is not found in the first."""
    whole, part = (
        resample(np.array(x["samples"], np.float32), x["rate"], SAMPLE_RATE)
        for x in (heard, played)
    )
    start, correlation = locate(part, whole)
    if correlation < MIN_CORRELATION:
        return None
    after_ms = 1000 * (len(whole) - start - len(part)) / SAMPLE_RATE
    return float(played["end_ms"] - (heard["end_ms"] - after_ms))


def locate(part: Audio, whole: Audio) -> tuple[int, float]:
    """Where in `whole` the `part` starts, and their normalised correlation there."""
    spectrum = np.fft.rfft(whole) * np.fft.rfft(part, len(whole)).conj()
    products = np.fft.irfft(spectrum, len(whole))[: len(whole) - len(part) + 1]
    energy = np.concatenate([[0], np.cumsum(np.square(whole, dtype=np.float64))])
    energies = (energy[len(part) :] - energy[: -len(part)]) * np.square(part).sum()
    correlations = products / np.sqrt(energies + 1e-9)
    return int(correlations.argmax()), float(correlations.max())
