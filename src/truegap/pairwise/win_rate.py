"""The statistic of side-by-side verdicts: a win rate that is freed of position bias."""

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from typing import Any

import polars as pl

from truegap.core.cases import Cases, Pairs
from truegap.core.messages import InputError, Option, listing
from truegap.core.names import find_roles
from truegap.core.scores import Scores
from truegap.core.spec import Metric, Scale
from truegap.estimate.means import Mean
from truegap.estimate.repeats import estimable, mean_of
from truegap.estimate.study import Study
from truegap.gate.rules import EVEN, rate_of
from truegap.infer.clusters import with_cluster
from truegap.infer.layout import settle
from truegap.infer.verdicts import Verdicts
from truegap.infer.versions import choose
from truegap.pairwise import SideBySideOptions
from truegap.stats.estimate import Estimate, Fit, difference
from truegap.stats.means import fit_paired_gap
from truegap.stats.sample import Sample


def fields_of(instance: Any) -> dict[str, Any]:
    """A dataclass's fields, to build a subclass from."""
    return {one.name: getattr(instance, one.name) for one in fields(instance)}


@dataclass(frozen=True)
class Position:
    """`first_wins` is the win rate of whichever answer is shown first; a fair judge gives 50%.

    `changes` is how often a verdict changes with the order, among the cases judged in both.
    """

    first_wins: Estimate
    biased: bool
    both_orders: int
    changes: Estimate | None


# MERGED: The statistic of side-by-side verdicts: a win rate that is freed of position bias.


_NEW_FIRST, _OLD_FIRST = pl.col("new_first"), pl.col("old_first")


class _OutrightWins(Mean):
    """A missing verdict that counts as a failure of the new version is a win for the old."""

    def values(self, study: Study, cases: Cases) -> pl.Series:
        frame = cases.frame
        if cases.failure is None or cases.version != study.scores.versions[0]:
            return frame["score"]
        return frame["score"] + frame["unscored"] / frame["answers"]

    def net_wins(self, study: Study, pairs: Pairs) -> pl.Series:
        """For each case, the share of its verdicts that the new version won, less the old's."""
        old, new = (_OutrightWins.values(self, study, side) for side in (pairs.old, pairs.new))
        return (new - old).round(12)


@dataclass(frozen=True, eq=False)
class WinRate(_OutrightWins):
    """A version scores 1 for an outright win, and the gap is the new one's win rate less 50%.

    `bias` is the first position's win rate less 50%, where it can be measured.
    """

    orders: Cases
    bias: Fit | None

    @classmethod
    def of(cls, study: Study) -> "WinRate":
        orders = _orders(study, study.pair(*study.scores.versions).scored())
        return cls(orders, _bias(study, orders))

    def score(self, study: Study, cases: Cases) -> Fit:
        return replace(study, estimator=_OutrightWins()).score(cases)

    def gap(self, study: Study, pairs: Pairs, conservative: bool) -> Fit:
        net = replace(study, estimator=_OutrightWins()).single_gap(pairs, conservative)
        lead = rescaled(net, EVEN)
        if self.bias is None:
            return lead
        # Cases judged in one order only need not be split evenly between the two.
        lean = study.samples(pairs.new, self._leans(pairs.new))[0].mean
        if abs(lean) < 1e-12:
            return lead
        fit = difference(lead, rescaled(self.bias, lean), f"{lead.method}-order-adjusted")
        return replace(fit, estimate=min(max(fit.estimate, -EVEN), EVEN)).within((-EVEN, EVEN))

    def values(self, study: Study, cases: Cases) -> pl.Series:
        """A gate's own test reads these, and must not take position bias for a drop. So they are
        freed of the bias, at the end of its interval that is kinder to the new version."""
        wins = super().values(study, cases)
        if self.bias is None or cases.version != study.scores.versions[1]:
            return wins
        leans, (low, high) = self._leans(cases), self.bias.limits(study.method.alpha)
        return wins - 2 * leans * (low if leans.sum() > 0 else high)

    def position(self, study: Study) -> Position | None:
        if self.bias is None:
            return None
        changed = (_NEW_FIRST.sign() != _OLD_FIRST.sign()).cast(pl.Float64)
        frame = self.orders.frame.with_columns(score=changed)
        both = replace(self.orders, frame=frame, pass_fail=True).scored()
        lead = self.bias.at(study.method.alpha)
        return Position(rate_of(lead), bool(lead.side()), both.size, mean_of(study, both))

    def _leans(self, cases: Cases) -> pl.Series:
        """How much of the first position's bias is in each case's score."""
        known = self.orders.frame.select("case", "lean")
        frame = cases.frame.join(known, on="case", how="left", maintain_order="left")
        leans = frame["lean"].fill_null(0)
        if cases.failure is None:
            return leans
        return leans * (1 - frame["unscored"] / frame["answers"])


