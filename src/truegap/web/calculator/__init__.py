"""`plan` as a page. The address holds the inputs, and the page works without its script."""

import re
import shlex
from collections.abc import Mapping
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from jinja2 import Environment, FileSystemLoader, StrictUndefined
from starlette.applications import Starlette
from starlette.requests import Request
from starlette.responses import FileResponse, HTMLResponse, JSONResponse, Response
from starlette.routing import Route

from truegap.api.plan import plan
from truegap.errors import InputError
from truegap.render.blocks import Headline
from truegap.render.html import STYLESHEET, to_fragment
from truegap.render.text import visible
from truegap.spec.options.option import flag
from truegap.web.calculator.fields import EXAMPLE, FIELDS, GROUPS

_HERE = Path(__file__).parent
_FILES = {"report.css": STYLESHEET} | {name: _HERE / name for name in ("page.css", "page.js")}
_FLAGS = {flag(name): field for name, field in FIELDS.items()}
# What a user typed is quoted in a message, and is matched here only to be left as it is.
_FLAG = re.compile(r'".*"|--[a-z]+(?:-[a-z]+)*')


@dataclass(frozen=True)
class Answer:
    """A plan as `html`, or else an `error` that belongs to a `field`.

    `command` comes in pieces, between which a line may break.
    """

    command: list[str]
    summary: str
    html: str = ""
    error: str = ""
    field: str = ""


def answer(inputs: Mapping[str, str]) -> Answer:
    command = ["truegap plan"] + [
        flag(name) if name == "unpaired" else shlex.join([flag(name), visible(value)])
        for name, value in inputs.items()
    ]
    keywords: dict[str, Any] = {**inputs, "unpaired": "unpaired" in inputs}
    try:
        blocks = plan(**keywords).blocks()
    except InputError as error:
        named = (_FLAGS[word] for word in _FLAG.findall(error.message) if word in _FLAGS)
        field = next(named, FIELDS["new"])
        message = _FLAG.sub(lambda m: _FLAGS[m[0]].label if m[0] in _FLAGS else m[0], error.message)
        return Answer(command, f"No plan yet: check “{field.label}”.", "", message, field.name)
    first = next(block for block in blocks if isinstance(block, Headline))
    return Answer(command, f"{first.decision} {first.reason}", to_fragment(blocks, styled=False))


def _inputs(request: Request) -> dict[str, str]:
    typed = {name: request.query_params.get(name, "").strip() for name in FIELDS}
    if typed["unpaired"].lower() in ("0", "no", "false"):
        typed["unpaired"] = ""
    typed["unpaired"] = typed["unpaired"] and "yes"
    return {name: value for name, value in typed.items() if value}


def create_app() -> Starlette:
    pages = Environment(loader=FileSystemLoader(_HERE), autoescape=True, undefined=StrictUndefined)
    template = pages.get_template("page.html")

    def page(request: Request) -> Response:
        inputs = _inputs(request) if request.query_params else EXAMPLE
        found = answer(inputs)
        return HTMLResponse(template.render(groups=GROUPS, inputs=inputs, answer=found, flag=flag))

    def answered(request: Request) -> Response:
        return JSONResponse(asdict(answer(_inputs(request))))

    def file(request: Request) -> Response:
        return FileResponse(_FILES[request.url.path[1:]])

    files = (Route(f"/{name}", file) for name in _FILES)
    return Starlette(routes=[Route("/", page), Route("/answer", answered), *files])
