"""What a user can say about how to read results."""

from collections.abc import Mapping, Sequence
from typing import Annotated, TypedDict

from truegap.spec.options.option import Names, Option

ScaleOption = str | tuple[float, float]
CaseColumn = Annotated[str | None, Option("The column that holds the case's id.", "COLUMN")]
Sheet = Annotated[str | None, Option("The sheet of a workbook.", "NAME")]
Separator = Annotated[str | None, Option("What parts the cells of a CSV file, or tab.", "MARK")]


class ReadOptions(TypedDict, total=False):
    metric: Annotated[
        Names | None,
        Option(
            "The column or scorer that holds a score. NAME:lower or NAME:higher says which is "
            "good. [default: inferred]",
            "NAME",
            repeats=True,
        ),
    ]
    metrics: Annotated[
        Mapping[str, Mapping[str, object]] | None,
        Option("Each metric's direction, scale and unscored values.", data=True, has_flag=False),
    ]
    scale: Annotated[
        ScaleOption | None,
        Option("The range of scores. [default: inferred]", "LOW-HIGH", data=True),
    ]
    lower_is_better: Annotated[
        bool | None,
        Option("Which scores are good. [default: inferred]", opposite="--higher-is-better"),
    ]
    unscored: Annotated[
        str | float | Sequence[str | float] | None,
        Option('A value that means "not graded", such as -1.', "VALUE", repeats=True),
    ]
    map: Annotated[
        str | Mapping[str, float] | None,
        Option("Scores for words, as in good=1,ok=0.5,bad=0.", "WORD=SCORE", data=True),
    ]
    case_column: CaseColumn
    version_column: Annotated[str | None, Option("The column that holds the version.", "COLUMN")]
    question_column: Annotated[str | None, Option("The column that holds the question.", "COLUMN")]
    answer_column: Annotated[str | None, Option("The column that holds the answer.", "COLUMN")]
    reference_column: Annotated[
        str | None, Option("The column that holds the reference answer.", "COLUMN")
    ]
    where: Annotated[
        Names | None, Option("Use only the rows that match.", "COLUMN=VALUE", repeats=True)
    ]
    pair_by: Annotated[
        str | None,
        Option(
            "What to trust where one id has different questions. [default: content]",
            choices=("content", "id"),
        ),
    ]
    task: Annotated[
        Names | None, Option("Which tasks of a run; * stands for any text.", "NAME", repeats=True)
    ]
    filter: Annotated[str | None, Option("Which answer filter of lm-evaluation-harness.", "NAME")]
    split: Annotated[
        str | None, Option("Which split of the cases. [default in HELM: test]", "NAME")
    ]
    records: Annotated[str | None, Option("Which list of a JSON file, as in data.rows.", "PATH")]
    sheet: Sheet
    separator: Separator
