"""The lab on a local web server."""

import asyncio
import errno
import gc
import socket
import sys
from typing import Any

import uvicorn
from starlette.applications import Starlette
from starlette.datastructures import Headers
from starlette.middleware import Middleware
from starlette.middleware.trustedhost import TrustedHostMiddleware
from starlette.requests import ClientDisconnect, Request
from starlette.responses import HTMLResponse, PlainTextResponse, Response
from starlette.routing import Route
from starlette.types import ASGIApp, Receive, Scope, Send

from ravine.lab import page
from ravine.lab.hosts.jobs import Job
from ravine.lab.lessons import BUILT_IN_COURSE, Course
from ravine.lab.model.attachments import MAX_FILE_BYTES
from ravine.lab.workbench import Workbench

LOOPBACK = "127.0.0.1"
DEFAULT_PORT = 8765
# A dropped file travels as base64.
MAX_REQUEST_BYTES = MAX_FILE_BYTES * 4 // 3 + 10_000
_HEADERS = {
    "cache-control": "no-store",
    "content-security-policy": "frame-ancestors 'self'",
    "x-content-type-options": "nosniff",
}


class SameOriginOnly:
    """Refuses what another site's page asks of this server through the user's browser."""

    def __init__(self, app: ASGIApp) -> None:
        self.app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        headers = Headers(scope=scope)
        own = headers.get("origin") in (None, f"http://{headers.get('host')}")
        app = self.app if own else PlainTextResponse("Foreign origin", 403)
        await app(scope, receive, send)


def create_app(course: Course = BUILT_IN_COURSE) -> Starlette:
    workbench = Workbench(course)
    bundles = {f"/{name}.js": page.bundle(name) for name in ("lab", "editor")}

    async def index(_: Request) -> Response:
        return HTMLResponse(page.served(), headers=_HEADERS)

    async def script(request: Request) -> Response:
        return Response(bundles[request.url.path], headers=_HEADERS, media_type="text/javascript")

    async def api(request: Request) -> Response:
        job = Job(workbench, request.path_params["kind"], await request.body())
        # Once the body is read, all that can still arrive is word that the page has hung up.
        replied, hung_up = asyncio.wrap_future(job.reply), asyncio.ensure_future(request.receive())
        either: list[asyncio.Future[Any]] = [replied, hung_up]
        try:
            await asyncio.wait(either, return_when=asyncio.FIRST_COMPLETED)
        finally:
            hung_up.cancel()
            replied.cancel()
            job.abandon()
        if replied.cancelled():
            raise ClientDisconnect
        good, reply = replied.result()
        return Response(reply, 200 if good else 400, _HEADERS, "application/json")

    return Starlette(
        routes=[
            Route("/", index),
            *(Route(path, script) for path in bundles),
            Route("/api/{kind}", api, methods=["POST"]),
        ],
        middleware=[
            Middleware(TrustedHostMiddleware, allowed_hosts=[LOOPBACK, "localhost"]),
            Middleware(SameOriginOnly),
        ],
        exception_handlers={ClientDisconnect: lambda *_: Response(status_code=400)},
        max_body_size=MAX_REQUEST_BYTES,
    )


def listen(port: int | None = None) -> socket.socket:
    """A loopback socket on `port`. With none given: the default, or a free one if that is busy."""
    try:
        return socket.create_server((LOOPBACK, DEFAULT_PORT if port is None else port))
    except OSError as error:
        if error.errno != errno.EADDRINUSE:
            raise
        if port is not None:
            raise ValueError(f"Port {port} is busy. Leave out --port to take a free one.") from None
    return socket.create_server((LOOPBACK, 0))


def serve(app: Starlette, listener: socket.socket) -> None:
    # Compiling a map is mostly Python. At the default 5 ms, a slider's request would wait that
    # long for the interpreter each time that it let go of it.
    sys.setswitchinterval(0.0002)
    # Or each full collection would stop a slider to go through all that has been imported.
    gc.freeze()
    # asyncio sets this only on sockets that it knows to be TCP; without it replies wait 40 ms.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    config = uvicorn.Config(
        app, log_level="warning", lifespan="off", ws="none", timeout_graceful_shutdown=1
    )
    uvicorn.Server(config).run([listener])
