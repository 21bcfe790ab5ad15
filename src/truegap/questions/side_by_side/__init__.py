"""Does the new version win when a judge sees both answers?"""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from truegap.estimate.study import Study
from truegap.estimate.verdict import judge
from truegap.infer.read import read_tables
from truegap.infer.verdicts import Verdicts, read_verdicts
from truegap.infer.versions import version_names
from truegap.questions.parts.detectable import POWER
from truegap.questions.parts.gate import Rule, check
from truegap.questions.parts.slices import compare_slices
from truegap.questions.parts.summary import worth_in_cases
from truegap.questions.side_by_side.win_rate import Contest, as_losses, fields_of, verdict_scores
from truegap.render.blocks import Note
from truegap.results.side_by_side import (
    EVEN,
    SideBySide,
    WinSlice,
    WinSlices,
    rate_of,
)
from truegap.results.words import score_text
from truegap.scores.pairs import Pairs
from truegap.scores.table import Scores
from truegap.spec.options.option import one_of, only
from truegap.spec.options.rank import SideBySideOptions
from truegap.spec.options.reading import ReadOptions
from truegap.spec.options.study import StudyOptions
from truegap.stats.estimate import Fit
from truegap.stats.power import detectable_from
from truegap.units import PERCENT, counted
from truegap.units import Amount as Amount


def side_by_side(sources: Sequence[object], given: SideBySideOptions) -> SideBySide:
    names = version_names(given.get("old"), given.get("new"))
    gate, letters, missing = given.get("gate"), given.get("letters"), given.get("missing")
    if letters is not None:
        letters = one_of(letters, ("versions", "positions"), "--letters")
    table = read_tables(sources, only(ReadOptions, given))[0]
    columns = given.get("verdict_column"), given.get("order_column"), given.get("case_column")
    verdicts = read_verdicts(table, names, *columns, letters)
    # A missing verdict is no failure of both versions, so it is counted here and not by the study.
    shared = only(StudyOptions, {**given, "missing": "drop"})
    missing = None if missing is None else one_of(missing, ("drop", "fail"), "--missing")
    scores = verdict_scores(verdicts, *names)
    study = Contest.open(as_losses(scores) if missing == "fail" else scores, shared)
    rule = None if gate is None else Rule.parse(gate, scores.scale)
    everything = study.pair(*scores.versions)
    found = judge(study, everything)
    objections, notes = [], [*study.notes, *_notes(scores, verdicts, study.bias, missing)]
    if missing is None and scores.frame["score"].null_count():
        harsh = Contest.open(as_losses(scores), shared)
        other = judge(harsh, harsh.pair(*scores.versions))
        reading = (
            "With missing verdicts counted as losses, the win rate is "
            f"{score_text(rate_of(other.gap), PERCENT)}."
        )
        if rule and not check(rule, harsh, other.pairs, other, ()).passed:
            objections.append(reading)
        if found.gap.side() not in (0, other.gap.side()):
            fit = found.fit.covering(other.fit)
            found = replace(found, fit=fit, gap=fit.at(study.method.alpha), verdict="not_proven")
            reading += " The interval covers both readings; --missing drop or fail chooses one."
        notes.append(Note("unscored_as_failures", reading))
    pairs = found.pairs
    slices = None if study.design.by is None else _slices(study, everything)
    clusters, effective = worth_in_cases(study.differences(pairs), paired=True)
    objections += slices.objections() if slices else ()
    wins, losses = map(pairs.old.total, (pairs.differences > 0, pairs.differences < 0))
    return SideBySide(
        verdict=found.verdict,
        win_rate=rate_of(found.gap),
        p_value=found.fit.p_value(),
        confidence=study.method.confidence,
        old=pairs.old.version,
        new=pairs.new.version,
        cases=pairs.size,
        judgements=study.scores.frame["score"].count() // 2,
        wins=wins,
        losses=losses,
        ties=pairs.size - wins - losses,
        detectable=min(detectable_from(found.gap.margin, study.method.alpha, POWER), EVEN),
        clusters=clusters,
        effective_cases=effective,
        position=study.position(),
        gate=check(rule, study, everything, found, objections) if rule else None,
        slices=slices,
        letters=verdicts.letters,
        notes=tuple(notes),
        inputs=study.scores.inputs,
    )


def _slices(study: Study, everything: Pairs) -> WinSlices:
    found = compare_slices(study, everything)
    slices = (
        WinSlice(**fields_of(one), win_rate=one.gap and rate_of(one.gap)) for one in found.slices
    )
    return WinSlices(**{**fields_of(found), "slices": tuple(slices)})


def _notes(
    scores: Scores, verdicts: Verdicts, bias: Fit | None, missing: str | None
) -> Iterator[Note]:
    frame = scores.frame
    if others := verdicts.frame.height - frame.height // 2:
        yield Note("other_pairs", f"Left out {counted(others, 'row')} on other pairs of versions.")
    if unscored := frame["score"].null_count() // 2:
        first = scores.where(frame["score"].is_null().arg_true()[0])
        fate = "counted as losses" if missing == "fail" else "left out"
        rows = counted(unscored, "row has", "rows have")
        yield Note("unscored", f"{rows} no verdict ({first}). Such rows were {fate}.")
    if bias is None:
        known = frame["_first"].count()
        why = "The cases were judged in one order" if known else "No column gives the order"
        yield Note(
            "one_order",
            f"{why}, so a judge that favours a position could account for this result. Judge "
            'each case both ways, with AB or BA in a column named "order".',
        )
