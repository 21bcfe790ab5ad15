"""Does the new version win when a judge sees both answers?"""

import os
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any

import polars as pl

from truegap.analysis.gate import Rule, check
from truegap.analysis.options import Options, StudyOptions, one_of
from truegap.analysis.reach import POWER
from truegap.analysis.repeats import estimable, mean_of
from truegap.analysis.slices import compare_slices
from truegap.analysis.study import Study, open_study
from truegap.analysis.summary import worth_in_cases
from truegap.analysis.verdict import judge
from truegap.errors import InputError, listing
from truegap.readers.read import read_tables
from truegap.readers.roles import find_roles, settle
from truegap.readers.verdicts import Verdicts, read_verdicts
from truegap.render.blocks import Note
from truegap.results.call import reproducible
from truegap.results.side_by_side import (
    EVEN,
    Position,
    SideBySide,
    WinSlice,
    WinSlices,
    rate_of,
)
from truegap.scores.cases import Cases
from truegap.scores.pairs import Pairs
from truegap.scores.scale import Scale
from truegap.scores.table import Scores
from truegap.scores.versions import choose
from truegap.stats.estimate import Fit, difference
from truegap.stats.means import fit_paired_gap
from truegap.stats.power import detectable_from
from truegap.units import Amount, counted

_NEW_FIRST, _OLD_FIRST = pl.col("new_first"), pl.col("old_first")
_RESERVED = ("case", "version", "score", "repeat", "judge_run")


@reproducible("side_by_side")
def side_by_side(
    source: object,
    *,
    old: Any = None,
    new: Any = None,
    gate: str | None = None,
    confidence: Amount = 0.95,
    cluster: str | None = None,
    by: str | None = None,
    weights: str | os.PathLike[str] | Mapping[str, Amount] | None = None,
    verdict_column: str | None = None,
    order_column: str | None = None,
    case_column: str | None = None,
    letters: str | None = None,
    sheet: str | None = None,
) -> SideBySide:
    """The new version's win rate, from verdicts of A (old), B (new) or tie.

    A tie is half a win, and a case counts once however often it was judged. The cases are taken as
    a random sample of those that you care about.

    >>> result = side_by_side(["B"] * 60 + ["A"] * 30 + ["tie"] * 10)
    >>> result.verdict, result.win_rate.estimate
    ('better', 0.65)
    """
    names = [None if name is None else str(name) for name in (old, new)]
    if letters is not None:
        letters = one_of(letters, ("versions", "positions"), "--letters")
    table = read_tables([source], {"sheet": sheet})[0]
    verdicts = read_verdicts(table, names, verdict_column, order_column, case_column, letters)
    given = StudyOptions(confidence=confidence, cluster=cluster, by=by, weights=weights)
    # A missing verdict is neither version's failure.
    options = replace(Options.parse(given), missing="drop")
    study = open_study(_scores(verdicts, *names), given, options)
    rule = None if gate is None else Rule.parse(gate, study.scores.scale)
    everything = study.pair(*study.scores.versions)
    orders = _orders(study, everything.scored())
    bias = _bias(study, orders)
    study = _Contest(**_fields(study), orders=orders, bias=bias)
    found = judge(study, everything)
    pairs = found.pairs
    slices = None if study.by is None else _slices(study, everything)
    clusters, effective = worth_in_cases(study.differences(pairs), paired=True)
    objections = slices.objections() if slices else ()
    wins, losses = map(pairs.old.total, (pairs.differences > 0, pairs.differences < 0))
    return SideBySide(
        verdict=found.verdict,
        win_rate=rate_of(found.gap),
        p_value=found.fit.p_value(),
        confidence=options.confidence,
        old=pairs.old.version,
        new=pairs.new.version,
        cases=pairs.size,
        judgements=study.scores.frame["score"].count() // 2,
        wins=wins,
        losses=losses,
        ties=pairs.size - wins - losses,
        detectable=min(detectable_from(found.gap.margin, options.alpha, POWER), EVEN),
        clusters=clusters,
        effective_cases=effective,
        position=_position(study, orders, bias) if bias else None,
        gate=check(rule, study, everything, found, objections) if rule else None,
        slices=slices,
        letters=verdicts.letters,
        notes=(*study.notes, *_notes(study, verdicts, bias)),
        inputs=study.scores.inputs,
    )


@dataclass(frozen=True, eq=False, kw_only=True)
class _Contest(Study):
    """A version scores 1 for an outright win, and the gap is the new one's win rate less 50%."""

    orders: Cases
    # The first position's win rate less 50%, where it can be measured.
    bias: Fit | None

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


def _scaled(fit: Fit, factor: float) -> Fit:
    def limits(alpha: float) -> tuple[float, float]:
        low, high = sorted(limit * factor for limit in fit.limits(alpha))
        return low, high

    return Fit(fit.estimate * factor, fit.method, limits)


def _fields(instance: Any) -> dict[str, Any]:
    return {name: getattr(instance, name) for name in instance.__dataclass_fields__}


def _scores(verdicts: Verdicts, old: str | None, new: str | None) -> Scores:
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
    scores = Scores(frame, verdicts.versions, "wins", scale, origins, names)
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
    return min(fits, key=lambda fit: fit.at(study.options.alpha).margin, default=None)


def _position(study: Study, orders: Cases, bias: Fit) -> Position:
    changed = (_NEW_FIRST.sign() != _OLD_FIRST.sign()).cast(pl.Float64)
    both = replace(orders, frame=orders.frame.with_columns(score=changed), pass_fail=True).scored()
    lead = bias.at(study.options.alpha)
    return Position(rate_of(lead), bool(lead.side()), both.size, mean_of(study, both))


def _slices(study: Study, everything: Pairs) -> WinSlices:
    found = compare_slices(study, everything)
    slices = (
        WinSlice(**_fields(one), win_rate=one.gap and rate_of(one.gap)) for one in found.slices
    )
    return WinSlices(**{**_fields(found), "slices": tuple(slices)})


def _notes(study: Study, verdicts: Verdicts, bias: Fit | None) -> Iterator[Note]:
    frame = study.scores.frame
    if others := verdicts.frame.height - frame.height // 2:
        yield Note("other_pairs", f"Left out {counted(others, 'row')} on other pairs of versions.")
    if unscored := frame["score"].null_count() // 2:
        first = study.scores.where(frame["score"].is_null().arg_true()[0])
        yield Note("unscored", f"Left out {counted(unscored, 'row')} with no verdict ({first}).")
    if bias is None:
        known = frame["_first"].count()
        why = "The cases were judged in one order" if known else "No column gives the order"
        yield Note(
            "one_order",
            f"{why}, so a judge that favours a position could account for this result. Judge "
            'each case both ways, with AB or BA in a column named "order".',
        )
