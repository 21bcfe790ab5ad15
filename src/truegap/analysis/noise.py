"""How much of a score's noise is the cases', the model's and the judge's?"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import polars as pl

from truegap.analysis.repeats import Repeats, mean_of, regraded, repeats_of
from truegap.analysis.study import Study
from truegap.results.noise import Lever, Narrowing, Noise, Split
from truegap.scores.cases import Cases
from truegap.scores.pairs import Pairs
from truegap.stats.clusters import design_effect
from truegap.stats.sample import Floats, Sample
from truegap.stats.strata import variance_of_mean
from truegap.stats.variance import Nested, fit_shares, noise_in_mean

# The jackknife leaves out one of this many groups at a time, however many cases there are.
_GROUPS = 2000


def compare_noise(study: Study, pairs: Pairs) -> Noise | None:
    """The noise in each version, and what would narrow the gap's interval."""
    sides = [pairs.old, pairs.new]
    if pairs.paired:
        return _noise(study, sides, _variance(study.differences(pairs), paired=True))
    return _noise(study, sides, sum(_variance(study.sample(side)) for side in sides))


def score_noise(study: Study, sides: Sequence[Cases]) -> Noise | None:
    """The noise in each version, and what would narrow their intervals."""
    sides = [study.counted_cases(side) for side in sides]
    return _noise(study, sides, sum(_variance(study.sample(side)) for side in sides))


def _variance(sample: Sample, paired: bool = False) -> float:
    return variance_of_mean(sample) * design_effect(sample, paired)[0]


def _noise(study: Study, sides: Sequence[Cases], variance: float) -> Noise | None:
    if study.scores.aggregated:
        return None
    found = [_split(study, repeats_of(study, side)) for side in sides]
    splits = tuple(split for split, _ in found)
    if not any(split.model or split.judge_changes for split in splits):
        return None
    narrowing: tuple[Narrowing, ...] = ()
    best = None
    # Labels and medians have intervals that do not follow this variance.
    if not study.corrected and study.options.statistic == "mean":
        model, judge = np.sum([noise for _, noise in found], axis=0)
        narrowing, best = _levers(splits, variance, float(model), float(judge))
    return Noise(
        versions=splits,
        narrowing=narrowing,
        best=best,
        pass_fail=study.scores.scale.pass_fail,
        uncorrected=study.corrected,
    )


def _split(study: Study, repeats: Repeats) -> tuple[Split, tuple[float, float]]:
    """One version's shares, and what the model and the judge add to its mean's variance."""
    nothing = Split(repeats.cases.version, None, None, None, None), (0.0, 0.0)
    answers = repeats.answers
    if repeats.sameness == "text" and "judge_run" not in repeats.rows:
        return nothing
    if repeats.sameness:
        answers = regraded(repeats.rows, ["place"]) if "judge_run" in repeats.rows else answers[:0]
    if answers.is_empty() or repeats.rows.height == repeats.cases.frame.height:
        return nothing
    table = repeats.described(_by_case(answers))
    if study.weights:
        share = pl.col("slice").replace_strict(dict(study.weights), default=0.0)
        table = table.with_columns(weight=share / pl.len().over("slice"))
        table = table.filter(pl.col("weight") > 0)
    nested = _nested(table)
    regraded_cases = table.filter(pl.col("regradings") > 0).with_columns(score="changes")
    changes = mean_of(study, replace(repeats.cases, frame=regraded_cases, pass_fail=False))
    if (shares := fit_shares(nested)) is None:
        return replace(nothing[0], judge_changes=changes), nothing[1]
    cases, model, judge = (fit.at(study.options.alpha) for fit in shares)
    split = Split(
        repeats.cases.version,
        cases,
        model if nested.answers.max() > 1 else None,
        judge if nested.regradings.any() else None,
        changes,
    )
    return split, noise_in_mean(nested)


def _by_case(answers: pl.DataFrame) -> pl.DataFrame:
    score, gradings = pl.col("score"), pl.col("gradings")
    return (
        answers.with_columns(pl.col("changes").fill_nan(None), thinness=1 / gradings)
        .group_by("place")
        .agg(
            pl.col("score", "thinness", "changes").mean(),
            pl.col("squares", "gradings").sum(),
            answers=pl.len(),
            spread=score.var(ddof=0),
        )
        .with_columns(regradings=gradings - pl.col("answers"), weight=1.0)
    )


def _nested(table: pl.DataFrame) -> Nested:
    def column(name: str) -> Floats:
        return table[name].to_numpy().astype(float)

    groups = table["cluster" if "cluster" in table else "case"].rank("dense") - 1
    return Nested(
        means=column("score"),
        answers=column("answers"),
        answer_squares=column("spread") * column("answers"),
        judge_squares=column("squares"),
        regradings=column("regradings"),
        thinness=column("thinness"),
        weights=column("weight") / column("weight").sum(),
        groups=groups.to_numpy().astype(np.intp) % _GROUPS,
    )


def _levers(
    splits: Sequence[Split], variance: float, model: float, judge: float
) -> tuple[tuple[Narrowing, ...], Lever | None]:
    variance = max(variance, model + judge)
    # A fresh answer is graded afresh, so more answers average out the judge too.
    reached: dict[Lever, float] = {"cases": variance}
    if any(split.model for split in splits):
        reached["answers"] = model + judge
    if any(split.judge for split in splits):
        reached["judge_runs"] = judge
    if len(reached) == 1 or variance <= 0:
        return (), None
    narrowing = tuple(
        Narrowing(lever, 1 - (1 - part / variance / 2) ** 0.5, 1 - (1 - part / variance) ** 0.5)
        for lever, part in reached.items()
    )
    return narrowing, [lever for lever, part in reached.items() if part > variance / 2][-1]
