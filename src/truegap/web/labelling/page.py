"""What the served page and the offline one share: their code, and the form of an answer in it."""

import os
from base64 import b64encode
from collections.abc import Mapping
from hashlib import sha256
from pathlib import Path
from typing import Any

from jinja2 import Environment

from truegap.audit.sheets import Exported, exported, items_for
from truegap.audit_file.identity import FIRST, SECOND
from truegap.audit_file.label_log import LabelLog
from truegap.audit_file.sheets import sheet_id
from truegap.audit_file.shown import MESSAGES
from truegap.audit_file.store import opened
from truegap.core.files import FileName, write_text
from truegap.core.messages import InputError, Option
from truegap.core.scores import TEXTS
from truegap.labels.values import choices
from truegap.render import answers
from truegap.render.html import STYLESHEET

# MERGED: What the served page and the offline one share: their code, and the form of an answer in
# it.


Json = dict[str, Any]
_HERE = Path(__file__).parent
_KINDS = {name: name for name in TEXTS} | dict.fromkeys((FIRST, SECOND), "answer paired")


def html(**offline: object) -> str:
    template = Environment(autoescape=True).from_string(_joined(_HERE / "page.html"))
    return template.render(offline)


def styles() -> str:
    return _joined(STYLESHEET, answers.STYLESHEET, _HERE / "page.css")


def script(*own: str) -> str:
    """The shared scripts, and then a page's own."""
    return _joined(*(_HERE / name for name in ("view.js", "page.js", *own)))


def _joined(*paths: Path) -> str:
    return "\n".join(path.read_text("utf-8") for path in paths)


def task(log: LabelLog) -> Json:
    """What a rater is asked of every answer."""
    scale = log.audit.scale
    return {
        "rubric": vars(log.rubric),
        "choices": [vars(choice) for choice in choices(scale)],
        "scale": scale.bounds,
    }


def sections(texts: Mapping[str, str]) -> list[Json]:
    """An item's texts, laid out. Each also comes `raw`, where that differs."""
    found = []
    for name, text in texts.items():
        if name == MESSAGES and not text and "answer" in texts:
            continue
        markup, raw = answers.answer(text).markup, answers.verbatim(text).markup
        found.append(
            {
                "title": "conversation" if name == MESSAGES else name,
                "kind": "conversation" if name == MESSAGES else _KINDS.get(name, "evidence"),
                "markup": markup,
                "raw": None if raw == markup else raw,
            }
        )
    return found


# MERGED: `audit export FILE page.html`: the labelling page as one file, which needs no server.


_GENERATOR = b'<meta name="generator" content="truegap labelling page">'


def export_page(
    audit: FileName, target: FileName, *, rater: str | None = None, history: bool = False
) -> Exported:
    if history:
        raise InputError(
            "{} writes a sheet, not a page. End its name in .csv or .xlsx.", Option("history", True)
        )
    _refuse_losing(Path(target))
    with opened(audit) as file:
        log = LabelLog(file)
        name = None if rater is None else log.rater(rater)
        items = [
            {"id": sheet_id(item.id, log.rubric.version), "texts": sections(item.texts)}
            for item in items_for(log, name)
        ]
        found = exported(log, target, len(items), name, labels_file="truegap-labels.json")
        drawn = {"audit": file.id, "rater": name, "saveAs": found.labels_file, **task(log)}
    css, code = styles(), script("offline.js")
    policy = f"default-src 'none'; img-src data:; style-src {_hash(css)}; script-src {_hash(code)}"
    offline = drawn | {"items": items}
    write_text(target, html(offline=offline, styles=css, script=code, policy=policy))
    return found


def _hash(source: str) -> str:
    return f"'sha256-{b64encode(sha256(source.encode()).digest()).decode()}'"


def _refuse_losing(path: Path) -> None:
    """Only an earlier page is replaced. That holds no label: they are in its rater's browser."""
    if not os.path.isfile(path) or not path.stat().st_size:  # noqa: PTH113
        return
    if not os.access(path, os.R_OK) or _GENERATOR not in path.read_bytes()[:200]:
        raise InputError(f"{path} exists, and would be lost. Choose another name.")
