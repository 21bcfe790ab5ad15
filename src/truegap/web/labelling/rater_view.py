"""One rater's view of an audit. Nothing reaches the browser but what `Desk.state` returns."""

import os
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, TypeVar

from truegap.audit_file.label_log import Kind, LabelLog
from truegap.audit_file.rubrics import change_rubric
from truegap.audit_file.store import opened
from truegap.errors import InputError
from truegap.files import FileName
from truegap.labels.values import allowed_labels, choices, fits, label_name

Json = dict[str, Any]
Value = TypeVar("Value")


@dataclass(frozen=True)
class Desk:
    """Every call is a transaction of its own, so that raters can share the file."""

    path: FileName
    rater: str
    settling: bool

    @classmethod
    def open(cls, path: FileName, rater: str, settling: bool = False) -> "Desk":
        with opened(path) as audit:
            name = LabelLog(audit).rater(rater)
        if not os.access(path, os.W_OK):
            raise InputError(f"{os.fspath(path)} is read-only, so no label could be saved.")
        return cls(path, name, settling)

    def state(self, view: object = None) -> Json:
        with opened(self.path) as audit:
            log = LabelLog(audit)
            return self._state(log, self._kind(log, view))

    def give(self, asked: Mapping[str, object]) -> Json:
        """Save a label, and return the next answer only once it is on disk."""
        with opened(self.path, write=True) as audit:
            log, scale = LabelLog(audit), audit.scale
            kind, item = self._asked(log, asked)
            value = asked.get("value", "")
            if not (isinstance(value, int | float | None) and fits(value, scale)):
                raise InputError(f"A label must be {allowed_labels(scale)}.")
            rubric = _field(asked, "rubric", int)
            if kind == "settle" and item not in log.disputed() and rubric == log.rubric.version:
                return self._state(log, kind)
            comment = _field(asked, "comment", str)
            log.record(kind, item, log.rater(self.rater), value, comment=comment, rubric=rubric)
            return self._state(LabelLog(audit), kind)

    def undo(self, asked: Mapping[str, object]) -> Json:
        """Take back one of this rater's labels, and show its answer again."""
        with opened(self.path, write=True) as audit:
            log = LabelLog(audit)
            kind, item = self._asked(log, asked)
            for entry in log.current(kind, log.rater(self.rater), item):
                log.withdraw(entry)
            return self._state(LabelLog(audit), kind, item)

    def reword(self, asked: Mapping[str, object]) -> Json:
        with opened(self.path, write=True) as audit:
            change_rubric(audit, _field(asked, "text", str))
            return self._state(LabelLog(audit), "label")

    def _asked(self, log: LabelLog, asked: Mapping[str, object]) -> tuple[Kind, str]:
        # A page that was left open may have outlived its server, and be talking to another's.
        if _field(asked, "rater", str).casefold() != self.rater.casefold():
            raise InputError(f"This address now serves {self.rater}. Reload the page.")
        if log.audit.item(item := _field(asked, "item", str)) is None:
            raise InputError("That answer is not in this audit. Reload the page.")
        kind = self._kind(log, asked.get("view"))
        if kind != asked.get("view"):
            raise InputError("There are answers for you to label first. Reload the page.")
        return kind, item

    def _may_settle(self, log: LabelLog) -> bool:
        """Others' labels are shown only on request, or to a rater who has finished their own."""
        return self.settling or not log.queue("label", log.rater(self.rater))

    def _kind(self, log: LabelLog, view: object) -> Kind:
        wanted = self.settling if view is None else view == "settle"
        return "settle" if wanted and self._may_settle(log) else "label"

    def _state(self, log: LabelLog, kind: Kind, first: str | None = None) -> Json:
        audit, rater = log.audit, log.rater(self.rater)
        scale, queue, mine = (
            audit.scale,
            log.queue(kind, rater),
            log.last(kind, rater),
        )
        total = len(log.disputed() if kind == "settle" else log.asked())
        item = first if first in queue else next(iter(queue), None)
        last = mine and {"item": mine.item, "label": label_name(mine.value, scale)}
        return {
            "view": kind,
            "rater": rater,
            # A file's name may tell which versions are in it.
            "file": None if item else audit.name,
            "rubric": vars(log.rubric),
            "choices": [vars(choice) for choice in choices(scale)],
            "scale": scale.bounds,
            "done": total - len(queue),
            "total": total,
            "regrade": len(log.stale(rater)) if kind == "label" else 0,
            "disputes": len(log.unsettled()) if self._may_settle(log) else None,
            "last": last or None,
            "item": item and self._item(log, kind, item),
        }

    def _item(self, log: LabelLog, kind: Kind, name: str) -> Json:
        item, scale = log.audit.item(name), log.audit.scale
        assert item is not None
        tones = {choice.value: choice.tone for choice in choices(scale)}
        return {
            "id": name,
            "texts": list(item.texts.items()),
            "comment": log.comment(kind, name, log.rater(self.rater)),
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


def _field(asked: Mapping[str, object], name: str, kind: type[Value]) -> Value:
    if not isinstance(value := asked.get(name), kind):
        raise InputError(f'The request needs "{name}".')
    return value
