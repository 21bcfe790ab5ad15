"""From the user's sources and options to a study: its spec, and the estimator that fits."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

from truegap.errors import InputError
from truegap.estimate.named import split_name, statistics_named, with_statistics
from truegap.estimate.statistics import engine_refusal, refuse_invalid, with_statistic
from truegap.estimate.study import Allowance, Study
from truegap.formats.frames.objects import is_lazy
from truegap.infer.layout import Wanted
from truegap.infer.read import read_tables, scores_of
from truegap.scores.cases import group_columns, grouped
from truegap.scores.pairs import Pairs
from truegap.scores.table import Scores
from truegap.spec.design import CORRECTIONS, Design, Method
from truegap.spec.options.option import several
from truegap.spec.options.study import StudyOptions
from truegap.spec.roles import key
from truegap.stats.estimate import Fit


def load(
    sources: Sequence[object],
    given: StudyOptions,
    versions: Iterable[str | None] = (),
    columns: Sequence[str] = (),
    paired: bool = True,
    several: bool = False,
    dated: bool = False,
) -> Scores:
    """Read the sources. `versions` and `columns` are those that the user has named.

    The rest is as in `Wanted`. Lazy frames are reduced inside their engine.
    """
    labels, per = given.get("labels"), given.get("per")
    named = [
        given.get("cluster"),
        given.get("by"),
        per,
        labels if isinstance(labels, str) else None,
    ]
    named += [*columns, *(split_name(name, lambda _: False)[0] for name in columns)]
    wanted = Wanted(
        versions=tuple(name for name in versions if name is not None),
        columns=tuple(filter(None, named)),
        several=several,
        paired=paired,
        dated=dated,
    )
    if any(map(is_lazy, sources)):
        from truegap.engines import read_in_engine

        if labels is not None:
            raise InputError("Labels belong to single answers, so collect the lazy frame first.")
        for option in ("prediction", "truth", "per"):
            if given.get(option) is not None:
                raise InputError(engine_refusal(f"--{option}"))
        return read_in_engine(sources, given, wanted, paired)
    if per is None:
        return _read(sources, given, wanted)
    # What is divided is an amount, however few of its values are large.
    given = {**given, "scale": given.get("scale") or "0-inf"}
    scores = _read(sources, given, wanted)
    first, *others = (
        metric if key(metric.name) == key(per) and scores.others else replace(metric, per=per)
        for metric in scores.metrics
    )
    return replace(scores, metric=first, others=tuple(others))


def _read(sources: Sequence[object], given: StudyOptions, wanted: Wanted) -> Scores:
    tables, typed = read_tables(sources, given), several(given.get("metric"))
    named = statistics_named(typed, tables)
    if not named:
        return scores_of(tables, given, wanted)
    given = {**given, "metric": [named[text][0] if text in named else text for text in typed]}
    return with_statistics(scores_of(tables, given, wanted), typed, named)


def open_study(scores: Scores, given: StudyOptions) -> Study:
    """Apply the shared options to results that have been read."""
    method, design = Method.parse(given), Design.parse(given)
    scores, estimator = with_statistic(scores, given.get("statistic"))
    told = any(given.get(name) is not None for name in ("labels", "false_fail", "false_pass"))
    corrects = bool(
        told or given.get("signal") or given.get("random_labels") or method.name in CORRECTIONS
    )
    refuse_invalid(estimator, scores, design, method, corrects)
    if estimator.resamples and method.name == "default":
        method = replace(method, name="bootstrap")
    cluster, by = group_columns(scores, given.get("cluster"), given.get("by"))
    design = replace(design, cluster=cluster, by=by)
    study = Study(
        grouped(scores, cluster, by),
        estimator,
        design,
        method,
        allowances_for(design),
        scores.notes,
    )
    if given.get("weights") is not None:
        from truegap.estimate.weights import weigh

        weights, notes = weigh(study, given["weights"])
        study = replace(
            study, design=replace(design, weights=weights), notes=(*study.notes, *notes)
        )
    if corrects:
        from truegap.estimate.corrected.choose import correct

        return correct(study, given)
    return study


def allowances_for(design: Design) -> tuple[Allowance, ...]:
    allowances: list[Allowance] = []
    if design.sequential:
        from truegap.estimate.looks import allow_for_looks

        allowances.append(allow_for_looks)
    if design.tried > 1:
        allowances.append(_best_of_many)
    return tuple(allowances)


def _best_of_many(study: Study, pairs: Pairs, fit: Fit) -> Fit:
    """Bonferroni's allowance for having picked the best of those tried (Dunn 1961)."""
    return fit.spending(lambda alpha: alpha / study.design.tried)
