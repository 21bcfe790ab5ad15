"""Can I trust the grader? Draw cases, have people label them, and report on its mistakes."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from truegap.audit.card import report as report
    from truegap.audit.drawing import draw as draw
    from truegap.audit.exporting import export as export
    from truegap.audit.importing import import_ as import_
    from truegap.audit.rewording import rubric as rubric
    from truegap.web.labelling import label as label

_HOMES = {
    "draw": "audit.drawing",
    "label": "web.labelling",
    "export": "audit.exporting",
    "import_": "audit.importing",
    "rubric": "audit.rewording",
    "report": "audit.card",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> object:
    # Loaded on first use, so that reading a column of labels starts no web server's imports.
    if name not in _HOMES:
        raise AttributeError(f"module 'truegap.audit' has no attribute {name!r}")
    return getattr(import_module(f"truegap.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return list(__all__)
