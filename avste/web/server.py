"""The web application: the page's files, and a WebSocket for each tab."""

import asyncio
import logging
from collections.abc import AsyncIterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from aiohttp import WSCloseCode, web

from avste.errors import InputError
from avste.rates import MIMI_SAMPLE_RATE
from avste.web import access, sounds, spectrogram
from avste.web.faces import MAX_FRAME_PIXELS, Trackers
from avste.web.inbox import Inbox
from avste.web.pipeline import Pipeline
from avste.web.protocol import BLOCK_SAMPLES, MAX_MESSAGE_BYTES, pack
from avste.web.scheduler import Scheduler
from avste.web.tab import Tab

log = logging.getLogger(__name__)

STATIC = Path(__file__).with_name("static")
# Set here, since some systems register scripts as plain text, which browsers refuse to run.
CONTENT_TYPES = {
    ".html": "text/html",
    ".css": "text/css",
    ".js": "text/javascript",
    ".svg": "image/svg+xml",
}
MAX_IDLE_S = 60  # a running page sends all the time, so a silent one has gone


class Server:
    def __init__(self, scheduler: Scheduler, trackers: Trackers, model_name: str) -> None:
        self._scheduler, self._trackers = scheduler, trackers
        self._description = _describe(scheduler.pipeline, model_name)
        self._files = {path.name: path for path in STATIC.iterdir()}

    def application(self, token: str | None) -> web.Application:
        app, root = web.Application(middlewares=[access.guard(token)]), access.page_path(token)
        app.router.add_get(f"{root}stream", self._stream)
        app.router.add_get(f"{root}about.json", self._about)
        app.router.add_get(f"{root}sounds/{{name}}.wav", self._sound)
        app.router.add_get(f"{root}{{name:[^/]*}}", self._file)
        app.on_response_prepare.append(access.add_headers)
        app.cleanup_ctx.append(self._scheduling)
        app.on_shutdown.append(self._close_tabs)
        return app

    async def _scheduling(self, app: web.Application) -> AsyncIterator[None]:
        task = asyncio.create_task(self._scheduler.run())
        yield
        task.cancel()

    async def _close_tabs(self, app: web.Application) -> None:
        tabs = self._scheduler.tabs
        await asyncio.gather(*(tab.socket.close(code=WSCloseCode.GOING_AWAY) for tab in tabs))

    async def _file(self, request: web.Request) -> web.Response:
        if (path := self._files.get(request.match_info["name"] or "index.html")) is None:
            raise web.HTTPNotFound
        return web.Response(body=path.read_bytes(), content_type=CONTENT_TYPES[path.suffix])

    async def _sound(self, request: web.Request) -> web.Response:
        if (name := request.match_info["name"]) not in sounds.SOUNDS:
            raise web.HTTPNotFound
        body = await asyncio.to_thread(sounds.wav, name)
        return web.Response(body=body, content_type="audio/wav")

    async def _about(self, request: web.Request) -> web.Response:
        return web.json_response(self._description)

    async def _stream(self, request: web.Request) -> web.WebSocketResponse:
        socket = web.WebSocketResponse(
            timeout=2, receive_timeout=MAX_IDLE_S, compress=False, max_msg_size=MAX_MESSAGE_BYTES
        )
        await socket.prepare(request)
        scheduler = self._scheduler
        tab = Tab(socket, Inbox(scheduler.pipeline.frame_offsets), scheduler.wake)
        try:
            async with scheduler.joined(tab):
                with self._trackers.borrow() as tracker:
                    tab.send({"type": "ready", "about": self._description})
                    await tab.run(tracker)
        except InputError as error:
            await _refuse(socket, str(error))
        except (ConnectionError, TimeoutError):
            pass
        except Exception:
            log.exception("A stream failed.")
            await _refuse(socket, "it failed, and its terminal says why")
        return socket


def _describe(pipeline: Pipeline, model_name: str) -> dict[str, Any]:
    return {
        "model": model_name,
        "device": str(pipeline.enhancer.device),
        "partner": pipeline.partner and pipeline.partner.name,
        "lookahead_ms": pipeline.enhancer.lookahead_ms,
        "sample_rate": MIMI_SAMPLE_RATE,
        "block_samples": BLOCK_SAMPLES,
        "hops": BLOCK_SAMPLES // spectrogram.HOP_SAMPLES,
        "bands": spectrogram.BANDS,
        "max_frame_pixels": MAX_FRAME_PIXELS,
    }


async def _refuse(socket: web.WebSocketResponse, reason: str) -> None:
    with suppress(ConnectionError):
        await socket.send_bytes(pack({"type": "refusal", "reason": reason}))
