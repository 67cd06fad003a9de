"""The live page in a real Chromium, whose camera and microphone are files.

A busy machine makes the page skip sound, so these tests wait for states and never count on a pace.
"""

import json
import re
import threading
import time
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest
import soundfile
from benchmarks import browser
from benchmarks.dialogue import write_random_moshi
from benchmarks.drawn_face import talking_face
from benchmarks.live import locate
from helpers import write_recording
from live_server import running
from playwright.sync_api import expect, sync_playwright

import avste
from avste.media.audio import read_audio, write_audio
from avste.media.resample import resample
from avste.media.video import read_frames
from avste.web import sounds
from avste.web.conversation import load_moshi
from avste.web.faces import Trackers
from avste.web.pipeline import Pipeline

pytestmark = pytest.mark.skipif(not browser.find_chromium(), reason="there is no Chromium on PATH")

PATIENCE_S = 300
VOICE = 0.4 * sounds.generate("voice")[:32000]
MARKUP = "<img src=x onerror=alert(1)>"


@pytest.fixture(scope="module")
def chromium(tmp_path_factory):
    folder = tmp_path_factory.mktemp("devices")
    write_audio(folder / "microphone.wav", VOICE, 16000)
    camera = browser.write_camera(folder / "camera.y4m", talking_face(VOICE))
    expect.set_options(timeout=1000 * PATIENCE_S)
    with sync_playwright() as playwright:
        yield browser.launch(playwright, camera, folder / "microphone.wav")


@pytest.fixture(scope="module")
def parts(tmp_path_factory):
    folder = tmp_path_factory.mktemp("moshi")
    with closing(Trackers()) as trackers:
        write_random_moshi(folder, width=32, layers=2)
        enhancer = avste.load()
        yield Pipeline(enhancer, load_moshi(str(folder), enhancer.device)), trackers


@pytest.fixture
def server(parts):
    with running(*parts, max_streams=2, name=MARKUP) as server:
        yield server


@pytest.fixture
def open_page(chromium):
    """Opens pages, none of which may raise an error or ask for anything from another host."""
    pages, faults = [], []

    def open_page(url, allowed=True):
        page, own = browser.new_page(chromium, allowed), "/".join(url.split("/")[:3])
        pages.append(page)
        page.set_default_timeout(1000 * PATIENCE_S)
        page.on("pageerror", lambda error: faults.append(error))
        page.on("console", lambda m: "Content Security" in m.text and faults.append(m.text))
        page.on("request", lambda r: own in r.url or faults.append(r.url))
        page.goto(url)
        return page

    yield open_page
    for page in pages:
        page.close()
    assert not faults


def choose_file(page, button, path):
    with page.expect_file_chooser() as chooser:
        page.click(button)
    chooser.value.set_files(path)


def wait_for_steps(page, count):
    goal = page.evaluate("probe.answers") + count
    page.wait_for_function("goal => probe.answers >= goal", arg=goal)


def download(page, *names):
    channels = []
    for name in names:
        with page.expect_download() as saved:
            page.click(f"#downloads [value={name}]")
        audio, rate = soundfile.read(saved.value.path(), dtype="float32")
        assert (rate, saved.value.suggested_filename) == (24000, f"avste-{name}.wav")
        channels.append(audio)
    return channels


def eventually(check):
    deadline_s = time.monotonic() + PATIENCE_S
    while not check():
        assert time.monotonic() < deadline_s
        time.sleep(0.2)


