"""What the served page and the offline one share: their code, and the form of an answer in it."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from jinja2 import Environment

from truegap.audit_file.conversations import MESSAGES
from truegap.audit_file.identity import FIRST, SECOND
from truegap.audit_file.label_log import LabelLog
from truegap.labels.values import choices
from truegap.render import answers
from truegap.render.html import STYLESHEET
from truegap.scores.table import TEXTS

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
