"""`audit label`: a local page on which a person labels the drawn answers, blind."""

import json
import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypeVar

from starlette.applications import Starlette
from starlette.concurrency import run_in_threadpool
from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.routing import Route

from truegap.audit_file.identity import digest
from truegap.audit_file.label_log import (
    Kind,
    LabelEntry,
    LabelLog,
    RaterProgress,
    change_rubric,
    labels_by_rubric,
    progress,
    rubric_texts,
)
from truegap.audit_file.store import is_audit, opened
from truegap.core.files import FileName
from truegap.core.messages import InputError
from truegap.labels.values import allowed_labels, choices, fits, label_name
from truegap.web.labelling import page
from truegap.web.labelling.page import Json, sections, task
from truegap.web.server import serve

# MERGED: One rater's view of an audit. Nothing reaches the browser but what a `RaterView`
# returns.


Asked = Mapping[str, object]
Value = TypeVar("Value")


class RaterView:
    """Every call is a transaction of its own, so that raters can share the file."""

    def __init__(self, path: FileName, rater: str, settling: bool = False) -> None:
        if is_audit(path) and not os.access(path, os.W_OK):
            raise InputError(f"{os.fspath(path)} is read-only, so no label could be saved.")
        # For writing, so that an earlier format is migrated once, and not for every request.
        with opened(path, write=True) as audit:
            self.rater = LabelLog(audit).rater(rater)
        self.path, self.settling = path, settling
        self._known: RaterProgress | None = None

    def open(self) -> Json:
        """The first state of a page. A rater who was settling carries on with that."""
        with opened(self.path) as audit:
            log = LabelLog(audit)
            rater = log.rater(self.rater)
            label, settled = log.last("label", rater), log.last("settle", rater)
            resumed = settled is not None and (label is None or label.id < settled.id)
            return self._state(log, "settle" if self.settling or resumed else "label")

    def state(self, asked: Asked) -> Json:
        """How things stand, and whether a request whose reply was lost has been `stored`."""
        with self._opened(asked) as log:
            stored = log.is_stored(_optional(asked, "request", str))
            item = _optional(asked, "item", str)
            return self._state(log, _kind(asked), item) | {"stored": stored}

    def give(self, asked: Asked) -> Json:
        """Save a label, and return the next answer only once it is on disk."""
        with self._opened(asked, write=True) as log:
            (kind, item), scale = self._about(log, asked), log.audit.scale
            value, rater = asked.get("value", ""), log.rater(self.rater)
            if not (isinstance(value, int | float | None) and fits(value, scale)):
                raise InputError(f"A label must be {allowed_labels(scale)}.")
            rubric, request = _field(asked, "rubric", int), _optional(asked, "request", str)
            if (comment := _optional(asked, "comment", str)) is None:
                comment = log.comment(kind, item, rater)
            if log.is_stored(request):
                return self._state(log, kind)
            replaces, counts = asked.get("replaces"), rubric == log.rubric.version
            if counts and (conflict := _conflict(log, kind, item, rater, value, replaces)):
                log.save_draft(kind, item, rater, comment)
                return self._state(log, kind) | conflict
            before = self._progress(log)
            log.record(kind, item, rater, value, comment=comment, rubric=rubric, request=request)
            if not counts:
                self._known = None
                notice = "The rubric had changed, so that label does not count."
                return self._state(log, kind) | {"notice": notice}
            if kind == "label":
                self._known = before.after(log, item)
            return self._state(log, kind)

    def undo(self, asked: Asked) -> Json:
        """Take back the very label that the page named, and show its answer again."""
        with self._opened(asked, write=True) as log:
            kind, item = self._about(log, asked)
            for entry in log.current(kind, log.rater(self.rater), item):
                if entry.id != _field(asked, "entry", int):
                    notice = "That label has been changed elsewhere, so nothing was undone."
                    return self._state(log, kind) | {"notice": notice}
                log.withdraw(entry, _optional(asked, "request", str))
            return self._state(log, kind, item)

    def comment(self, asked: Asked) -> Json:
        with self._opened(asked, write=True) as log:
            kind, item = self._about(log, asked)
            log.save_draft(kind, item, log.rater(self.rater), _field(asked, "comment", str))
            return {}

    def rubrics(self, asked: Asked) -> Json:
        """Every version, the newest first, and how many answers were `labelled` under it."""
        with self._opened(asked) as log:
            labelled, now = labels_by_rubric(log.audit), log.rubric.version
            versions = [
                {"version": one, "text": text, "labelled": labelled[one], "current": one == now}
                for one, text in sorted(rubric_texts(log.audit).items(), reverse=True)
            ]
            return {"rubrics": versions}

    def reword(self, asked: Asked) -> Json:
        with self._opened(asked, write=True) as log:
            text = _field(asked, "text", str)
            if _field(asked, "rubric", int) != log.rubric.version and text != log.rubric.text:
                notice = (
                    f"Not saved: the rubric has become version {log.rubric.version} since you "
                    "began. Read it below, and save again to replace it."
                )
                return self._state(log, _kind(asked)) | {"notice": notice}
            change_rubric(log.audit, text)
            return self._state(LabelLog(log.audit), _kind(asked))

    @contextmanager
    def _opened(self, asked: Asked, write: bool = False) -> Iterator[LabelLog]:
        """A page that was left open may have outlived its server, and be talking to another's."""
        with opened(self.path, write) as audit:
            log = LabelLog(audit)
            if _field(asked, "audit", str) != self._audit_id(log):
                raise InputError("This address now serves another audit. Reload the page.")
            if _field(asked, "rater", str).casefold() != self.rater.casefold():
                raise InputError(f"This address now serves {self.rater}. Reload the page.")
            yield log

    def _audit_id(self, log: LabelLog) -> str:
        # A copy of the file has the same id, but is another place for a label to land.
        return digest(log.audit.id, str(Path(self.path).resolve()))

    def _about(self, log: LabelLog, asked: Asked) -> tuple[Kind, str]:
        if log.audit.item(item := _field(asked, "item", str)) is None:
            raise InputError("That answer is not in this audit. Reload the page.")
        if _kind(asked) == "settle" and not self._may_settle(log):
            raise InputError("There are answers for you to label first. Reload the page.")
        return _kind(asked), item

    def _progress(self, log: LabelLog) -> RaterProgress:
        self._known = found = progress(log, log.rater(self.rater), self._known)
        return found

    def _may_settle(self, log: LabelLog) -> bool:
        """Others' labels are shown only on request, or to a rater who has finished their own."""
        return self.settling or not self._progress(log).queue

    def _state(self, log: LabelLog, kind: Kind, first: str | None = None) -> Json:
        rater = log.rater(self.rater)
        if kind == "settle" and self._may_settle(log):
            queue, total = log.unsettled(), len(log.disputed())
            regrade = 0 if queue else len(log.stale())
        else:
            kind, own = "label", self._progress(log)
            queue, total, regrade = own.queue, own.total, len(own.stale)
        item = first if first in queue else next(iter(queue), None)
        return {
            **task(log),
            "audit": self._audit_id(log),
            "view": kind,
            "rater": rater,
            # A file's name may tell which versions are in it.
            "file": None if item else log.audit.name,
            "done": total - len(queue),
            "total": total,
            "regrade": regrade,
            "disputes": None if item else len(log.unsettled()),
            "last": _last(log, log.last(kind, rater)),
            "item": item and _item(log, kind, item, rater),
        }


