"""Running all tabs in one batch."""

import asyncio
from collections.abc import AsyncIterator, Callable
from concurrent.futures import Executor
from contextlib import asynccontextmanager, suppress
from typing import Any, TypeVar

from avste.errors import InputError
from avste.web.pipeline import Pipeline
from avste.web.tab import Tab

Result = TypeVar("Result")


class Scheduler:
    """A pass starts as soon as a block is due, with a block of each tab that has one.

    So a tab alone never waits, and the busier the model is, the more tabs share each pass.
    """

    def __init__(self, pipeline: Pipeline, thread: Executor, max_streams: int) -> None:
        self.pipeline, self.tabs = pipeline, list[Tab]()
        self._thread, self._max_streams = thread, max_streams
        self._input = asyncio.Event()

    def wake(self) -> None:
        self._input.set()

    @asynccontextmanager
    async def joined(self, tab: Tab) -> AsyncIterator[None]:
        if len(self.tabs) >= self._max_streams:
            raise InputError(f"it is full, with --max-streams {self._max_streams}")
        self.tabs.append(tab)
        try:
            await self._in_thread(self.pipeline.join, tab)
            yield
        finally:
            self.tabs.remove(tab)
            await self._in_thread(self.pipeline.leave, tab)

    async def run(self) -> None:
        while True:
            self._input.clear()
            now_s = asyncio.get_running_loop().time()
            due_s = {tab: s for tab in self.tabs if (s := tab.inbox.due_s) is not None}
            if ready := [tab for tab in due_s if due_s[tab] <= now_s]:
                await self._step(ready)
                continue
            with suppress(TimeoutError):
                async with asyncio.timeout_at(min(due_s.values(), default=None)):
                    await self._input.wait()

    async def _step(self, tabs: list[Tab]) -> None:
        times, blocks = zip(*(tab.inbox.take() for tab in tabs), strict=True)
        steps: dict[Tab, Any]
        try:
            steps = await self._in_thread(self.pipeline.step, dict(zip(tabs, blocks, strict=True)))
        except Exception as error:  # such as a lack of memory, which need not end the server
            steps = dict.fromkeys(tabs, error)
        for tab, time in zip(tabs, times, strict=True):
            if isinstance(step := steps[tab], Exception):
                tab.fail(step)
            else:
                own = {"type": "step", "time": time, "skipped": tab.inbox.skipped}
                tab.send(own | step.header, step.payload)

    async def _in_thread(self, work: Callable[[Any], Result], argument: object) -> Result:
        return await asyncio.wrap_future(self._thread.submit(work, argument))
