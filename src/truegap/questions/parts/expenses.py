"""Cost and latency, shown wherever they are present. A fault in them never stops the comparison."""

from collections.abc import Iterator, Sequence

from truegap.errors import InputError
from truegap.estimate.named import study_named, study_of
from truegap.estimate.study import Study
from truegap.questions.parts.amounts import enough, level_of
from truegap.render.blocks import Note
from truegap.results.guards import Expense, Expenses, Level
from truegap.scores.cases import Cases
from truegap.units import counted

_STATISTICS = {"cost": ("mean",), "latency": ("mean", "p95")}


def compare_expenses(study: Study) -> tuple[list[Expense], list[Note]]:
    """Mean cost, and mean and p95 latency, in both versions and as a ratio."""
    amounts, notes = _amounts(study)
    found = []
    for name, amount in amounts:
        everything = amount.pair(*amount.scores.versions)
        pairs = everything.scored()
        comparable = enough(amount, pairs.old, pairs.new)
        sides = (pairs.old, pairs.new) if comparable else (everything.old, everything.new)
        old, new = (level_of(amount, side.scored()) for side in sides)
        if old or new:
            fit = amount.ratio(pairs) if comparable else None
            ratio = fit.at(amount.method.alpha) if fit else None
            found.append(Expense(name, amount.scores.metric.statistic, pairs.size, old, new, ratio))
            notes += _gaps(study, name, amount, [everything.old, everything.new])
    return found, notes


def score_expenses(study: Study, sides: Sequence[Cases]) -> Expenses | None:
    """Each version's mean cost, and its mean and p95 latency."""
    if study.scores.aggregated:
        return None
    amounts, notes = _amounts(study)
    levels = []
    for name, amount in amounts:
        own = [amount.cases[side.version] for side in sides]
        notes += _gaps(study, name, amount, own)
        for cases in (side.scored() for side in own):
            if value := level_of(amount, cases):
                statistic = amount.scores.metric.statistic
                levels.append(Level(cases.version, name, statistic, cases.size, value))
    return Expenses(levels=tuple(levels), notes=tuple(notes)) if levels or notes else None


def _amounts(study: Study) -> tuple[list[tuple[str, Study]], list[Note]]:
    """A study of each statistic of the cost and latency that can be read; notes on the rest."""
    amounts, notes = [], []
    for name in (name for name in _STATISTICS if name in study.scores.frame):
        try:
            mean = study_named(study, name, "--guard")
        except InputError as error:
            why = str(error).splitlines()[0]
            notes.append(Note("expense_unreadable", f"The {name} is not shown. {why}"))
            continue
        # Some harnesses write 0 wherever they know no price.
        if (mean.scores.frame["score"] > 0).any():
            amounts += [(name, study_of(study, mean.scores, one)) for one in _STATISTICS[name]]
    return amounts, notes


def _gaps(study: Study, name: str, amount: Study, sides: Sequence[Cases]) -> Iterator[Note]:
    unmeasured = amount.scores.frame["score"].is_null()
    # Answers that ended in an error have no cost either, and have been named as unscored.
    if not (unmeasured & study.scores.frame["score"].is_not_null()).any():
        return
    lacking = [
        f"{counted(side.unscored, 'answer')} of {side.version}" for side in sides if side.unscored
    ]
    if lacking:
        shown = [*lacking[:3], "more in other versions"] if lacking[3:] else lacking
        yield Note(
            "expense_missing",
            f"The {name} shown leaves out {' and '.join(shown)}, for which none was recorded.",
        )