def rescaled(fit: Fit, factor: float = 1.0, shift: float = 0.0) -> Fit:
    def limits(alpha: float) -> tuple[float, float]:
        low, high = sorted(limit * factor + shift for limit in fit.limits(alpha))
        return low, high

    return Fit(fit.estimate * factor + shift, fit.method, limits)


def fit_net_wins(sample: Sample, conservative: bool = False) -> Fit:
    """The mean of values from -1, for a loss, to 1, for a win."""
    return fit_paired_gap(sample, (0.0, 1.0), sample.only(-1, 0, 1), conservative)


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
        return fit_net_wins(study.samples(cases, cases.frame.select(value).to_series())[0])

    fits = []
    first, second = mean(pl.col("lean") == 1, _NEW_FIRST), mean(pl.col("lean") == -1, _OLD_FIRST)
    if first and second:
        fits.append(rescaled(difference(first, second, f"mover-{first.method}"), EVEN / 2))
    if both := mean((_NEW_FIRST + _OLD_FIRST).is_not_null(), (_NEW_FIRST - _OLD_FIRST) / 2):
        fits.append(rescaled(both, EVEN))
    return min(fits, key=lambda fit: fit.at(study.method.alpha).margin, default=None)


# MERGED: Side-by-side verdicts as a table of scores.


_RESERVED = ("case", "version", "score", "repeat", "judge_run", "turn")


def verdict_scores(
    verdicts: Verdicts, names: Sequence[str | None], given: SideBySideOptions
) -> Scores:
    """Each verdict as a score for both versions, with each order of a case as a repeat."""
    frame, source = verdicts.frame, verdicts.origin.input
    if len(verdicts.versions) < 2:
        raise InputError(
            "{source} names only {versions}. Name both versions, with {old} and {new}.",
            source=source.name,
            versions=listing(verdicts.versions),
            old=Option("old"),
            new=Option("new"),
        )
    columns = {name: f"({name})" for name in frame.columns if name in _RESERVED}
    candidates = find_roles(frame.columns, ()).get("cluster")
    if candidates and (cluster := settle("cluster", candidates, source.name)):
        columns[cluster] = "cluster"
    metric = Metric("wins", Scale(0.0, 1.0, pass_fail=True))
    scores = Scores(frame, verdicts.versions, metric, (verdicts.origin,), columns)
    versions = choose(replace(scores, ordered=verdicts.lettered), *names)
    frame = verdicts.between(*versions).frame.rename(columns)
    if not frame["_winner"].count():
        raise InputError(f"{source.name} has no verdict between {' and '.join(versions)}.")
    repeat = "_first" if frame["_first"].n_unique() > 1 else "_row"
    frame = frame.with_columns(
        case="_case", repeat=repeat, judge_run="_row", _origin=pl.lit(0, pl.UInt32)
    )
    sides = [
        frame.with_columns(version=pl.lit(name), score=(pl.col("_winner") == name).cast(pl.Float64))
        for name in versions
    ]
    scores = replace(scores, frame=pl.concat(sides), versions=versions)
    if "cluster" in given:
        return scores
    taken = {scores.find(name) for name in (*source.columns.values(), given.get("by")) if name}
    return with_cluster(scores, versions, taken, paired=True)
