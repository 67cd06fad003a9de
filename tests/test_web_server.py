"""The live page's server, over real connections on loopback."""

import asyncio
import json
import signal
import ssl
import subprocess
import threading
import urllib.request
from contextlib import asynccontextmanager, closing
from pathlib import Path

import aiohttp
import cv2
import numpy as np
import psutil
import pytest
from benchmarks.browser import serve
from benchmarks.drawn_face import talking_face
from helpers import MASKED, network, refusal
from live_server import running

from avste.live.enhancer import Enhancer
from avste.web import access
from avste.web.faces import Trackers
from avste.web.inbox import MAX_WAITING_BLOCKS
from avste.web.pipeline import Pipeline
from avste.web.protocol import MAX_MESSAGE_BYTES, pack, split

NOISE = np.random.default_rng(0).integers(-3000, 3000, 1920, np.int16)


@pytest.fixture(scope="module")
def parts():
    with closing(Trackers()) as trackers:
        yield Pipeline(Enhancer(network(MASKED))), trackers


@pytest.fixture
def server(parts):
    with running(*parts, max_streams=2) as server:
        yield server


def block(index):
    return pack({"type": "block", "time": 1920 * index}, NOISE.tobytes())


def frame(picture, time=0, suffix=".jpg"):
    return pack({"type": "frame", "time": time}, cv2.imencode(suffix, picture)[1].tobytes())


async def answer(socket):
    return json.loads(split(await socket.receive_bytes(timeout=300))[0])


@asynccontextmanager
async def tab(server, first="ready"):
    async with (
        aiohttp.ClientSession() as client,
        client.ws_connect(f"{server.url}stream", origin=server.origin) as socket,
    ):
        assert (await answer(socket))["type"] == first
        yield socket


async def until(condition):
    async with asyncio.timeout(300):
        while not condition():
            await asyncio.sleep(0.01)


def status(url, **headers):
    """Of a request for a file, or for a WebSocket if that is what `url` names."""

    async def ask():
        async with aiohttp.ClientSession(headers=headers) as client:
            try:
                async with (client.ws_connect if url.endswith("stream") else client.get)(
                    url
                ) as got:
                    return getattr(got, "status", 101)
            except aiohttp.WSServerHandshakeError as error:
                return error.status

    return asyncio.run(ask())


def test_only_its_own_page_under_a_loopback_name_may_connect(server):
    stream = f"{server.url}stream"
    assert status(server.url) == 200
    assert status(stream, Origin=server.origin) == 101
    assert status(stream, Host="localhost:9000", Origin="http://localhost:9000") == 101  # by SSH
    for origin in ("http://other.test", f"http://127.0.0.1:{server.port + 1}", "null"):
        assert status(stream, Origin=origin) == status(server.url, Origin=origin) == 403
    assert status(stream) == 403
    for host in ("other.test", "localhost.other.test", "127.0.0.1.other.test", "localhost:x"):
        assert status(server.url, Host=host) == 403
        assert status(stream, Host=host, Origin=f"http://{host}") == 403


def test_it_serves_only_the_pages_files_and_bars_other_hosts(server):
    for path in ("server.py", "..%2Fserver.py", "sounds/none.wav"):
        assert status(server.url + path) == 404
    with urllib.request.urlopen(server.url) as page:
        assert page.headers["Content-Security-Policy"].startswith("default-src 'self';")


def test_any_address_but_loopback_needs_a_token(parts):
    assert access.token_for("127.0.0.1") is access.token_for("::1") is None
    tokens = [access.token_for(address) for address in ("0.0.0.0", "::", "192.0.2.1")]
    assert len(set(tokens)) == 3
    assert min(map(len, tokens)) >= 32
    with running(*parts, token=tokens[0]) as server:
        assert status(server.url, Host="gpu.test") == 200
        assert status(f"{server.url}stream", Origin=server.origin) == 101
        assert status(f"{server.url}stream", Origin="http://other.test") == 403
        for path in ("", "about.json", "stream", "é/", f"{tokens[1]}/", f"{tokens[1]}/stream"):
            assert status(f"{server.origin}/{path}", Origin=server.origin) == 403


