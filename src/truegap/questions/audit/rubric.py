"""`audit rubric`: show an audit's rubric, or change it."""

from truegap.audit_file.label_log import LabelLog
from truegap.audit_file.rubrics import change_rubric, read_rubric
from truegap.audit_file.store import opened
from truegap.files import FileName
from truegap.results.audit_steps import RubricInForce


def rubric(audit: FileName, text: FileName | None = None) -> RubricInForce:
    with opened(audit, write=text is not None) as file:
        if text is not None:
            change_rubric(file, read_rubric(text))
        log = LabelLog(file)
        found = log.rubric
        return RubricInForce(version=found.version, text=found.text, to_regrade=len(log.stale()))
