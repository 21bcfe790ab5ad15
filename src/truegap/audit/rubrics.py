"""`audit rubric`: show an audit's rubric, or change it."""

from collections.abc import Iterator
from dataclasses import dataclass

from truegap.audit_file.label_log import LabelLog, change_rubric, read_rubric
from truegap.audit_file.store import opened
from truegap.core.files import FileName
from truegap.core.units import counted
from truegap.render.blocks import Block, Headline, Text
from truegap.render.result import Result


@dataclass(frozen=True, kw_only=True, repr=False)
class RubricInForce(Result):
    """`to_regrade` answers have labels under other versions only."""

    version: int
    text: str
    to_regrade: int

    def body(self) -> Iterator[Block]:
        queued = f"{counted(self.to_regrade, 'answer')} to regrade"
        yield Headline(
            f"RUBRIC {self.version}", f"is in force; {queued}" if self.to_regrade else "is in force"
        )
        yield from (Text(line) for line in self.text.splitlines() if line.strip())


def rubric(audit: FileName, text: FileName | None = None) -> RubricInForce:
    with opened(audit, write=text is not None) as file:
        if text is not None:
            change_rubric(file, read_rubric(text))
        log = LabelLog(file)
        found = log.rubric
        return RubricInForce(version=found.version, text=found.text, to_regrade=len(log.stale()))
