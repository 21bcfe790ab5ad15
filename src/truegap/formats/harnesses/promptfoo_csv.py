"""promptfoo's CSV: the description and variables, and then a block of columns for each version."""

import re

from truegap.formats.harnesses.promptfoo_log import NO_REASON, Promptfoo
from truegap.formats.source import Source
from truegap.formats.table import Table

_OUTCOMES = {"PASS": True, "FAIL": False}


def read(source: Source, cells: Table) -> Table:
    """`cells` is the file as a plain table, in which a heading that recurs has a number."""
    headings = [re.sub(r" \(\d+\)$", "", name) for name in cells.frame.columns]
    starts = [
        (at, found)
        for at, heading in enumerate(headings[:-1])
        if headings[at + 1] == "Status" and (found := re.fullmatch(r"(?s)\[(.*?)\] ?(.*)", heading))
    ]
    if not starts:
        return cells
    log = Promptfoo(source)
    ends = [*(at for at, _ in starts[1:]), len(headings)]
    with log.reading():
        for row in cells.frame.iter_rows():
            variables = dict(zip(headings[: starts[0][0]], row, strict=False))
            description = variables.pop("Description", None)
            for (start, found), end in zip(starts, ends, strict=True):
                block = dict(zip(headings[start:end], row[start:end], strict=True))
                status = (block["Status"] or "").strip().upper()
                scores = {name[8:]: block[name] for name in block if name.startswith("Metric: ")}
                scores |= {"success": _OUTCOMES.get(status, status), "score": block.get("Score")}
                error = (row[start] or "error") if status == "ERROR" else None
                column, answer = (start, found[1], found[2]), None if error else row[start]
                reason = block.get("Grader Reason")
                reason = None if error or reason in NO_REASON else reason
                log.answer(
                    column, description, variables, scores, error, {}, answer=answer, reason=reason
                )
        return log.finish()
