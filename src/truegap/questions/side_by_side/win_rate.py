"""Side-by-side verdicts as a study, whose gap is a win rate freed of position bias."""

from dataclasses import dataclass, replace
from typing import Any

import polars as pl

from truegap.errors import InputError, listing
from truegap.estimate.assemble import open_study
from truegap.estimate.study import Study
from truegap.infer.verdicts import Verdicts
from truegap.infer.versions import choose
from truegap.questions.parts.repeats import estimable, mean_of
from truegap.results.side_by_side import (
    EVEN,
    Position,
    rate_of,
)
from truegap.scores.cases import Cases
from truegap.scores.pairs import Pairs
from truegap.scores.table import Scores
from truegap.spec.metric import Metric
from truegap.spec.options.study import StudyOptions
from truegap.spec.roles import find_roles, settle
from truegap.spec.scale import Scale
from truegap.stats.estimate import Fit, difference
from truegap.stats.means import fit_paired_gap

_NEW_FIRST, _OLD_FIRST = pl.col("new_first"), pl.col("old_first")
_RESERVED = ("case", "version", "score", "repeat", "judge_run")


@dataclass(frozen=True, eq=False, kw_only=True)
class Contest(Study):
    """A version scores 1 for an outright win, and the gap is the new one's win rate less 50%."""

    orders: Cases
    # The first position's win rate less 50%, where it can be measured.
    bias: Fit | None

    @classmethod
    def open(cls, scores: Scores, given: StudyOptions) -> "Contest":
        study = open_study(scores, given)
        orders = _orders(study, study.pair(*scores.versions).scored())
        return cls(**fields_of(study), orders=orders, bias=_bias(study, orders))

    def single_gap(self, pairs: Pairs, conservative: bool = False) -> Fit:
        lead = _scaled(super().single_gap(pairs, conservative), EVEN)
        if self.bias is None:
            return lead
        leans = pairs.new.frame.select("case").join(
            self.orders.frame, on="case", how="left", maintain_order="left"
        )
        # Cases judged in one order only need not be split evenly between the two.
        lean = self.samples(pairs.new, leans["lean"])[0].mean
        if abs(lean) < 1e-12:
            return lead
        fit = difference(lead, _scaled(self.bias, lean), f"{lead.method}-order-adjusted")
        return replace(fit, estimate=min(max(fit.estimate, -EVEN), EVEN)).within((-EVEN, EVEN))

    def position(self) -> Position | None:
        if self.bias is None:
            return None
        changed = (_NEW_FIRST.sign() != _OLD_FIRST.sign()).cast(pl.Float64)
        frame = self.orders.frame.with_columns(score=changed)
        both = replace(self.orders, frame=frame, pass_fail=True).scored()
        lead = self.bias.at(self.method.alpha)
        return Position(rate_of(lead), bool(lead.side()), both.size, mean_of(self, both))


def _scaled(fit: Fit, factor: float) -> Fit:
    def limits(alpha: float) -> tuple[float, float]:
        low, high = sorted(limit * factor for limit in fit.limits(alpha))
        return low, high

    return Fit(fit.estimate * factor, fit.method, limits)


def fields_of(instance: Any) -> dict[str, Any]:
    return {name: getattr(instance, name) for name in instance.__dataclass_fields__}


def verdict_scores(verdicts: Verdicts, old: str | None, new: str | None) -> Scores:
    """Each verdict as a score for both versions, with each order of a case as a repeat."""
    frame, source = verdicts.frame, verdicts.origin.input
    if len(verdicts.versions) < 2:
        raise InputError(
            f"{source.name} names only {listing(verdicts.versions)}. Name both versions, with "
            "--old and --new."
        )
    names = {name: f"({name})" for name in frame.columns if name in _RESERVED}
    candidates = find_roles(frame.columns, ()).get("cluster")
    if candidates and (cluster := settle("cluster", candidates, source.name)):
        names[cluster] = "cluster"
    scale, origins = Scale(0.0, 1.0, pass_fail=True), (verdicts.origin,)
    scores = Scores(frame, verdicts.versions, Metric("wins", scale), origins, names)
    versions = choose(replace(scores, ordered=verdicts.lettered), old, new)
    a, b = pl.col("_a"), pl.col("_b")
    frame = frame.filter(a.is_in(versions), b.is_in(versions), a != b).rename(names)
    if not frame["_winner"].count():
        raise InputError(f"{source.name} has no verdict between {' and '.join(versions)}.")
    frame = frame.with_columns(
        case="_case", repeat="_first", judge_run="_row", _origin=pl.lit(0, pl.UInt32)
    )
    sides = [
        frame.with_columns(version=pl.lit(name), score=(pl.col("_winner") == name).cast(pl.Float64))
        for name in versions
    ]
    return replace(scores, frame=pl.concat(sides), versions=versions)


def as_losses(scores: Scores) -> Scores:
    """The same table, in which the new version lost wherever there is no verdict."""
    old = scores.versions[0]
    won = (pl.col("version") == old).cast(pl.Float64)
    frame = scores.frame.with_columns(
        pl.col("_winner").fill_null(old), pl.col("score").fill_null(won)
    )
    return replace(scores, frame=frame)


def _orders(study: Study, pairs: Pairs) -> Cases:
    """Each case's net wins for the new version in each order. Its `lean` is 1 if the new version
    was only ever shown first, and -1 if the old one was."""
    old, new = study.scores.versions
    winner, first = pl.col("_winner"), pl.col("_first")
    net = (winner == new).cast(pl.Float64) - (winner == old).cast(pl.Float64)
    table = (
        study.scores.frame.filter(version=new)
        .select(
            "case",
            new_first=pl.when(first == new).then(net),
            old_first=pl.when(first == old).then(net),
        )
        .group_by("case")
        .mean()
        .with_columns(lean=_OLD_FIRST.is_null().cast(float) - _NEW_FIRST.is_null().cast(float))
    )
    frame = pairs.new.frame.join(table, on="case").sort("case")
    return replace(pairs.new, frame=frame, pass_fail=False)


def _bias(study: Study, orders: Cases) -> Fit | None:
    """From cases judged in both orders, or else from those judged in one; whichever is sharper."""

    def mean(keep: pl.Expr, value: pl.Expr) -> Fit | None:
        cases = orders.where(keep)
        if not estimable(study, cases):
            return None
        [sample] = study.samples(cases, cases.frame.select(value).to_series())
        return fit_paired_gap(sample, (0.0, 1.0), sample.only(-1, 0, 1))

    first, second = (
        mean(pl.col("lean") == 1, _NEW_FIRST),
        mean(pl.col("lean") == -1, _OLD_FIRST),
    )
    fits = (
        [_scaled(difference(first, second, f"mover-{first.method}"), 0.25)]
        if first and second
        else []
    )
    if both := mean((_NEW_FIRST + _OLD_FIRST).is_not_null(), (_NEW_FIRST - _OLD_FIRST) / 2):
        fits.append(_scaled(both, EVEN))
    return min(fits, key=lambda fit: fit.at(study.method.alpha).margin, default=None)
