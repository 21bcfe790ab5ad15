"""`audit label`: a local page on which a person labels the drawn answers, blind."""

import json
import os
from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import Any

from starlette.applications import Starlette
from starlette.concurrency import run_in_threadpool
from starlette.requests import Request
from starlette.responses import FileResponse, JSONResponse, Response
from starlette.routing import Route

from truegap.errors import InputError
from truegap.files import FileName
from truegap.render.html import STYLESHEET
from truegap.web.labelling.rater_view import Desk
from truegap.web.server import serve

_HERE = Path(__file__).parent
_FILES = {
    "/": _HERE / "page.html",
    "/page.js": _HERE / "page.js",
    "/page.css": _HERE / "page.css",
    "/report.css": STYLESHEET,
}
_LARGEST_REQUEST = 200_000


def label(
    audit: FileName, *, rater: str, settle: bool = False, port: int = 8766, browser: bool = False
) -> None:
    desk = Desk.open(audit, rater, settle)
    title = f"{'Settling' if settle else 'Labelling'} {os.fspath(audit)} as {desk.rater}"
    serve(application(desk), port, title, browser=browser)


def application(desk: Desk) -> Starlette:
    actions = {"label": desk.give, "undo": desk.undo, "rubric": desk.reword}

    async def state(request: Request) -> Response:
        return JSONResponse(await run_in_threadpool(desk.state, request.query_params.get("view")))

    async def act(request: Request) -> Response:
        if (action := actions.get(request.path_params["action"])) is None:
            return JSONResponse({"error": "There is no such action."}, 404)
        return JSONResponse(await run_in_threadpool(action, await _body(request)))

    routes = [Route(address, _file(path)) for address, path in _FILES.items()]
    routes += [Route("/api/state", state), Route("/api/{action}", act, methods=["POST"])]
    return Starlette(routes=routes, exception_handlers={InputError: _refuse})


def _file(path: Path) -> Callable[[Request], Awaitable[Response]]:
    async def send(request: Request) -> Response:
        return FileResponse(path)

    return send


async def _body(request: Request) -> dict[str, Any]:
    data = b""
    async for chunk in request.stream():
        if len(data := data + chunk) > _LARGEST_REQUEST:
            raise InputError("That text is too long to save.")
    try:
        found = json.loads(data)
        # Half of an emoji is valid in JSON, but cannot be stored.
        found = json.loads(json.dumps(found, ensure_ascii=False).encode(errors="replace"))
    except (ValueError, RecursionError):
        found = None
    if not isinstance(found, dict):
        raise InputError("The request must be a JSON object.")
    return found


def _refuse(request: Request, error: Exception) -> Response:
    return JSONResponse({"error": str(error)}, 400)
