"""Does a version give the same result when it answers a case again?"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Literal

import polars as pl

from truegap.core.cases import GROUPS, Cases, Pairs
from truegap.core.messages import Message, Note, listing
from truegap.core.spec import Metric, Scale
from truegap.core.units import PERCENT, Unit, counted
from truegap.estimate.assemble import study_of
from truegap.estimate.repeats import Repeats, estimable, mean_of, repeats_of
from truegap.estimate.study import Study
from truegap.render.blocks import Block, Detail, Grid, Heading, Text
from truegap.render.phrases import gap_text, score_text, short_table
from truegap.render.result import HIDDEN, Section
from truegap.stats.estimate import Estimate
from truegap.stats.repeats import all_of

# MERGED: How alike a version's answers to one case are.


@dataclass(frozen=True)
class Tries:
    """The chance that any of `k` answers passes, and that all do, from `cases` that have `k`."""

    k: int
    cases: int
    pass_at_k: Estimate
    pass_all_k: Estimate


@dataclass(frozen=True)
class Flaky:
    """A case with `answers` that score from `lowest` to `highest`, and `score` on average."""

    case: str
    answers: int
    score: float
    lowest: float
    highest: float


@dataclass(frozen=True)
class Steadiness:
    """`disagreement` is the mean distance between the scores of two answers to one case: for
    pass/fail, the chance that they differ. `flaky_cases` has the flakiest of the `flaky` ones."""

    version: str
    repeated_cases: int
    flaky: int
    disagreement: Estimate | None
    tries: tuple[Tries, ...]
    flaky_cases: tuple[Flaky, ...]


@dataclass(frozen=True, kw_only=True)
class Stability(Section):
    """`gap` is the new version's disagreement minus the old one's.

    A version whose repeats may have come from a cache is not among `versions`.
    """

    versions: tuple[Steadiness, ...]
    gap: Estimate | None = None
    verdict: Literal["more_stable", "less_stable", "not_proven"] | None = None
    pass_fail: bool = field(metadata=HIDDEN)
    unit: Unit = field(metadata=HIDDEN)
    basis: str = field(metadata=HIDDEN)

    def blocks(self) -> Iterator[Block]:
        if not self.versions:
            return
        yield Heading("Stability" + self.basis)
        flaky = "flaky cases" if self.pass_fail else "vary by over a quarter of the scale"
        apart = "two answers disagree" if self.pass_fail else "two answers differ by"
        rows = [
            (
                one.version,
                f"{one.flaky:,} of {one.repeated_cases:,}",
                score_text(one.disagreement, self.unit) if one.disagreement else "-",
            )
            for one in self.versions
        ]
        yield from short_table(("", flaky, apart), rows, "versions")
        if text := " ".join(self._findings()):
            yield Text(text)
        yield from self._tries()
        yield Detail(tuple(self._flaky_tables()))

    def _findings(self) -> Iterator[str]:
        last = self.versions[-1]
        if self.gap and self.verdict:
            claim = f"{last.version} is {self.verdict.replace('_', ' ')}"
            if self.verdict == "not_proven":
                claim = "Neither is proven more stable"
            yield f"{claim}: disagreement changes by {gap_text(self.gap, self.unit)}."
        if last.flaky and len(self.versions) <= 2:
            names = listing((one.case for one in last.flaky_cases), 5, last.flaky)
            whose = f" in {last.version}" if len(self.versions) > 1 else ""
            yield f"Flakiest{whose}: {names}."

    def _tries(self) -> Iterator[Block]:
        several = len(self.versions) > 1
        # One version needs no column for its name.
        first = 0 if several else 1
        shared = min((one.tries[-1].k for one in self.versions if one.tries), default=0)
        brief: list[tuple[str, ...]] = []
        whole: list[tuple[str, ...]] = []
        for one in self.versions:
            nearest = max((tries.k for tries in one.tries if tries.k <= shared), default=0)
            for tries in one.tries:
                cells = (score_text(rate, PERCENT) for rate in (tries.pass_at_k, tries.pass_all_k))
                whole.append((one.version, str(tries.k), *cells)[first:])
                if tries.k == nearest or not several:
                    brief.append(whole[-1])
        columns = ("", "k", "pass@k: any of k passes", "pass^k: all k pass")[first:]
        if whole:
            yield Detail((Grid(columns, tuple(whole)),), tuple(short_table(columns, brief, "rows")))

    def _flaky_tables(self) -> Iterator[Block]:
        for one in self.versions[-2:]:
            rows = tuple(
                (
                    case.case,
                    f"{case.answers:,}",
                    *map(self.unit.score, (case.score, case.lowest, case.highest)),
                )[: 3 if self.pass_fail else 5]
                for case in one.flaky_cases[:8]
            )
            if rows:
                columns = ("case", "answers", "score", "lowest", "highest")[: len(rows[0])]
                yield Heading(f"The flakiest cases of {one.version}")
                yield Grid(columns, rows, "lrrrr"[: len(columns)])


# MERGED: Does a version give the same result when it answers a case again?


_KS = (1, 2, 3, 4, 5, 10, 20, 50, 100)
_MOST_FLAKY = 1000
# pass@k is given where this share of the cases has k answers; fewer would be another population.
_ENOUGH = 0.9


def compare_stability(study: Study, pairs: Pairs) -> Stability | None:
    """Each version's stability, and whether the new one's differs."""
    found, tables = _stability(study, [pairs.old, pairs.new])
    if found is None or len(tables) < 2:
        return found
    old, new = tables
    if pairs.paired:
        # Both are in the order of the pairs.
        old, new = (
            one.where(pl.col("place").is_in(other.frame["place"].implode()))
            for one, other in ((old, new), (new, old))
        )
    other = study_of(study, replace(study.scores, metric=Metric("distance", _distances(study))))
    if not (estimable(other, old) and estimable(other, new)):
        return found
    gap = other.gap(Pairs(old, new, pairs.paired)).at(study.method.alpha)
    if not gap.side():
        return replace(found, gap=gap, verdict="not_proven")
    return replace(found, gap=gap, verdict="less_stable" if gap.side() > 0 else "more_stable")


def score_stability(study: Study, sides: Sequence[Cases]) -> Stability | None:
    """Each version's flaky cases, pass@k and pass^k."""
    return _stability(study, [study.counted_cases(side) for side in sides])[0]


