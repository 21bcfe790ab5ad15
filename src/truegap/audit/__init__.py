"""Can I trust the grader? Draw cases, have people label them, and report on its mistakes."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Annotated, Any, TypedDict

from truegap.core.calls import given_options, public
from truegap.core.files import FileName
from truegap.core.options import (
    Cluster,
    Confidence,
    Declaration,
    Gap,
    Labels,
    Names,
    New,
    Old,
    RandomLabels,
    ReadOptions,
    ScaleOption,
    Seed,
)
from truegap.core.units import Amount

if TYPE_CHECKING:
    from truegap.audit.report_card import AuditReport
    from truegap.audit.rounds import Drawn
    from truegap.audit.rubrics import RubricInForce
    from truegap.audit.sheets import Exported, Imported


# MERGED: The options of the steps of an audit.


_Version = Annotated[str | None, Declaration("Audit this version alone.", "VERSION")]
_Rater = Annotated[str, Declaration("Whose labels these are.", "NAME", required=True)]


class DrawOptions(ReadOptions, total=False):
    old: Old
    new: New
    version: _Version
    into: Annotated[
        FileName | None,
        Declaration("Add to this audit file, and use its labels; or start it.", "FILE"),
    ]
    out: Annotated[FileName | None, Declaration("A new audit file. [default: audit.db]", "FILE")]
    cases: Annotated[int | None, Declaration("How many cases to label. [default: 100]", "N")]
    width: Annotated[
        Amount | None, Declaration("Enough cases for an interval this wide, end to end.", "SIZE")
    ]
    add: Annotated[int | None, Declaration("Draw N more cases into an audit that exists.", "N")]
    budget: Annotated[
        int | None, Declaration("The most cases you will label, over all rounds.", "N")
    ]
    by: Annotated[str | None, Declaration("Draw from each task type of this column.", "COLUMN")]
    show: Annotated[Names, Declaration("Evidence for raters: sql,result.", "COLUMNS", repeats=True)]
    rubric: Annotated[
        FileName | None, Declaration("What raters should judge by.", "TEXT|FILE", file=True)
    ]
    false_fail: Annotated[
        Amount | None, Declaration("To predict the width. [default: 10%]", "RATE")
    ]
    false_pass: Annotated[
        Amount | None, Declaration("To predict the width. [default: 10%]", "RATE")
    ]
    verdict_column: Annotated[
        str | None,
        Declaration("Draw pairs of answers, judged side by side in this column.", "COLUMN"),
    ]
    order_column: Annotated[
        str | None, Declaration("The column that says which came first.", "COLUMN")
    ]
    letters: Annotated[
        str | None,
        Declaration(
            "What A and B stay with when the order is swapped.", choices=("versions", "positions")
        ),
    ]
    cluster: Cluster
    confidence: Confidence
    seed: Seed


class LabelOptions(TypedDict, total=False):
    rater: _Rater
    settle: Annotated[bool, Declaration("Give a final label where raters disagree.")]


class ExportOptions(TypedDict, total=False):
    rater: Annotated[str | None, Declaration("Only the answers left to this rater.", "NAME")]
    history: Annotated[bool, Declaration("Write every label given so far, which is not blind.")]


class ImportOptions(TypedDict, total=False):
    rater: _Rater


class RubricOptions(TypedDict, total=False):
    pass


class ReportOptions(ReadOptions, total=False):
    labels: Labels
    random_labels: RandomLabels
    gap: Gap
    old: Old
    new: New
    version: _Version
    by: Annotated[
        str | None, Declaration("Check whether mistakes gather in a task type.", "COLUMN")
    ]
    grader: Annotated[
        Any,
        Declaration(
            "Another grader's scores of the same answers, to choose the best.",
            "COLUMN|FILE",
            repeats=True,
            data=True,
            file=True,
        ),
    ]
    cluster: Cluster
    confidence: Confidence


# MERGED: Can I trust the grader? Draw cases, have people label them, and report on its mistakes.


__all__ = ["draw", "export", "import_", "label", "report", "rubric"]


@public("audit.draw")
def draw(
    *sources: object,
    old: object = None,
    new: object = None,
    version: str | None = None,
    into: FileName | None = None,
    out: FileName | None = None,
    cases: int | None = None,
    width: Amount | None = None,
    add: int | None = None,
    budget: int | None = None,
    by: str | None = None,
    show: Names | None = None,
    rubric: FileName | None = None,
    false_fail: Amount | None = None,
    false_pass: Amount | None = None,
    verdict_column: str | None = None,
    order_column: str | None = None,
    letters: str | None = None,
    cluster: str | None = None,
    confidence: Amount = 0.95,
    seed: int | None = None,
    metric: Names | None = None,
    metrics: Mapping[str, Mapping[str, object]] | None = None,
    scale: ScaleOption | None = None,
    lower_is_better: bool | None = None,
    unscored: str | float | Sequence[str | float] | None = None,
    map: str | Mapping[str, float] | None = None,
    case_column: str | None = None,
    version_column: str | None = None,
    question_column: str | None = None,
    answer_column: str | None = None,
    reference_column: str | None = None,
    where: Names | None = None,
    pair_by: str | None = None,
    task: Names | None = None,
    filter: str | None = None,
    split: str | None = None,
    records: str | None = None,
    sheet: str | None = None,
    separator: str | None = None,
) -> "Drawn":
    """Draw `cases` cases, or enough for an interval of this `width`, `into` an audit file.

    Cases are drawn at random within strata of the grader's verdicts, and weighted back when the
    labels are used. An answer that the file has a label for is not asked again. `out` insists on a
    new file, and `add` draws a further round of a comparison. From side-by-side verdicts, it draws
    pairs of answers to choose between.
    """
    given = given_options(DrawOptions, locals())
    from truegap.audit.drawing import draw

    return draw(sources, given)


@public("audit.label")
def label(
    audit: FileName, *, rater: str, settle: bool = False, port: int = 8766, browser: bool = False
) -> None:
    """Serve the labelling page for one rater, until Ctrl-C. Each label is saved as it is given.

    `settle` opens the answers on which raters disagree, which shows their labels.
    """
    given = given_options(LabelOptions, locals())
    from truegap.web.labelling.served import label

    label(audit, port=port, browser=browser, **given)


@public("audit.export")
def export(
    audit: FileName, sheet: FileName, *, rater: str | None = None, history: bool = False
) -> "Exported":
    """Write a blind CSV or xlsx sheet of the drawn answers; with `rater`, of those left to them.

    A name that ends in .html gives the labelling page, as one file that works offline.
    `history` writes every label ever given instead, with its case and version.
    """
    given = given_options(ExportOptions, locals())
    from truegap.audit_file.sheets import is_page

    if is_page(sheet):
        from truegap.web.labelling.page import export_page

        return export_page(audit, sheet, **given)
    from truegap.audit.sheets import export

    return export(audit, sheet, **given)


@public("audit.import_")
def import_(audit: FileName, sheet: object, *, rater: str) -> "Imported":
    """Add the labels in a sheet from `export`, however saved or sorted, or in its page's file.

    A bad row refuses the whole sheet. Importing the same sheet again changes nothing.
    """
    given = given_options(ImportOptions, locals())
    from truegap.audit.sheets import import_

    return import_(audit, sheet, **given)


@public("audit.rubric")
def rubric(audit: FileName, text: FileName | None = None) -> "RubricInForce":
    """The rubric in force, after changing it to `text`, which may be a file.

    Labels given under another text are kept, but count only if that text comes back.
    """
    from truegap.audit.rubrics import rubric

    return rubric(audit, text)


@public("audit.report")
def report(
    *sources: object,
    labels: object = None,
    random_labels: bool = False,
    gap: Amount | None = None,
    old: object = None,
    new: object = None,
    version: str | None = None,
    by: str | None = None,
    grader: object = None,
    cluster: str | None = None,
    confidence: Amount = 0.95,
    metric: Names | None = None,
    metrics: Mapping[str, Mapping[str, object]] | None = None,
    scale: ScaleOption | None = None,
    lower_is_better: bool | None = None,
    unscored: str | float | Sequence[str | float] | None = None,
    map: str | Mapping[str, float] | None = None,
    case_column: str | None = None,
    version_column: str | None = None,
    question_column: str | None = None,
    answer_column: str | None = None,
    reference_column: str | None = None,
    where: Names | None = None,
    pair_by: str | None = None,
    task: Names | None = None,
    filter: str | None = None,
    split: str | None = None,
    records: str | None = None,
    sheet: str | None = None,
    separator: str | None = None,
) -> "AuditReport":
    """The grader's mistakes, from an audit file, or from results and their `labels`.

    Each `grader` is another one's scores of the same answers: a column, or a table of results.
    The report says which could be the best, and how many cases each needs to show a true `gap`.

    >>> found = report([1] * 148 + [0] * 48 + [1] * 4, labels=[1] * 164 + [0] * 36)
    >>> round(found.false_pass.low, 3), round(found.false_pass.high, 3), round(found.j.estimate, 2)
    (0.031, 0.261, 0.79)
    """
    given = given_options(ReportOptions, locals())
    from truegap.audit.report_card import report

    return report(sources, given)
