"""Whether results are the ones that an audit was drawn from."""

import shlex
from collections.abc import Mapping
from dataclasses import replace

import polars as pl

from truegap.audit_file.pool import snapshot
from truegap.audit_file.store import Audit
from truegap.errors import InputError, listing, quoted
from truegap.scores.table import Scores
from truegap.units import counted

_ANSWER = ["case", "version", "fingerprint", "score"]


def check_unchanged(scores: Scores, audit: Audit) -> pl.DataFrame:
    """The `row` in `scores` of each `case` and `version`'s picked answer."""
    settings = audit.settings
    if not (versions := [name for name in settings.versions if name in scores.versions]):
        raise InputError(
            f"{audit.name} is an audit of {listing(settings.versions)}, not of "
            f"{listing(scores.versions)}. Give the results that it was drawn from."
        )
    if lacking := [name for name in settings.columns if scores.find(name) is None]:
        raise _changed(audit, f"they have no column {listing(lacking)}")
    ours = pl.col("version").is_in(versions)
    now = snapshot(scores, settings.columns).filter(ours)
    then = _audited(audit).filter(ours)
    copy = pl.int_range(pl.len()).over(_ANSWER).alias("copy")
    now, then = (side.with_columns(pl.col("score").round(9)) for side in (now, then))
    both = now.with_columns(copy).join(
        then.with_columns(copy), [*_ANSWER, "copy"], "full", nulls_equal=True, coalesce=True
    )
    added, gone = both.filter(pl.col("picked").is_null()), both.filter(pl.col("row").is_null())
    # From the very same files, only --where can have taken rows away.
    hashes = {source.sha256 for source in settings.sources} - {None}
    filtered = all(source.sha256 in hashes for source in scores.inputs)
    if added.height or (gone.height and not filtered):
        if scores.metric.name != settings.metric and filtered:
            raise InputError(
                f"{audit.name} is an audit of {quoted(settings.metric)}, not of "
                f"{quoted(scores.metric.name)}. Add --metric {shlex.quote(settings.metric)}."
            )
        raise _changed(audit, _difference(added, gone))
    return both.filter(pl.col("picked") == 1).drop_nulls("row").select("case", "version", "row")


def _difference(added: pl.DataFrame, gone: pl.DataFrame) -> str:
    reworded = added.join(gone, _ANSWER[:2], "semi").join(gone, _ANSWER[:3], "anti")
    regraded = added.join(gone, _ANSWER[:3], "semi")
    what, rows = next(
        (what, rows)
        for what, rows in (
            ("the text differs", reworded),
            ("the score differs", regraded),
            ("there is a new answer", added),
            ("an answer is missing", gone),
        )
        if rows.height
    )
    cases = rows["case"].unique().sort()
    hint = ". To check a new grader on the same labels, pass its results to audit report --grader"
    found = f"{what} in {counted(len(cases), 'case')} ({listing(cases, 3)})"
    return found + hint * (rows is regraded)


def _changed(audit: Audit, how: str) -> InputError:
    return InputError(
        f"The results have changed since {audit.name} was drawn: {how}.\nLabels hold only for the "
        "answers that they were given for. Use the results that the audit was drawn from "
        f"({listing(source.name for source in audit.settings.sources)}), or draw a new one."
    )


def audited_names(scores: Scores, audit: Audit) -> dict[str, str]:
    """The audit's name for each version that is named after its file, if that has since moved."""
    settings = audit.settings
    hashes = {source.sha256 for source in settings.sources} - {None}
    if not (lost := [name for name in settings.versions if name not in scores.versions]):
        return {}
    if any(scores.find(name) is None for name in settings.columns):
        return {}
    then, now = _audited(audit), snapshot(scores, settings.columns)

    def answers(table: pl.DataFrame, version: str) -> pl.DataFrame:
        own = table.filter(version=version)
        return own.select("case", "fingerprint", pl.col("score").round(9)).sort(pl.all())

    names: dict[str, str] = {}
    for at, source in enumerate(scores.inputs):
        own = scores.frame.filter(_origin=at)["version"]
        if source.sha256 not in hashes or len(own) != source.rows or own.n_unique() != 1:
            continue
        if (version := own[0]) not in settings.versions:
            same = [name for name in lost if answers(then, name).equals(answers(now, version))]
            names |= {version: same[0]} if len(same) == 1 else {}
    return names


def renamed(scores: Scores, names: Mapping[str, str]) -> Scores:
    if not names:
        return scores
    frame = scores.frame.with_columns(pl.col("version").replace(names))
    return replace(scores, frame=frame, versions=tuple(names.get(v, v) for v in scores.versions))


def _audited(audit: Audit) -> pl.DataFrame:
    """Every answer at the time of the draw."""
    return audit.frame(
        "SELECT case_id, version, fingerprint, score, picked FROM answers",
        **dict.fromkeys(_ANSWER[:3], pl.String),
        score=pl.Float64,
        picked=pl.Int8,
    )
