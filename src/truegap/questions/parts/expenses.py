"""Cost and latency, shown wherever they are present. A fault in them never stops the comparison."""

from collections.abc import Iterator, Sequence

from truegap.errors import InputError
from truegap.estimate.study import Study
from truegap.questions.parts.amounts import Measure
from truegap.render.blocks import Note
from truegap.results.guards import Expense, Expenses, Level
from truegap.scores.cases import Cases
from truegap.stats.estimate import Estimate, Fit
from truegap.units import counted

_QUANTILES = {"cost": (None,), "latency": (None, 0.95)}


def statistic_name(quantile: float | None) -> str:
    return "mean" if quantile is None else f"p{quantile * 100:.6g}"


def measure_expenses(study: Study) -> tuple[list[Measure], list[Note]]:
    """The cost and latency that can be read, and notes on those that cannot."""
    measures, notes = [], []
    for name in (name for name in _QUANTILES if name in study.scores.frame):
        try:
            measure = Measure.of(study, name, name)
        except InputError as error:
            why = str(error).splitlines()[0]
            notes.append(Note("expense_unreadable", f"The {name} is not shown. {why}"))
        else:
            # Some harnesses write 0 wherever they know no price.
            measures += [measure] * bool((measure.study.scores.frame["score"] > 0).any())
    return measures, notes


def compare_expenses(study: Study, measure: Measure) -> tuple[list[Expense], list[Note]]:
    everything, alpha = measure.everything, measure.study.method.alpha
    pairs = everything.scored()
    comparable = measure.enough(pairs.old, pairs.new)
    sides = (pairs.old, pairs.new) if comparable else (everything.old, everything.new)
    found = []
    for quantile in _QUANTILES[measure.name]:
        old, new = (_at(measure.level(side.scored(), quantile), alpha) for side in sides)
        ratio = _at(measure.ratio(pairs, quantile), alpha) if comparable else None
        if old or new:
            name = statistic_name(quantile)
            found.append(Expense(measure.name, name, pairs.size, old, new, ratio))
    return found, list(_gaps(study, measure, [everything.old, everything.new])) if found else []


def score_expenses(study: Study, sides: Sequence[Cases]) -> Expenses | None:
    """Each version's mean cost, and its mean and p95 latency."""
    if study.scores.aggregated:
        return None
    measures, notes = measure_expenses(study)
    levels = []
    for measure in measures:
        own = [measure.study.cases[side.version] for side in sides]
        notes += _gaps(study, measure, own)
        for cases in (side.scored() for side in own):
            for quantile in _QUANTILES[measure.name]:
                if value := _at(measure.level(cases, quantile), study.method.alpha):
                    name = statistic_name(quantile)
                    levels.append(Level(cases.version, measure.name, name, cases.size, value))
    return Expenses(levels=tuple(levels), notes=tuple(notes)) if levels or notes else None


def _at(fit: Fit | None, alpha: float) -> Estimate | None:
    return fit.at(alpha) if fit else None


def _gaps(study: Study, measure: Measure, sides: Sequence[Cases]) -> Iterator[Note]:
    unmeasured = measure.study.scores.frame["score"].is_null()
    # Answers that ended in an error have no cost either, and have been named as unscored.
    if not (unmeasured & study.scores.frame["score"].is_not_null()).any():
        return
    lacking = [
        f"{counted(side.unscored, 'answer')} of {side.version}" for side in sides if side.unscored
    ]
    if lacking:
        shown = [*lacking[:3], *["more in other versions"] * (len(lacking) > 3)]
        yield Note(
            "expense_missing",
            f"The {measure.name} shown leaves out {' and '.join(shown)}, for which none was "
            "recorded.",
        )
