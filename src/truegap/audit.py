"""Can I trust the grader? Draw cases, have people label them, and report on its mistakes."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

from truegap.calls import given_options, public
from truegap.files import FileName
from truegap.spec.options.audit import (
    DrawOptions,
    ExportOptions,
    ImportOptions,
    LabelOptions,
    ReportOptions,
)
from truegap.spec.options.option import Names
from truegap.spec.options.reading import ScaleOption
from truegap.units import Amount

if TYPE_CHECKING:
    from truegap.results.audit_report import AuditReport
    from truegap.results.audit_steps import Drawn, Exported, Imported, RubricInForce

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
    from truegap.questions.audit.draw import draw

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
        from truegap.web.labelling.offline import export_page

        return export_page(audit, sheet, **given)
    from truegap.questions.audit.export import export

    return export(audit, sheet, **given)


@public("audit.import_")
def import_(audit: FileName, sheet: object, *, rater: str) -> "Imported":
    """Add the labels in a sheet from `export`, however saved or sorted, or in its page's file.

    A bad row refuses the whole sheet. Importing the same sheet again changes nothing.
    """
    given = given_options(ImportOptions, locals())
    from truegap.questions.audit.import_ import import_

    return import_(audit, sheet, **given)


@public("audit.rubric")
def rubric(audit: FileName, text: FileName | None = None) -> "RubricInForce":
    """The rubric in force, after changing it to `text`, which may be a file.

    Labels given under another text are kept, but count only if that text comes back.
    """
    from truegap.questions.audit.rubric import rubric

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
    from truegap.questions.audit.report import report

    return report(sources, given)
