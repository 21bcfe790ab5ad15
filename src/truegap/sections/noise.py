"""How much of a score's noise is the cases', the model's and the judge's?"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Literal

import numpy as np
import polars as pl

from truegap.core.cases import Cases, Pairs
from truegap.estimate.repeats import Repeats, mean_of, regraded, repeats_of
from truegap.estimate.study import Study
from truegap.render.blocks import Bar, Bars, Block, Detail, Heading, Text
from truegap.render.phrases import rough, short_table
from truegap.render.result import HIDDEN, Section
from truegap.stats.clusters import design_effect
from truegap.stats.estimate import Estimate
from truegap.stats.means import fit_paired_gap, fit_score
from truegap.stats.repeats import Nested, fit_shares, noise_in_mean
from truegap.stats.sample import Floats, Sample
from truegap.stats.strata import variance_of_mean

# MERGED: Where the noise in a score comes from, and what would shrink it.


Lever = Literal["cases", "answers", "judge_runs"]

_LEVERS: dict[Lever, str] = {
    "cases": "cases",
    "answers": "answers per case",
    "judge_runs": "judge runs",
}


@dataclass(frozen=True)
class Split:
    """Shares of the variance of one grading. A source that was not repeated is None, and its share
    is counted in the one before it. `judge_changes` is how often two gradings of an answer differ.
    """

    version: str
    cases: Estimate | None
    model: Estimate | None
    judge: Estimate | None
    judge_changes: Estimate | None


@dataclass(frozen=True)
class Narrowing:
    """The share of the interval's width that would go with twice as many, and with any number."""

    more: Lever
    doubled: float
    at_most: float


@dataclass(frozen=True, kw_only=True)
class Noise(Section):
    """`best` is the cheapest thing to add that gains at least half as much as more cases."""

    versions: tuple[Split, ...]
    narrowing: tuple[Narrowing, ...]
    best: Lever | None
    pass_fail: bool = field(metadata=HIDDEN)
    uncorrected: bool = field(metadata=HIDDEN)

    def blocks(self) -> Iterator[Block]:
        model, judge = (any(getattr(v, part) for v in self.versions) for part in ("model", "judge"))
        basis = ", in the grader's scores" if self.uncorrected else ""
        yield Heading(f"Where the noise comes from{basis}")
        columns = {
            "cases": "case difficulty" if model else "cases and model",
            "model": "model's randomness" if judge else "model (and any judge)",
            "judge": "judge's randomness",
        }
        shown = [part for part, seen in zip(columns, (True, model, judge), strict=True) if seen]
        rows = [
            (one.version, *(rough(getattr(one, part)) for part in shown))
            for one in self.versions
            if one.cases
        ]
        table = tuple(short_table(("", *map(columns.__getitem__, shown)), rows, "versions"))
        bars = tuple(
            Bar(
                f"{one.version}: {columns[part]}" if len(rows) > 1 else columns[part],
                share.estimate,
                rough(share),
            )
            for one in self.versions
            for part in shown
            if (share := getattr(one, part))
        )
        if len(rows) > 2:
            yield from table
        elif rows:
            yield Detail((Bars("Shares of the variance of one grading", bars),), instead=table)
        if text := " ".join([*self._changes(), *self._advice()]):
            yield Text(text)

    def _changes(self) -> Iterator[str]:
        rates = [(one.version, one.judge_changes) for one in self.versions if one.judge_changes]
        if not rates:
            return
        if len(self.versions) == 1:
            often = rough(rates[0][1])
        elif len(rates) <= 2:
            often = " and ".join(f"{rough(rate)} for {name}" for name, rate in rates)
        else:
            name, rate = max(rates, key=lambda one: one[1].estimate)
            often = f"up to {rough(rate)} for {name}"
        what, often = (
            "verdict" if self.pass_fail else "score",
            often.replace("% ", "% of the time ", 1),
        )
        yield f"Grading the same answer again changes the judge's {what} {often}."

    def _advice(self) -> Iterator[str]:
        if self.best is None:
            return
        first, *rest = self.narrowing
        yield (
            f"Twice the cases would narrow the interval by about {first.doubled:.0%}"
            + "".join(f", twice the {_LEVERS[one.more]} by {one.doubled:.0%}" for one in rest)
            + "."
        )
        if self.best == "cases":
            lever, most = _LEVERS[rest[0].more], rest[0].at_most
            yield f"Add cases: even endless {lever} would narrow it by only {most:.0%}."
        else:
            yield f"More {_LEVERS[self.best]} gain much of that, and need no new cases."


# MERGED: How much of a score's noise is the cases', the model's and the judge's?


# The jackknife leaves out one of this many groups at a time, however many cases there are.
_GROUPS = 2000
# A cheaper lever is advised if it gains this share of what more cases would.
_WORTH = 0.5


def compare_noise(study: Study, pairs: Pairs) -> Noise | None:
    """The noise in each version, and what would narrow the gap's interval."""
    return _noise(study, [pairs.old, pairs.new], pairs if pairs.paired else None)


