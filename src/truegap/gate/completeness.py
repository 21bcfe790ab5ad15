"""Whether two runs are whole enough for a gate. The less it sees, the more `not-worse` passes."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property

from truegap.core.cases import Cases, Pairs
from truegap.core.messages import InputError, Message, Option
from truegap.core.units import counted
from truegap.estimate.study import Study

# A run with this share of the evidence shows a drop nearly as well: its interval is 12% wider.
_NEARLY_WHOLE = 0.8


def _too_few(scored: int, cases: int) -> bool:
    """Whether a baseline leaves as many cases unchecked as it checks. Evals do grow, by less."""
    return 2 * scored <= cases


def mostly_unscored(scored: int, cases: int) -> bool:
    """Whether a run has so few scores that it is surely broken, whatever it is compared with."""
    return 5 * scored < cases


def unfinished(study: Study, versions: Iterable[str]) -> Iterator[str]:
    """Objections to runs whose own logs say that they did not finish."""
    if study.design.sequential or study.method.missing == "drop":
        return
    for version in versions:
        if version in study.scores.unfinished:
            yield (
                Message(
                    "The run of {} is not whole, so it cannot pass a gate. Finish it, or add {} to "
                    "judge the cases that it has.",
                    version,
                    Option("missing", "drop"),
                )
            )


@dataclass(frozen=True, eq=False)
class Runs:
    """Among a `family` of metrics, one may well apply to a few cases only."""

    study: Study
    everything: Pairs
    family: int = 1

    @cached_property
    def both(self) -> Pairs:
        return self.everything.scored()

    def thin_baseline(self) -> str | None:
        """Why the baseline checks too little of the new run, if it does."""
        old, new = self.everything.old, self.everything.new
        scored, cases = self.both.old.size, new.scored().size
        start = f"the baseline, {old.version}, has"
        if self.everything.paired and _too_few(scored, cases):
            return Message(
                "{start} a score for only {scored:,} of the {cases} scored in {new}. Rerun the "
                "baseline on all of them, or choose the cases to gate with {where}.",
                start=start,
                scored=scored,
                cases=counted(cases, "case"),
                new=new.version,
                where=Option("where"),
            )
        if self.study.method.missing == "drop":
            return None
        if _too_few(scored, cases):
            return Message(
                "{start} {cases} and {new} has {other_cases:,}. If the baseline was cut short, "
                "rerun it. If these sizes are meant, add {missing}.",
                start=start,
                cases=counted(scored, "scored case"),
                new=new.version,
                other_cases=cases,
                missing=Option("missing", "drop"),
            )
        if self.family == 1 and mostly_unscored(old.scored().size, _ran(old)):
            return Message(
                "{start} a score for only {size:,} of its {ran:,} cases. Rerun it or, if the rest "
                "are not meant to have one, add {missing}.",
                start=start,
                size=old.scored().size,
                ran=_ran(old),
                missing=Option("missing", "drop"),
            )
        return None

    def refuse_thin_baseline(self, where: str = "") -> None:
        if reason := self.thin_baseline():
            raise InputError(f"The gate checks too little{where}: {reason}")

    def cut_from_the_other(self) -> Iterator[str]:
        """With no pairing, a run's first cases would be set against all of the other's."""
        scores = self.study.scores
        if self.everything.paired or self.study.method.missing == "drop":
            return
        if scores.keyed != "id" or scores.aggregated:
            return
        short, long = sorted((self.everything.old, self.everything.new), key=lambda one: one.size)
        within = short.frame["case"].is_in(long.frame["case"].implode()).all()
        if within and short.size < _NEARLY_WHOLE * long.size:
            yield (
                Message(
                    "{short} looks cut short: its ids are {size:,} of the {other_size:,} of "
                    "{long}. "
                    "Finish it or, if they are separate cases, add {missing}.",
                    short=short.version,
                    size=short.size,
                    other_size=long.size,
                    long=long.version,
                    missing=Option("missing", "drop"),
                )
            )

    def cut_short(self) -> str | None:
        """Why the new run has too little for a drop to show, if it has."""
        old, new = self.everything.old, self.both.new
        had, dropping = old.scored().size, self.study.method.missing == "drop"
        if not self.everything.paired:
            if _too_few(new.size, had) and not dropping:
                return Message(
                    "Finish the run or, if these sizes are meant, add {}.",
                    Option("missing", "drop"),
                )
        elif new.size < _NEARLY_WHOLE * had:
            return Message("Finish the run, or choose the cases to gate with {}.", Option("where"))
        elif _answers(new) < _NEARLY_WHOLE * _answers(self.both.old) and not dropping:
            return Message(
                "Run the other repeats or, if fewer are meant, add {}.", Option("missing", "drop")
            )
        return None

    def remarks(self) -> Iterator[str]:
        """What one run has and the other lacks."""
        old, new = self.everything.old, self.everything.new
        if not self.everything.paired:
            sizes = self.both.old.size, self.both.new.size
            if min(sizes) < _NEARLY_WHOLE * max(sizes):
                yield (
                    f"{new.version} has {counted(sizes[1], 'scored case')} where {old.version} has "
                    f"{sizes[0]:,}."
                )
            return
        for side, other in ((new, old), (old, new)):
            had = other.total(other.frame["score"].is_not_null())
            if lacks := had - self.both.size:
                yield (
                    f"{side.version} is missing scores for {lacks:,} of the {counted(had, 'case')} "
                    f"of {other.version}."
                )
        before, after = _answers(self.both.old), _answers(self.both.new)
        if min(before, after) < _NEARLY_WHOLE * max(before, after):
            short = new if after < before else old
            yield (
                f"{short.version} is missing repeats: {new.version} has "
                f"{counted(after, 'scored answer')} where {old.version} has {before:,}."
            )
        budget = self.study.design.budget
        if budget is not None and not self.study.corrected and self.both.size < budget:
            yield f"This rests on {self.both.size:,} of a budget of {counted(budget, 'case')}."


def _ran(side: Cases) -> int:
    return side.total(side.frame["answers"] > 0)


def _answers(side: Cases) -> int:
    return side.total(side.frame["answers"]) - side.unscored
