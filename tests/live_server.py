"""The live page's server in a thread of the test's own process, where a test can reach into it."""

import asyncio
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from types import SimpleNamespace

from aiohttp import web

from avste.web import access
from avste.web.scheduler import Scheduler
from avste.web.server import Server


@contextmanager
def running(pipeline, trackers, token=None, max_streams=4, port=0, name="General model"):
    loop = asyncio.new_event_loop()
    serving = threading.Thread(target=loop.run_forever)

    def call(coroutine):
        return asyncio.run_coroutine_threadsafe(coroutine, loop).result()

    with access.listen("127.0.0.1", port) as listener, ThreadPoolExecutor(1) as thread:
        scheduler, port = Scheduler(pipeline, thread, max_streams), listener.getsockname()[1]
        runner = web.AppRunner(Server(scheduler, trackers, name).application(token))
        origin = f"http://127.0.0.1:{port}"
        serving.start()
        try:
            call(runner.setup())
            call(web.SockSite(runner, listener).start())
            url = origin + access.page_path(token)
            yield SimpleNamespace(
                url=url, origin=origin, port=port, scheduler=scheduler, thread=thread
            )
        finally:
            call(runner.cleanup())
            loop.call_soon_threadsafe(loop.stop)
            serving.join()
            loop.close()
