"""`avste live`."""

import os
import socket
import ssl
from argparse import Namespace
from concurrent.futures import Executor, ThreadPoolExecutor
from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING

import avste
from avste.errors import InputError
from avste.runtime.extras import require

if TYPE_CHECKING:
    from avste.web.pipeline import Pipeline


def run(arguments: Namespace) -> None:
    for module in ("aiohttp", "dlib"):
        require(module, "live", "the live page")
    if arguments.max_streams < 1:
        raise InputError(f"--max-streams must be 1 or more, not {arguments.max_streams}")
    if arguments.voice and not arguments.duplex:
        raise InputError("--voice is the decoder of a duplex model, and needs --duplex")
    # The browser and the face trackers need cores too, and a step waits for its slowest thread.
    os.environ.setdefault("OMP_NUM_THREADS", str(max(1, (os.cpu_count() or 1) // 2)))
    from aiohttp import web

    from avste.web import access
    from avste.web.faces import Trackers

    tls = _tls(arguments.certificate, arguments.key)
    # The port and the first tracker come first: one may be refused, and the other loads meanwhile.
    with (
        access.listen(arguments.host, arguments.port) as listener,
        closing(Trackers(arguments.landmark_model)) as trackers,
        ThreadPoolExecutor(1) as thread,
    ):
        from avste.web.scheduler import Scheduler
        from avste.web.server import Server

        scheduler = Scheduler(_load(arguments, thread), thread, arguments.max_streams)
        trackers.started.result()
        name = Path(arguments.checkpoint).name if arguments.checkpoint else "General model"
        token = access.token_for(listener.getsockname()[0], always=arguments.token)
        url = _origin(listener, tls is not None) + access.page_path(token)
        web.run_app(
            Server(scheduler, trackers, name).application(token),
            sock=listener,
            ssl_context=tls,
            access_log=None,
            shutdown_timeout=5,
            print=lambda _: print(f"Open {url} in a browser. Ctrl+C stops the server.", flush=True),
        )


def _load(arguments: Namespace, thread: Executor) -> "Pipeline":
    from avste.runtime.hardware import tune_process
    from avste.web.conversation import load_duplex, load_moshi
    from avste.web.pipeline import Pipeline

    tune_process()
    thread.submit(tune_process).result()  # each thread has its own setting for denormals
    enhancer = avste.load(
        arguments.checkpoint,
        arguments.device,
        lookahead_ms=arguments.lookahead_ms,
        precision=arguments.precision,
        compiled=not arguments.no_compile,
    )
    partner = None
    if arguments.duplex:
        partner = load_duplex(arguments.duplex, arguments.voice, enhancer.device)
    elif arguments.moshi:
        partner = load_moshi(arguments.moshi, enhancer.device)
    pipeline = Pipeline(enhancer, partner, arguments.max_streams)
    thread.submit(pipeline.warm_up).result()
    return pipeline


def _tls(certificate: Path | None, key: Path | None) -> ssl.SSLContext | None:
    if certificate is None:
        if key is not None:
            raise InputError("--key needs --certificate")
        return None
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    try:
        context.load_cert_chain(certificate, key)
    except OSError as error:
        raise InputError(f"cannot use the certificate {certificate} and its key: {error}") from None
    return context


def _origin(listener: socket.socket, secure: bool) -> str:
    address, port = listener.getsockname()[:2]
    if address in ("0.0.0.0", "::"):
        # Without TLS, a browser gives the camera only to localhost, as in a container.
        address = socket.gethostname() if secure else "localhost"
    host = f"[{address}]" if ":" in address else address
    return f"{'https' if secure else 'http'}://{host}:{port}"
