"""`audit label`: a local page on which a person labels the drawn answers, blind."""

import json
import os
from typing import Any

from starlette.applications import Starlette
from starlette.concurrency import run_in_threadpool
from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.routing import Route

from truegap.errors import InputError
from truegap.files import FileName
from truegap.web.labelling import page
from truegap.web.labelling.rater_view import RaterView
from truegap.web.server import serve

_LARGEST_REQUEST = 200_000


def label(
    audit: FileName, *, rater: str, settle: bool = False, port: int = 8766, browser: bool = False
) -> None:
    view = RaterView(audit, rater, settle)
    title = f"{'Settling' if settle else 'Labelling'} {os.fspath(audit)} as {view.rater}"
    serve(application(view), port, title, browser=browser)


def application(view: RaterView) -> Starlette:
    actions = {
        "state": view.state,
        "label": view.give,
        "undo": view.undo,
        "comment": view.comment,
        "rubrics": view.rubrics,
        "rubric": view.reword,
    }

    async def first_state(request: Request) -> Response:
        return JSONResponse(await run_in_threadpool(view.open))

    async def act(request: Request) -> Response:
        if (action := actions.get(request.path_params["action"])) is None:
            return JSONResponse({"error": "There is no such action."}, 404)
        return JSONResponse(await run_in_threadpool(action, await _body(request)))

    routes = [
        _file("/", page.html(), "text/html"),
        _file("/page.css", page.styles(), "text/css"),
        _file("/page.js", page.script("served.js", "rubric.js"), "text/javascript"),
        Route("/api/state", first_state),
        Route("/api/{action}", act, methods=["POST"]),
    ]
    return Starlette(routes=routes, exception_handlers={InputError: _refuse})


def _file(address: str, text: str, media_type: str) -> Route:
    return Route(address, lambda request: Response(text, media_type=media_type))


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