def loudest(audio, samples):
    pieces = audio[: len(audio) // samples * samples].reshape(-1, samples)
    return pieces[pieces.std(axis=1).argmax()]


def played(page):
    """The last 0.4 s from the loudspeaker."""
    return np.float32(json.loads(page.evaluate("probe.json(probe.played().samples)")))[-9600:]


def plays(page, name, unlike):
    """Whether the loudspeaker gives the very samples of one channel, and not another's."""
    piece = loudest(played(page), 960)
    own, other = (locate(piece, audio)[1] for audio in download(page, name, unlike))
    return own > 0.9999 > other


def contains(page, sound, likeness=0.9):
    """Whether the model's input has lately held this sound of 16 kHz."""
    (raw,) = download(page, "raw")
    return locate(loudest(raw[-24000:], 1920), resample(sound, 16000, 24000))[1] > likeness


def test_a_camera_session_shows_the_mouth_and_plays_the_chosen_sound(open_page, server):
    page = open_page(server.url)
    expect(page.locator("#model")).to_contain_text(MARKUP)
    page.click("#use-camera")
    page.wait_for_selector("#lips[d]", state="attached")
    wait_for_steps(page, 6)
    eventually(lambda: contains(page, VOICE))
    assert not played(page).any()  # muted at first, since loudspeakers would feed back
    delay_ms, *parts_ms = page.evaluate("probe.shown()")
    assert delay_ms == pytest.approx(sum(parts_ms), abs=2)
    assert delay_ms > parts_ms[0] == 227

    page.check("[name=mix][value=fan]")
    page.fill("#mix-level", "-28")
    expect(page.locator("#activity")).to_have_text("Cleaning, with the lips")
    for name, other in (("raw", "enhanced"), ("enhanced", "raw")):
        page.check(f"[name=listen][value={name}]")
        eventually(lambda name=name, other=other: plays(page, name, unlike=other))
    for canvas in ("#crop", "#before", "#after", "#tokens"):
        shades = "c => new Set(c.getContext('2d').getImageData(0, 0, 800, 96).data).size"
        assert page.eval_on_selector(canvas, shades) > 2

    page.click("#stop")
    assert page.evaluate("probe.stream.getTracks().every(track => track.readyState == 'ended')")
    eventually(lambda: not server.scheduler.tabs)


def test_a_file_without_a_face_comes_back_as_the_api_enhances_it(open_page, server):
    noisy, blank = VOICE + 0.1 * sounds.generate("fan")[:32000], np.full((64, 64), 90, np.uint8)
    path = Path(f"{MARKUP}.webm")
    write_recording(path, [blank] * 50, resample(noisy, 16000, 48000), ("libvpx", "libopus"))
    page = open_page(server.url, allowed=False)
    choose_file(page, "#use-file", path)
    expect(page.locator("#source-name")).to_have_text(path.name)
    expect(page.locator("#notices")).to_contain_text("No face is in view")
    eventually(lambda: contains(page, noisy, likeness=0.8))
    page.click("#stop")
    raw, enhanced = download(page, "raw", "enhanced")
    whole = server.scheduler.pipeline.enhancer.enhance_with_confidence(raw, 24000).audio.numpy()
    settled = slice(len(raw) - 3 * 1920)  # the server saw the future of the last tokens
    assert (enhanced - whole)[settled].std() < 0.02 * (enhanced - raw)[settled].std()


def test_a_real_face_in_a_file(open_page, server, shared):
    source = shared / "data/raw/grid/s1/bbbm1s.mpg"
    audio = resample(0.5 * read_audio(source), 16000, 48000)
    path = write_recording(Path("a.mp4"), list(read_frames(source)), audio, ("libx264", "aac"))
    page = open_page(server.url)
    page.check("[name=mix][value=rain]")
    choose_file(page, "#use-file", path)
    expect(page.locator("#activity")).to_have_text("Cleaning, with the lips")
    eventually(lambda: plays(page, "enhanced", unlike="raw"))


def test_ones_own_file_or_recording_is_mixed_in(open_page, server):
    page, other = open_page(server.url), sounds.generate("rain")[:16000]
    page.clock.install()
    write_audio(Path(f"{MARKUP}.wav"), other, 16000)
    write_audio(Path("silent.wav"), 0 * other, 16000)
    page.click("#use-camera")
    wait_for_steps(page, 6)
    choose_file(page, "#choose-sound", "silent.wav")
    expect(page.locator("#notices")).to_contain_text("silent.wav is silent")
    choose_file(page, "#choose-sound", f"{MARKUP}.wav")
    expect(page.locator("#own")).to_have_text(f"{MARKUP}.wav")
    page.fill("#mix-level", "-15")
    eventually(lambda: contains(page, other, likeness=0.6))

    page.click("#record-talker")
    wait_for_steps(page, 12)
    page.clock.run_for(8000)
    expect(page.locator("#own")).to_have_text("Your recording")


def test_talking_to_moshi_from_one_of_two_tabs_and_a_third_is_refused(open_page, server):
    first, second, third = (open_page(server.url) for _ in range(3))
    first.check("[name=talk][value=enhanced]")
    first.click("#use-camera")
    eventually(lambda: first.evaluate("probe.answers") > 3)
    eventually(lambda: plays(first, "agent", unlike="enhanced"))
    first.check("[name=talk][value=raw]")
    eventually(lambda: not server.scheduler.tabs[0].inbox.talk.enhanced)

    second.check("[name=talk][value=raw]")
    second.click("#use-camera")
    expect(second.locator("#notices")).to_contain_text("another tab is talking to it")
    expect(second.locator("[name=talk][value=off]")).to_be_checked()
    expect(second.locator("#activity-detail")).to_contain_text("2 tabs share it")
    third.click("#use-camera")
    expect(third.locator("#notices")).to_contain_text("it is full")
    expect(third.locator("#use-camera")).to_be_enabled()


def test_a_refused_camera_a_bad_file_and_plain_http_get_plain_messages(open_page, server):
    page = open_page(server.url, allowed=False)
    page.click("#use-camera")
    expect(page.locator("#notices")).to_contain_text("not allowed to use the camera")
    Path(f"{MARKUP}.mp4").write_text("no video")
    choose_file(page, "#use-file", f"{MARKUP}.mp4")
    expect(page.locator("#notices")).to_contain_text(f"cannot play {MARKUP}.mp4")
    page.add_init_script("Object.defineProperty(window, 'isSecureContext', { value: false })")
    page.reload()
    expect(page.locator("#notices")).to_contain_text("only on localhost or over HTTPS")


def test_a_slow_server_and_a_lost_connection_are_said_and_outlived(open_page, parts, monkeypatch):
    pipeline, step = parts[0], parts[0].step
    with running(*parts) as server, monkeypatch.context() as patch:
        patch.setattr(pipeline, "step", lambda blocks: time.sleep(0.2) or step(blocks))
        page = open_page(server.url)
        page.click("#use-camera")
        expect(page.locator("#notices")).to_contain_text("The server cannot keep up")
        answering = threading.Event()
        server.thread.submit(answering.wait, PATIENCE_S)
        expect(page.locator("#notices")).to_contain_text("The server is not answering")
        answering.set()
    expect(page.locator("#notices")).to_contain_text("connection to the server was lost")
    with running(*parts, port=server.port, name="Another model"):
        expect(page.locator("#model")).to_contain_text("Another model")
        expect(page.locator("#delay")).to_have_text(re.compile(r"\d+"))
        expect(page.locator("#notices")).not_to_contain_text("was lost")


# The worklet's own code, on a clock that the test drives. Each sample holds its block's number.
PLAYBACK = """async (roundTripsMs) => {
  let Processor;
  window.sampleRate = 24000;
  window.AudioWorkletProcessor = class { port = { postMessage() {} } };
  window.registerProcessor = (name, made) => (Processor = made);
  await import("./worklet.js");
  const processor = new Processor({ processorOptions: { blockSamples: 1920 } });
  const outputs = [0, 1, 2].map(() => [new Float32Array(128)]);
  const waitsMs = roundTripsMs.map(() => null);
  for (let now = 0, next = 0; now < 1920 * (roundTripsMs.length + 20); now += 128) {
    for (; now >= 1920 * (next + 1) + 24 * roundTripsMs[next]; next++) {
      processor.receive({ time: 1920 * next, sound: new Int16Array(1920).fill(next + 1) });
    }
    processor.process([[]], outputs);
    const block = outputs[0][0][0] * 32768 - 1;
    if (Number.isInteger(block) && block >= 0) waitsMs[block] ??= now / 24 - 80 * (block + 1);
  }
  return waitsMs;
}"""


def test_playback_waits_no_longer_than_it_must_and_recovers_from_a_stall(open_page, server):
    stall = range(1200, 30, -80)  # the answers of 1.2 s come all at once
    waits_ms = open_page(server.url).evaluate(PLAYBACK, [*[30] * 20, *stall, *[30] * 80])
    assert 30 <= waits_ms[10] <= 45
    assert waits_ms[20:25] == [None] * 5
    assert max(filter(None, waits_ms)) <= 500 + 80  # a block may start to play in its middle
    assert waits_ms[-10:] == pytest.approx([waits_ms[10]] * 10)


def test_the_microphones_queue_is_measured_by_correlation(open_page, server):
    measure = """async ([fresh, old]) => (await import("./microphone.js")).lead(fresh, old, 2000)"""
    page, noise = open_page(server.url), np.random.default_rng(0).normal(size=9000).tolist()
    assert page.evaluate(measure, [noise[700:4796], noise[:4096]]) == 700
    assert page.evaluate(measure, [noise[4904:], noise[:4096]]) == 0
    assert page.evaluate(measure, [[0] * 4096] * 2) == 0
