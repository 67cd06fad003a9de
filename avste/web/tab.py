"""One tab's connection."""

import asyncio
from collections.abc import Callable
from typing import Any, TypeVar

from aiohttp import WSMsgType, web

from avste.errors import InputError
from avste.web.faces import Tracker
from avste.web.inbox import Inbox
from avste.web.protocol import BlockHeader, FrameHeader, pack, read_block, unpack

Item = TypeVar("Item")

MAX_UNSENT_MESSAGES = 64


class Tab:
    """Receiving, tracking and sending run side by side, so that none of them waits for another."""

    def __init__(
        self, socket: web.WebSocketResponse, inbox: Inbox, on_input: Callable[[], None]
    ) -> None:
        self.socket, self.inbox, self._on_input = socket, inbox, on_input
        self._frames: asyncio.Queue[tuple[int, bytes]] = asyncio.Queue(maxsize=1)
        self._unsent: asyncio.Queue[bytes | Exception] = asyncio.Queue(MAX_UNSENT_MESSAGES)

    def __repr__(self) -> str:
        return "of this tab"  # as the batch names it in an error

    def send(self, header: dict[str, Any], payload: bytes = b"") -> None:
        _put_newest(self._unsent, pack(header, payload))

    def fail(self, error: Exception) -> None:
        """Make `run` raise this."""
        _put_newest(self._unsent, error)

    async def run(self, tracker: Tracker) -> None:
        """Returns when the page closes the connection."""
        jobs = (self._receive(), self._track(tracker), self._send_all())
        tasks = [asyncio.create_task(job) for job in jobs]
        try:
            await next(asyncio.as_completed(tasks))
        finally:
            for task in tasks:
                task.cancel()
            await asyncio.gather(*tasks, return_exceptions=True)

    async def _receive(self) -> None:
        async for message in self.socket:
            if message.type == WSMsgType.ERROR:  # such as one that is too large
                return
            if message.type != WSMsgType.BINARY:
                raise InputError("a message must be binary")
            header, payload = unpack(message.data)
            if isinstance(header, BlockHeader):
                now_s = asyncio.get_running_loop().time()
                self.inbox.add_block(header.time, read_block(payload), now_s)
                self._on_input()
            elif isinstance(header, FrameHeader):
                _put_newest(self._frames, (header.time, payload))
            else:
                self.inbox.talk = header

    async def _track(self, tracker: Tracker) -> None:
        while True:
            time, jpeg = await self._frames.get()
            mouth = await asyncio.wrap_future(tracker.find(jpeg))
            crop, jpeg, lips = mouth or (None, b"", None)
            self.inbox.add_crop(time, crop)
            self._on_input()
            self.send({"type": "mouth", "time": time, "lips": lips}, jpeg)

    async def _send_all(self) -> None:
        while isinstance(message := await self._unsent.get(), bytes):
            await self.socket.send_bytes(message)
        raise message


def _put_newest(queue: asyncio.Queue[Item], item: Item) -> None:
    if queue.full():
        queue.get_nowait()
    queue.put_nowait(item)
