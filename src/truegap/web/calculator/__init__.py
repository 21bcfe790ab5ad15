"""The sample size calculator: `plan` as a web page.

The query string holds the inputs, so an address can be kept or shared, and the page works without
its script. The script only fetches `/answer` as the user types.
"""

from collections.abc import Mapping
from dataclasses import asdict
from pathlib import Path

from jinja2 import Environment, FileSystemLoader, StrictUndefined
from starlette.applications import Starlette
from starlette.requests import Request
from starlette.responses import FileResponse, HTMLResponse, JSONResponse, Response
from starlette.routing import Route

from truegap.render.html import STYLESHEET
from truegap.web.calculator.form import ASSUMED, EXAMPLE, FIELDS, GROUPS, answer

_HERE = Path(__file__).parent
_FILES = {"report.css": STYLESHEET} | {name: _HERE / name for name in ("page.css", "page.js")}


def create_app() -> Starlette:
    """The web application: the page at `/`, its plan as JSON at `/answer`, and its static files."""
    pages = Environment(loader=FileSystemLoader(_HERE), autoescape=True, undefined=StrictUndefined)
    template = pages.get_template("page.html")

    def page(request: Request) -> Response:
        inputs = _inputs(request) if request.query_params else EXAMPLE
        assumed = _is_assumed(request, inputs)
        return HTMLResponse(
            template.render(
                groups=GROUPS,
                inputs=inputs,
                assumed=ASSUMED if assumed else "",
                answer=answer(inputs, assumed),
            )
        )

    def answered(request: Request) -> Response:
        inputs = _inputs(request)
        return JSONResponse(asdict(answer(inputs, _is_assumed(request, inputs))))

    def file(request: Request) -> Response:
        return FileResponse(_FILES[request.url.path[1:]])

    files = (Route(f"/{name}", file) for name in _FILES)
    return Starlette(routes=[Route("/", page), Route("/answer", answered), *files])


def _inputs(request: Request) -> dict[str, str]:
    typed = {name: request.query_params.get(name, "").strip() for name in FIELDS}
    if typed["unpaired"].lower() in ("0", "no", "false"):
        typed["unpaired"] = ""
    typed["unpaired"] = typed["unpaired"] and "yes"
    return {name: value for name, value in typed.items() if value}


def _is_assumed(request: Request, inputs: Mapping[str, str]) -> bool:
    """Whether the example's disagreement is still in its field, untouched by the user."""
    untouched = not request.query_params or "assumed" in request.query_params
    return untouched and inputs.get(ASSUMED) == EXAMPLE[ASSUMED]