def _conflict(
    log: LabelLog, kind: Kind, item: str, rater: str, value: float | None, replaces: object
) -> Json | None:
    """Why a label is not wanted after all. A page shows only answers that had none."""
    if kind == "settle" and item not in log.disputed():
        return {"notice": "Not saved. The raters have come to agree on that answer."}
    mine = next(iter(log.current(kind, rater, item)), None)
    rival = log.settlement(item) if kind == "settle" else mine
    if rival is None or rival.id == replaces:
        return None
    theirs, instead = (label_name(one, log.audit.scale) for one in (rival.value, value))
    who = "You" if rival.rater == rater else rival.rater
    did = "settled that answer as" if kind == "settle" else "labelled that answer"
    return {
        "notice": f"{who} had already {did} {theirs}, which stands.",
        "rival": None if rival.value == value else {"entry": rival.id, "instead": instead},
    }


def _last(log: LabelLog, entry: LabelEntry | None) -> Json | None:
    """What Undo would take back. A label that was carried into this draw is out of its reach."""
    if entry is None or (entry.kind == "label" and not log.is_asked(entry.item)):
        return None
    label = label_name(entry.value, log.audit.scale)
    return {"item": entry.item, "entry": entry.id, "label": label}


def _item(log: LabelLog, kind: Kind, name: str, rater: str) -> Json:
    item, scale = log.audit.item(name), log.audit.scale
    assert item is not None
    tones = {choice.value: choice.tone for choice in choices(scale)}
    return {
        "id": name,
        "texts": sections(item.texts),
        "comment": log.comment(kind, name, rater),
        "opinions": [
            {
                "rater": entry.rater,
                "label": label_name(entry.value, scale),
                "tone": tones.get(entry.value, "plain"),
                "comment": entry.comment,
            }
            for entry in (log.current("label", item=name) if kind == "settle" else ())
        ],
    }


def _kind(asked: Asked) -> Kind:
    return "settle" if asked.get("view") == "settle" else "label"


def _field(asked: Asked, name: str, kind: type[Value]) -> Value:
    if not isinstance(value := asked.get(name), kind):
        raise InputError(f'The request needs "{name}". Reload the page.')
    return value


def _optional(asked: Asked, name: str, kind: type[Value]) -> Value | None:
    return _field(asked, name, kind) if name in asked else None


# MERGED: `audit label`: a local page on which a person labels the drawn answers, blind.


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
