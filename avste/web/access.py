"""Who may connect, and what a browser lets the page do."""

import ipaddress
import secrets
import socket

from aiohttp import hdrs, web
from aiohttp.typedefs import Handler, Middleware

from avste.errors import InputError

HEADERS = {
    "Content-Security-Policy": (
        "default-src 'self'; media-src blob:; base-uri 'none'; form-action 'none'; "
        "frame-ancestors 'none'"
    ),
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "no-referrer",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-store",
}


def listen(host: str, port: int) -> socket.socket:
    if not 0 <= port < 2**16:
        raise InputError(f"a port is a number from 0 to 65535, not {port}")
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        return socket.create_server((host, port), family=family)
    except OSError as error:
        reason = str(error.strerror).partition(" (while")[0]
        raise InputError(f"cannot listen on port {port} of {host}: {reason}") from None


def token_for(address: str, always: bool = False) -> str | None:
    """A new secret, for any address but loopback."""
    return secrets.token_urlsafe(24) if always or not is_loopback(address) else None


def page_path(token: str | None) -> str:
    """The token is part of the path, since a cookie would also go to the host's other ports."""
    return "/" if token is None else f"/{token}/"


def is_loopback(name: str) -> bool:
    try:
        return name == "localhost" or ipaddress.ip_address(name).is_loopback
    except ValueError:
        return False


def guard(token: str | None) -> Middleware:
    @web.middleware
    async def check(request: web.Request, handler: Handler) -> web.StreamResponse:
        if token is not None:
            path = page_path(token).encode()
            given = request.path.encode(errors="replace")[: len(path)]
            if not secrets.compare_digest(given, path):
                raise web.HTTPForbidden(text="Open the whole address that `avste live` printed.")
        # Another site can point its own name at loopback. Any port will do, since SSH changes it.
        elif not is_loopback(_host_name(request)):
            raise web.HTTPForbidden(text="This server answers only under the name localhost.")
        # Browsers let any page open a WebSocket to any host, but they say which page it is.
        origin = request.headers.get(hdrs.ORIGIN)
        stated = origin is not None or hdrs.UPGRADE in request.headers
        if stated and origin not in (f"http://{request.host}", f"https://{request.host}"):
            raise web.HTTPForbidden(text="Only this server's own page may connect.")
        return await handler(request)

    return check


async def add_headers(request: web.Request, response: web.StreamResponse) -> None:
    response.headers.update(HEADERS)


def _host_name(request: web.Request) -> str:
    try:
        return request.url.host or ""
    except ValueError:
        return ""