def _stability(study: Study, sides: Sequence[Cases]) -> tuple[Stability | None, list[Cases]]:
    """The section, and each version's repeated cases with their disagreement as the score."""
    if study.scores.aggregated:
        return None, []
    everyone = [repeats_of(study, side) for side in sides]
    repeated = [one for one in everyone if one.answers.height > one.cases.frame.height]
    if not repeated:
        return None, []
    scale, versions, tables = study.scores.scale, [], []
    for repeats in (one for one in repeated if not one.sameness):
        table = _by_case(repeats, scale)
        twice = table.filter(pl.col("answers") > 1).with_columns(score="distance")
        tables.append(Cases(repeats.cases.version, twice, pass_fail=False))
        versions.append(_steadiness(study, table, tables[-1]))
    regraded = any(one.rows.height > one.answers.height for one in repeated)
    basis = ", by the grader's scores" if study.corrected else ""
    if regraded and scale.pass_fail:
        basis = ", by the judge's majority"
    found = Stability(
        versions=tuple(versions),
        pass_fail=scale.pass_fail,
        unit=scale.unit,
        basis=basis,
        notes=(*_cache_notes(repeated), *_short_notes(versions)),
    )
    return found, tables


def _distances(study: Study) -> Scale:
    scale = study.scores.scale
    return Scale(0.0, scale.high - scale.low, typical=scale.typical)