@pytest.mark.parametrize(
    ("message", "reason"),
    [
        ("text", "must be binary"),
        (b"", "no valid header"),
        (pack({"type": "block", "time": float("nan")}), "no valid header"),
        (pack({"type": "block", "time": 0}, b"abc"), "1920 samples"),
        (frame(np.zeros((8, 8), np.uint8), suffix=".png"), "must be a JPEG"),
        (frame(np.zeros((8, 641), np.uint8)), "at most 640 pixels"),
        (frame(np.zeros((64, 64), np.uint8))[:-40], "must be a JPEG"),
        (bytes(MAX_MESSAGE_BYTES + 1), None),
    ],
    ids=["text", "empty", "nan", "short", "png", "wide", "cut", "large"],
)
def test_a_bad_message_ends_its_own_stream_with_a_reason(server, message, reason):
    async def scenario():
        async with tab(server) as bad:
            await (bad.send_str if isinstance(message, str) else bad.send_bytes)(message)
            assert reason is None or reason in (await answer(bad))["reason"]
            assert (await bad.receive()).type != aiohttp.WSMsgType.BINARY
        async with tab(server) as good:
            await good.send_bytes(block(0))
            assert (await answer(good))["type"] == "step"

    asyncio.run(scenario())


def test_a_face_gives_lips_for_the_blocks_of_its_time(server):
    face = talking_face(NOISE.astype(np.float32))[0]

    async def scenario():
        async with tab(server) as socket:
            await socket.send_bytes(frame(face[..., ::-1]))
            lips = np.array((await answer(socket))["lips"])
            assert np.abs(lips.mean(0) * (640, 480) - (320, 312)).max() < 12
            for index, used in ((0, True), (10, False)):
                await socket.send_bytes(block(index))
                assert (await answer(socket))["lips"] is used

    asyncio.run(scenario())


def test_tabs_share_a_pass_skip_what_piles_up_and_are_limited(server, monkeypatch):
    pipeline, tabs, passes = server.scheduler.pipeline, server.scheduler.tabs, []
    step, free = pipeline.step, threading.Event()

    def held_step(blocks):
        passes.append(len(blocks))
        free.wait(300)
        return step(blocks)

    monkeypatch.setattr(pipeline, "step", held_step)

    async def scenario():
        async with tab(server) as first, tab(server) as second:
            await first.send_bytes(block(-1))
            await until(lambda: passes)
            for index in range(20):
                for socket in (first, second):
                    await socket.send_bytes(block(index))
            await until(lambda: all(t.inbox.skipped == 20 - MAX_WAITING_BLOCKS for t in tabs))
            free.set()
            answers = [await answer(second) for _ in range(MAX_WAITING_BLOCKS)]
            assert [each["time"] // 1920 for each in answers] == [17, 18, 19]
            assert passes == [1, 2, 2, 2]
            async with tab(server, first="refusal"):
                pass
        await until(lambda: not tabs)

    asyncio.run(scenario())


def test_it_outlives_a_failed_step(server, monkeypatch):
    async def scenario():
        async with tab(server) as socket:
            with monkeypatch.context() as patch:
                patch.setattr(server.scheduler.pipeline, "step", lambda blocks: 1 / 0)
                await socket.send_bytes(block(0))
                assert "its terminal says why" in (await answer(socket))["reason"]
        async with tab(server) as socket:
            await socket.send_bytes(block(0))
            assert (await answer(socket))["type"] == "step"

    asyncio.run(scenario())


def test_bad_options_get_one_line(server):
    Path("bad.pem").write_text("nothing")
    for options, words in {
        f"--port={server.port}": "already in use",
        "--port=70000": "0 to 65535",
        "--max-streams=0": "1 or more",
        "--voice=v": "needs --duplex",
        "--key=k": "needs --certificate",
        "--certificate=bad.pem": "cannot use the certificate",
        "--port=0 --checkpoint=missing": "missing",
    }.items():
        assert words in refusal("live", *options.split())


def test_the_command_serves_https_with_a_token_and_leaves_nothing_behind():
    request = "req -x509 -newkey rsa:2048 -nodes -subj /CN=test -addext subjectAltName=IP:127.0.0.1"
    files = ["-keyout", "key.pem", "-out", "certificate.pem"]
    subprocess.run(["openssl", *request.split(), *files], check=True, capture_output=True)
    trust = ssl.create_default_context(cafile="certificate.pem")
    with serve("--no-compile", "--token", "--certificate=certificate.pem", "--key=key.pem") as (
        url,
        process,
    ):
        with urllib.request.urlopen(f"{url}about.json", context=trust) as about:
            assert json.load(about)["model"] == "General model"
        with pytest.raises(urllib.error.HTTPError, match="403"):
            urllib.request.urlopen(url.rsplit("/", 2)[0], context=trust)
        trackers = [
            p for p in psutil.Process(process.pid).children() if "spawn" in str(p.cmdline())
        ]
        process.send_signal(signal.SIGINT)
        assert process.wait(300) == 0
    assert trackers
    assert not any(tracker.is_running() for tracker in trackers)
    assert {path.name for path in Path().iterdir()} == {"key.pem", "certificate.pem"}
