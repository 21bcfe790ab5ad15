"""Does the new version win when a judge sees both answers?"""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from truegap.errors import InputError
from truegap.estimate.assemble import open_study
from truegap.estimate.study import Study
from truegap.estimate.verdict import Judgement, judge
from truegap.infer.read import read_tables
from truegap.infer.verdicts import Verdicts, read_verdicts
from truegap.infer.versions import version_names
from truegap.questions.parts.detectable import POWER
from truegap.questions.parts.gate import Gated
from truegap.questions.parts.slices import compare_slices
from truegap.questions.parts.summary import worth_in_cases
from truegap.questions.side_by_side.gate import gate_of
from truegap.questions.side_by_side.scores import verdict_scores
from truegap.questions.side_by_side.win_rate import WinRate
from truegap.render.blocks import Note
from truegap.results.side_by_side import EVEN, SideBySide, WinSlice, WinSlices, fields_of, rate_of
from truegap.results.words import score_text
from truegap.scores.pairs import Pairs
from truegap.spec.options.option import one_of, only
from truegap.spec.options.rank import SideBySideOptions
from truegap.spec.options.reading import ReadOptions
from truegap.spec.options.study import StudyOptions
from truegap.spec.rules import parse_rules
from truegap.stats.power import detectable_from
from truegap.units import PERCENT, counted


def side_by_side(sources: Sequence[object], given: SideBySideOptions) -> SideBySide:
    verdicts, names, label_columns = _read(sources, given)
    scores = verdict_scores(verdicts, names, given)
    rules = parse_rules(given.get("gate"), scores.metric)
    unlabelled = {name: value for name, value in given.items() if "labels" not in name}
    plain = open_study(scores, only(StudyOptions, unlabelled))
    win_rate = WinRate.of(plain)
    study = replace(plain, estimator=win_rate)
    everything = study.pair(*scores.versions)
    objections: list[str] = []
    if "labels" in given:
        from truegap.questions.side_by_side.corrected import PeoplesWinRate, with_labels

        study = with_labels(study, verdicts, label_columns, given)
        found = judge(study, everything)
        assert isinstance(study.estimator, PeoplesWinRate)
        correction = study.estimator.correction(study, everything, found)
        if any(rule.kind == "not-worse" for rule in rules):
            objections += study.estimator.objections(found.pairs)
    else:
        found, correction = judge(study, everything), None
    pairs, net = found.pairs, win_rate.net_wins(plain, found.pairs)
    wins, losses = pairs.old.total(net > 0), pairs.old.total(net < 0)
    slices = None if study.design.by is None else _slices(study, everything)
    objections += slices.objections() if slices else ()
    clusters, effective = worth_in_cases(plain.samples(pairs.new, net)[0])
    notes = [*study.notes, *_left_out(study, verdicts, found)]
    if correction:
        notes += correction.notes
    elif win_rate.bias is None and not verdicts.shuffled:
        notes.append(_one_order(study))
    return SideBySide(
        verdict=found.verdict,
        win_rate=rate_of(found.gap),
        p_value=found.fit.p_value(),
        confidence=study.method.confidence,
        old=pairs.old.version,
        new=pairs.new.version,
        cases=pairs.size,
        judgements=scores.frame["_winner"].count() // 2,
        wins=wins,
        losses=losses,
        ties=pairs.size - wins - losses,
        detectable=min(detectable_from(found.gap.margin, study.method.alpha, POWER), EVEN),
        clusters=clusters,
        effective_cases=effective,
        position=win_rate.position(plain),
        correction=correction,
        gate=gate_of(rules, Gated(study, everything, found), objections),
        slices=slices,
        letters=verdicts.letters,
        notes=tuple(notes),
        inputs=scores.inputs,
    )


def _read(
    sources: Sequence[object], given: SideBySideOptions
) -> tuple[Verdicts, Sequence[str | None], list[str]]:
    """The verdicts, the versions as far as they are known, and any columns that hold labels."""
    names: Sequence[str | None] = version_names(given.get("old"), given.get("new"))
    if letters := given.get("letters"):
        given["letters"] = letters = one_of(letters, ("versions", "positions"), "--letters")
    table, *others = read_tables(sources, only(ReadOptions, given))
    if others:
        raise InputError(f"{sources[0]} holds {len(others) + 1} tables. Name the one to read.")
    columns = given.get("verdict_column"), given.get("order_column"), given.get("case_column")
    if "labels" not in given:
        if given.get("random_labels"):
            raise InputError("--random-labels needs people's labels: add --labels.")
        return read_verdicts(table, names, *columns, letters), names, []
    from truegap.labels.stored import audited_pair
    from truegap.questions.side_by_side.preferences import label_columns

    taken = label_columns(table, given["labels"])
    verdicts = read_verdicts(table, names, *columns, letters, taken=taken)
    return verdicts, audited_pair(given["labels"], verdicts.versions, *names), taken


def _slices(study: Study, everything: Pairs) -> WinSlices:
    found = compare_slices(study, everything)
    slices = (
        WinSlice(**fields_of(one), win_rate=one.gap and rate_of(one.gap)) for one in found.slices
    )
    return WinSlices(**{**fields_of(found), "slices": tuple(slices)})


def _left_out(study: Study, verdicts: Verdicts, found: Judgement) -> Iterator[Note]:
    frame = study.scores.frame
    if others := verdicts.frame.height - frame.height // 2:
        yield Note("other_pairs", f"Left out {counted(others, 'row')} on other pairs of versions.")
    if unscored := frame["score"].null_count() // 2:
        first = study.scores.where(frame["score"].is_null().arg_true()[0])
        fate = "counted as losses" if study.method.missing == "fail" else "left out"
        rows = counted(unscored, "row has", "rows have")
        yield Note("unscored", f"{rows} no verdict ({first}). Such rows were {fate}.")
    if found.failing:
        unless = " unless people gave one" if study.corrected else ""
        message = (
            f"With missing verdicts counted as losses{unless}, the win rate is "
            f"{score_text(rate_of(found.failing), PERCENT)}."
        )
        if found.unwidened:
            message += " The interval covers both readings; --missing drop or fail chooses one."
        yield Note("unscored_as_failures", message)


def _one_order(study: Study) -> Note:
    known = study.scores.frame["_first"].count()
    why = "The cases were judged in one order" if known else "No column gives the order"
    return Note(
        "one_order",
        f"{why}, so a judge that favours a position could account for this result. Judge "
        'each case both ways, with AB or BA in a column named "order".',
    )