def score_noise(study: Study, sides: Sequence[Cases]) -> Noise | None:
    """The noise in each version, and what would narrow their intervals."""
    return _noise(study, [study.counted_cases(side) for side in sides], None)


@dataclass(frozen=True, eq=False)
class _Width:
    """The interval that `samples` give together: one of differences, or one of each version."""

    study: Study
    samples: list[Sample]
    paired: bool

    @property
    def variance(self) -> float:
        return sum(variance_of_mean(s) * design_effect(s)[0] for s in self.samples)

    def margin(self, kept: float = 1.0, cases: int = 1) -> float:
        """Its half-width with this share of the variance `kept`, or so many times the `cases`.

        It is refitted, since part of it allows for unseen cases, which no repeat can rule out.
        """
        fit = fit_paired_gap if self.paired else fit_score
        squares = 0.0
        for sample in self.samples:
            values = sample.mean + (sample.values - sample.mean) * kept**0.5
            counts = sample.counts * (cases if sample.clusters is None else 1)
            changed = replace(sample, values=values, counts=counts)
            found = fit(
                changed,
                self.study.scores.scale.bounds,
                False,
                self.study.method.name == "conservative",
            )
            squares += found.at(self.study.method.alpha).margin ** 2 / (
                1 if sample.clusters is None else cases
            )
        return float(squares**0.5)


def _noise(study: Study, sides: Sequence[Cases], pairs: Pairs | None) -> Noise | None:
    if study.scores.aggregated:
        return None
    found = [_split(study, repeats_of(study, side)) for side in sides]
    splits = tuple(split for split, _ in found)
    if not any(split.model or split.judge_changes for split in splits):
        return None
    narrowing: tuple[Narrowing, ...] = ()
    best = None
    # Labels and other statistics have intervals that do not follow this variance.
    if not study.corrected and study.estimator.averages:
        model, judge = np.sum([noise for _, noise in found], axis=0)
        samples = [study.differences(pairs)] if pairs else list(map(study.sample, sides))
        width = _Width(study, samples, pairs is not None)
        narrowing, best = _levers(splits, width, float(model), float(judge))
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
    if repeats.sameness:
        answers = _without_copies(repeats)
    if answers.is_empty() or repeats.rows.height == repeats.cases.frame.height:
        return nothing
    table = repeats.described(_by_case(answers))
    if study.design.weights:
        share = pl.col("slice").replace_strict(dict(study.design.weights), default=0.0)
        table = table.with_columns(weight=share / pl.len().over("slice"))
        table = table.filter(pl.col("weight") > 0)
    nested = _nested(table)
    regraded_cases = table.filter(pl.col("regradings") > 0).with_columns(score="changes")
    changes = mean_of(study, replace(repeats.cases, frame=regraded_cases, pass_fail=False))
    if (shares := fit_shares(nested)) is None:
        return replace(nothing[0], judge_changes=changes), nothing[1]
    cases, model, judge = (fit.at(study.method.alpha) for fit in shares)
    split = Split(
        repeats.cases.version,
        cases,
        model if nested.answers.max() > 1 else None,
        judge if nested.regradings.any() else None,
        changes,
    )
    return split, noise_in_mean(nested)


def _without_copies(repeats: Repeats) -> pl.DataFrame:
    """One answer for each case, whose copies count as gradings of it; none if that is unknown."""
    rows, known = repeats.rows, repeats.sameness == "text"
    if "judge_run" not in rows:
        rows = rows.with_columns(judge_run=0)
        # A cache may hold the grade too, so only a grade that changed shows a judge at work.
        if not known or rows.n_unique(["place", "answer", "score"]) == rows.n_unique(
            ["place", "answer"]
        ):
            return repeats.answers[:0]
    keys = ["place", "answer"] if known else ["place"]
    return regraded(rows, keys).sort("gradings", *keys).unique("place", keep="last")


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
    splits: Sequence[Split], width: _Width, model: float, judge: float
) -> tuple[tuple[Narrowing, ...], Lever | None]:
    variance = max(width.variance, model + judge)
    # A fresh answer is graded afresh, so more answers average out the judge too.
    reached: dict[Lever, float] = {}
    if any(split.model for split in splits):
        reached["answers"] = model + judge
    if any(split.judge for split in splits):
        reached["judge_runs"] = judge
    if not reached or variance <= 0:
        return (), None
    now = width.margin()

    def gain(kept: float, cases: int = 1) -> float:
        return max(1 - width.margin(max(kept, 1e-4), cases) / now, 0.0)

    narrowing = [Narrowing("cases", gain(1.0, cases=2), 1.0)]
    for lever, part in reached.items():
        # The allowance for unseen cases can grow as the last of the variance goes.
        gains = [gain(1 - part / variance * gone) for gone in (0.5, 0.75, 1)]
        narrowing.append(Narrowing(lever, gains[0], max(gains)))
    # The levers come dearest first.
    enough = [one.more for one in narrowing if one.doubled >= narrowing[0].doubled * _WORTH]
    return tuple(narrowing), enough[-1]
