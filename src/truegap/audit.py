"""Can I trust the grader? Draw cases, have people label them, and report on its mistakes."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from truegap.questions.audit.draw import draw as draw
    from truegap.questions.audit.export import export as export
    from truegap.questions.audit.import_ import import_ as import_
    from truegap.questions.audit.report import report as report
    from truegap.questions.audit.rubric import rubric as rubric
    from truegap.web.labelling import label as label

_HOMES = {
    "draw": "questions.audit.draw",
    "label": "web.labelling",
    "export": "questions.audit.export",
    "import_": "questions.audit.import_",
    "rubric": "questions.audit.rubric",
    "report": "questions.audit.report",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> object:
    # Loaded on first use, so that reading a column of labels starts no web server's imports.
    if name not in _HOMES:
        raise AttributeError(f"module 'truegap.audit' has no attribute {name!r}")
    return getattr(import_module(f"truegap.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return list(__all__)