def _by_case(repeats: Repeats, scale: Scale) -> pl.DataFrame:
    """Each case's answers, their range, and the mean `distance` between two of them."""
    score, size = pl.col("score"), pl.col("answers").cast(pl.Float64)
    answers = repeats.answers
    if scale.pass_fail:
        majority = pl.when(score == 0.5).then("first").otherwise(score.round())
        answers = answers.with_columns(score=majority)
        apart = pl.col("total") * (size - pl.col("total"))
        sums = []
    else:
        # Gini's mean difference, from each score's rank within its case.
        answers = answers.select("place", "score").sort("place", "score")
        rank = pl.int_range(1, pl.len() + 1)
        within = rank - pl.when(pl.col("place").is_first_distinct()).then(rank - 1).forward_fill()
        answers = answers.with_columns(ranked=within * score)
        apart = (2 * pl.col("ranked") - (size + 1) * pl.col("total")).clip(0)
        sums = [pl.col("ranked").sum()]
    table = answers.group_by("place").agg(
        *sums, answers=pl.len(), total=score.sum(), lowest=score.min(), highest=score.max()
    )
    reach = pl.col("highest") - pl.col("lowest")
    distance = (2 * apart / (size * (size - 1))).clip(0, reach).round_sig_figs(12)
    return repeats.described(table.with_columns(distance=distance, reach=reach))


def _steadiness(study: Study, table: pl.DataFrame, twice: Cases) -> Steadiness:
    flaky = twice.frame.filter(pl.col("reach") > study.scores.scale.span / 4)
    listed = flaky.sort("distance", "case", descending=[True, False]).head(_MOST_FLAKY)
    mean = pl.col("total") / pl.col("answers")
    rows = listed.select("case", "answers", mean, "lowest", "highest").iter_rows()
    return Steadiness(
        version=twice.version,
        repeated_cases=twice.size,
        flaky=flaky.height,
        disagreement=mean_of(study, twice, _distances(study)),
        tries=tuple(_tries(study, table)) if study.scores.scale.pass_fail else (),
        flaky_cases=tuple(Flaky(*row) for row in rows),
    )


def _tries(study: Study, table: pl.DataFrame) -> Iterator[Tries]:
    groups = [group for group in GROUPS if group in table]
    alike = table.group_by(*groups, "answers", "total").len("count").sort(pl.all())
    most = min(int(table["answers"].sort()[int((1 - _ENOUGH) * table.height)]), _KS[-1])
    for k in sorted({most, *(k for k in _KS if k < most)}) if most > 1 else ():
        frame = alike.filter(pl.col("answers") >= k)
        ones, answers = (frame[name].to_numpy().astype(float) for name in ("total", "answers"))
        passes = answers - ones if study.scores.scale.lower_is_better else ones
        rates: list[Estimate | None] = []
        for chance in (1 - all_of(answers - passes, answers, k), all_of(passes, answers, k)):
            cases = Cases("", frame.with_columns(score=chance), bool(answers.max() == k))
            rates.append(mean_of(study, cases))
        if rates[0] and rates[1]:
            yield Tries(k, cases.size, rates[0], rates[1])


def _cache_notes(repeated: Sequence[Repeats]) -> Iterator[Note]:
    signs = {"text": "are the same text", "scores": "never change a score"}
    for sameness, sign in signs.items():
        if names := [one.cases.version for one in repeated if one.sameness == sameness]:
            yield Note(
                "cached_repeats",
                Message(
                    "The repeats of {} {}, as copies from a cache would, so they say nothing "
                    "about stability. To measure it, turn off any cache and rerun.",
                    listing(names, 4),
                    sign,
                ),
            )


def _short_notes(versions: Sequence[Steadiness]) -> Iterator[Note]:
    short = [one for one in versions if one.tries and one.tries[-1].cases < one.tries[0].cases]
    for one in short[:2]:
        last, first = one.tries[-1], one.tries[0]
        yield Note(
            "fewer_answers",
            f"pass@{last.k} and pass^{last.k} of {one.version} leave out "
            f"{counted(first.cases - last.cases, 'case')} with fewer than {last.k} scored answers.",
        )
