"""The study of another metric or statistic on the same cases, by the name that a user typed."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace

from truegap.estimate.statistics import find_statistic, plain_name, refuse_invalid, with_statistic
from truegap.estimate.study import Study
from truegap.formats.table import Table
from truegap.infer.long import long_columns
from truegap.infer.metrics import measure
from truegap.scores.table import Scores
from truegap.spec.names import folded, match_name
from truegap.spec.roles import find_roles

_WAY = re.compile(r"(?i):\s*(lower|higher)$")


def split_name(name: str, is_column: Callable[[str], object]) -> tuple[str, str]:
    """The column and the statistic in a name. A column whose own name it is wins.

    The column is empty where the name is only a statistic, which is then of the deciding metric.

    >>> [split_name(name, {"cost"}.__contains__) for name in ("cost", "latency.p95", "p99")]
    [('cost', 'mean'), ('latency', 'p95'), ('', 'p99')]
    """
    if is_column(name):
        return name, "mean"
    for start in (0, *(cut.end() for cut in re.finditer(r"[._ ]", name))):
        if find_statistic(statistic := plain_name(name[start:])):
            # Beside another metric, the median is that of the answers, like any percentile.
            return name[: max(start - 1, 0)], "p50" if statistic == "median" else statistic
    return name, "mean"


def statistics_named(typed: Sequence[str], tables: Sequence[Table]) -> dict[str, tuple[str, str]]:
    """The values of `--metric` that are a statistic of a column, each with that column and which.

    So `wait.p95:lower` gives `wait:lower` and `p95`. A name in a long table counts as a column.
    """
    columns = [name for table in tables for name in table.frame.columns]

    def is_column(name: str) -> bool:
        if match_name(name, columns) or name.lower() in find_roles(columns, ()):
            return True
        for table in tables:
            if long := long_columns(table, ()):
                names = table.frame[long[0]].drop_nulls().unique()
                if match_name(name, map(str, names)):
                    return True
        return False

    found = {}
    for text in typed:
        name = _WAY.sub("", text)
        column, statistic = split_name(name, is_column)
        if re.match(r"p\d|pass", statistic) and is_column(column):
            found[text] = column + text[len(name) :], statistic
    return found


def with_statistics(
    scores: Scores, typed: Sequence[str], named: Mapping[str, tuple[str, str]]
) -> Scores:
    """A metric for each of `typed`, from scores that were read with only the columns of `named`."""
    columns = {text: folded(_WAY.sub("", named.get(text, (text,))[0])) for text in typed}
    read = dict(zip(dict.fromkeys(columns.values()), scores.metrics, strict=True))
    metrics = [
        replace(read[column], name=_WAY.sub("", text), statistic=named[text][1])
        if text in named
        else read[column]
        for text, column in columns.items()
    ]
    return replace(scores, metric=metrics[0], others=tuple(metrics[1:]))


def study_named(study: Study, name: str, flag: str) -> Study:
    """The study of `cost`, `latency.p95` or `recall`, as typed in `flag`."""
    scores = study.scores
    column, statistic = split_name(name, scores.find)
    if column:
        scores = measure(scores, column, flag, amount=bool(re.match(r"p\d", statistic)))
    if column and "_truth" in scores.frame:
        # In `confidence.auc`, the column takes the place of the predictions.
        frame = scores.frame.drop("_prediction", strict=False)
        scores = replace(scores, frame=frame.with_columns(_confidence="score"))
    # A column's bare name means its mean, unless the team's settings say otherwise.
    told = column == name and scores.find(name) != "score"
    return study_of(study, scores, None if told else statistic)


def study_of(study: Study, scores: Scores, statistic: str | None = None) -> Study:
    """A study of other `scores` of the same answers, in the same design. Labels do not apply."""
    scores, estimator = with_statistic(scores, statistic)
    name = "conservative" if study.method.name == "conservative" else "default"
    method = replace(study.method, name=name)
    refuse_invalid(estimator, scores, study.design, method, corrects=False)
    return Study(scores, estimator, study.design, method, study.allowances)
