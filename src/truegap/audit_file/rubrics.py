"""What raters are asked to judge by. Each label records the version that it was given under."""

import os
import re
from dataclasses import dataclass
from pathlib import Path

from truegap.audit_file.schema import tally
from truegap.audit_file.store import Audit, Settings
from truegap.errors import InputError, quoted
from truegap.files import FileName
from truegap.formats.files.text import decode

_LONGEST = 20_000


@dataclass(frozen=True)
class Rubric:
    version: int
    text: str


def current_rubric(audit: Audit) -> Rubric:
    return Rubric(
        *audit.db.execute("SELECT version, text FROM rubrics ORDER BY id DESC").fetchone()
    )


def rubric_texts(audit: Audit) -> dict[int, str]:
    """The text of each version."""
    return dict(audit.db.execute("SELECT version, text FROM rubrics").fetchall())


def change_rubric(audit: Audit, text: str) -> None:
    """A new text is a new version. An earlier one comes back with its version, and its labels."""
    text = "\n".join(text.strip().splitlines())
    if not 0 < len(text) <= _LONGEST:
        raise InputError(f"A rubric must have from 1 to {_LONGEST:,} characters.")
    known = {earlier: version for version, earlier in rubric_texts(audit).items()}
    if not known or text != current_rubric(audit).text:
        audit.add("rubrics", version=known.get(text, len(known) + 1), text=text)
        tally(audit.db)


def labels_by_rubric(audit: Audit) -> dict[int, int]:
    """How many answers have a label under each version: those that leaving it sets aside."""
    query = "SELECT rubric, count(DISTINCT item) FROM standing WHERE kind = 'label' GROUP BY 1"
    return dict.fromkeys(rubric_texts(audit), 0) | dict(audit.db.execute(query).fetchall())


def read_rubric(given: FileName) -> str:
    """The text of a file, or else the text itself."""
    name = os.fspath(given)
    # A misspelt file name must not become the rubric.
    named = not isinstance(given, str) or re.fullmatch(r"[^\n]*\.(txt|md)|\S*\w[./\\]\w+", name)
    if not (named or os.path.isfile(name)):  # noqa: PTH113 (Path raises on a long text)
        return name
    try:
        return decode(Path(name).read_bytes(), name)
    except OSError as error:
        raise InputError(f"Cannot read the rubric {quoted(name)}: {error.strerror}.") from None


def default_rubric(settings: Settings) -> str:
    scale, metric = settings.scale, quoted(settings.metric)
    unsure = "If you cannot tell, mark it ambiguous."
    if settings.pairs:
        where = " Look them up by their case and code names." if settings.looked_up else ""
        return f"Which answer is better: the first, the second, or is it a tie?{where} {unsure}"
    if settings.looked_up:
        unsure += " The answer is not shown here: look it up by its case."
    if scale.pass_fail and scale.lower_is_better:
        return f"Does this answer count as {metric}? {unsure}"
    if scale.bounds != (0, 1) or scale.lower_is_better:
        worst, best = scale.bounds[:: scale.direction]
        about = "" if settings.metric.casefold() in ("score", "rating") else f" for {metric}"
        return f"Rate the answer{about} from {worst:g} (worst) to {best:g} (best). {unsure}"
    reference = (
        " It need not use the words of the reference." if "reference" in settings.shown else ""
    )
    return f"Pass an answer that is correct; fail one that is wrong.{reference} {unsure}"
