"""Serving a page to the user's own browser, and to nobody else."""

import errno
import socket
import sys
import webbrowser
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import suppress
from threading import Thread

import uvicorn
from starlette.datastructures import Headers, MutableHeaders
from starlette.responses import PlainTextResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from truegap.core.messages import InputError, Option

LOOPBACK = "127.0.0.1"
_LOOPBACK_NAMES = (LOOPBACK, "localhost")
_HEADERS = {
    # Inline styles let a page embed a report's blocks; with nothing to load, they can leak nothing.
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self' 'unsafe-inline'; "
        "img-src 'self' data:; connect-src 'self'; form-action 'self'; base-uri 'none'; "
        "frame-ancestors 'none'"
    ),
    "Cache-Control": "no-store",
    "Cross-Origin-Resource-Policy": "same-origin",
    # With "no-referrer", a browser would send the page's own forms with `Origin: null`.
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}


def guarded(app: ASGIApp) -> ASGIApp:
    """The app, closed to other sites that the user's browser has open."""

    async def answer(scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_policy(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(_HEADERS)
            await send(message)

        foreign = scope["type"] != "lifespan" and _is_foreign(Headers(scope=scope))
        refusal = PlainTextResponse(f"Open this page at {LOOPBACK} or localhost.", 403)
        await (refusal if foreign else app)(scope, receive, send_with_policy)

    return answer


def _is_foreign(headers: Headers) -> bool:
    """Whether a request comes by DNS rebinding (another `Host`) or from another site (`Origin`)."""
    host = headers.get("host", "").lower()
    name, _, port = host.partition(":")
    is_loopback = name in _LOOPBACK_NAMES and (not port or port.isdecimal())
    return not is_loopback or headers.get("origin", f"http://{host}").lower() != f"http://{host}"


def serve(app: ASGIApp, port: int, title: str, path: str = "/", browser: bool = False) -> None:
    """Serve `app` on loopback until Ctrl-C, and print its address. Port 0 is any free one."""
    with _listen(port) as listener, suppress(KeyboardInterrupt):
        url = f"http://{LOOPBACK}:{listener.getsockname()[1]}{path}"
        print(f"{title}: {url}", flush=True)
        print("Press Ctrl-C to stop.", file=sys.stderr, flush=True)
        if browser:
            # A terminal browser would not return until it was closed.
            Thread(target=webbrowser.open, args=(url,), daemon=True).start()
        config = uvicorn.Config(
            guarded(app),
            log_level="warning",
            ws="none",
            lifespan="off",
            proxy_headers=False,
            server_header=False,
            timeout_graceful_shutdown=5,
        )
        _run(uvicorn.Server(config), listener)


def _run(server: uvicorn.Server, listener: socket.socket) -> None:
    """Run the server on a thread, because a notebook's own thread already has an event loop."""
    with ThreadPoolExecutor(1) as pool:
        running = pool.submit(server.run, [listener])
        try:
            # On Windows, a wait with no limit would not notice Ctrl-C.
            while not wait([running], 0.2).done:
                pass
            running.result()
        finally:
            server.should_exit = True


def _listen(port: int) -> socket.socket:
    try:
        return socket.create_server((LOOPBACK, port))
    except OSError as error:
        reason = "is in use" if error.errno == errno.EADDRINUSE else "cannot be opened"
        raise InputError(
            "Port {} {}. Choose another with {}, or any free one with {}.",
            port,
            reason,
            Option("port"),
            Option("port", 0),
        ) from error
