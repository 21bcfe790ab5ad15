"""The labelling page's HTML, styles and scripts, and exporting it as one file that needs no server.

The served page and the offline one share a template, most of their scripts, and the JSON that
describes the task and each answer.
"""

import os
from base64 import b64encode
from collections.abc import Mapping
from dataclasses import replace
from hashlib import sha256
from pathlib import Path
from typing import Any

from jinja2 import Environment

from truegap.audit.blinding import MESSAGES
from truegap.audit.sheets import Exported, export_result, items_to_label
from truegap.audit_file.identity import FIRST, SECOND
from truegap.audit_file.label_log import LabelLog
from truegap.audit_file.sheets import sheet_id
from truegap.audit_file.store import open_audit
from truegap.core.files import FileName, write_text
from truegap.core.messages import InputError
from truegap.core.scores import TEXTS
from truegap.labels.values import choices
from truegap.render import answers
from truegap.render.html import STYLESHEET

Json = dict[str, Any]
_HERE = Path(__file__).parent
_SECTION_KINDS = {name: name for name in TEXTS} | dict.fromkeys((FIRST, SECOND), "answer paired")
_GENERATOR = b'<meta name="generator" content="truegap labelling page">'
# The name that the offline page suggests for the file of labels that it saves.
_LABELS_FILE = "truegap-labels.json"


def export_page(path: FileName, target: FileName, rater: str | None) -> Exported:
    """Write the page for the audit file at `path` to `target`, with the answers embedded in it.

    If a `rater` is named, it has only the answers left to them.
    """
    _refuse_overwriting(Path(target))
    with open_audit(path) as audit:
        log = LabelLog(audit)
        rater = None if rater is None else log.rater(rater)
        items = [
            {"id": sheet_id(item.id, log.rubric.version), "texts": sections(item.texts)}
            for item in items_to_label(log, rater)
        ]
        result = export_result(log, target, len(items), rater)
        data = {
            "audit": audit.id,
            "rater": rater,
            "saveAs": _LABELS_FILE,
            **task(log),
            "items": items,
        }
    css, code = styles(), script("offline.js")
    policy = (
        f"default-src 'none'; img-src data:; style-src {_csp_hash(css)}; "
        f"script-src {_csp_hash(code)}"
    )
    write_text(target, html(offline=data, styles=css, script=code, policy=policy))
    return replace(result, labels_file=_LABELS_FILE)


def html(**variables: object) -> str:
    """The page's HTML. The offline page passes its template `variables`; the served one, none."""
    template = Environment(autoescape=True).from_string(_concatenated(_HERE / "page.html"))
    return template.render(variables)


def styles() -> str:
    """The page's CSS."""
    return _concatenated(STYLESHEET, answers.STYLESHEET, _HERE / "page.css")


def script(*names: str) -> str:
    """The page's JavaScript: the shared scripts, followed by the files with these `names`."""
    return _concatenated(*(_HERE / name for name in ("view.js", "page.js", *names)))


def task(log: LabelLog) -> Json:
    """The rubric in force in a `log`, and the labels that a rater may give, for the page."""
    scale = log.audit.scale
    return {
        "rubric": vars(log.rubric),
        "choices": [vars(choice) for choice in choices(scale)],
        "scale": scale.bounds,
    }


def sections(texts: Mapping[str, str]) -> list[Json]:
    """An item's `texts` as sections of the page, each also as "raw" text if that differs."""
    rendered = []
    for name, text in texts.items():
        if name == MESSAGES and not text and "answer" in texts:
            continue
        markup, raw = answers.answer(text).markup, answers.verbatim(text).markup
        rendered.append(
            {
                "title": "conversation" if name == MESSAGES else name,
                "kind": "conversation"
                if name == MESSAGES
                else _SECTION_KINDS.get(name, "evidence"),
                "markup": markup,
                "raw": None if raw == markup else raw,
            }
        )
    return rendered


def _concatenated(*paths: Path) -> str:
    return "\n".join(path.read_text("utf-8") for path in paths)


def _csp_hash(source: str) -> str:
    return f"'sha256-{b64encode(sha256(source.encode()).digest()).decode()}'"


def _refuse_overwriting(path: Path) -> None:
    """Only an earlier page may be replaced. Its labels are safe, in the rater's browser."""
    if not os.path.isfile(path) or not path.stat().st_size:  # noqa: PTH113
        return
    if not os.access(path, os.R_OK) or _GENERATOR not in path.read_bytes()[:200]:
        raise InputError(f"{path} exists, and would be lost. Choose another name.")
