"""Does the new version win when a judge sees both answers?"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace

from truegap.core.cases import Pairs
from truegap.core.messages import InputError, Message, Note, Option
from truegap.core.options import ReadOptions, StudyOptions, one_of, only
from truegap.core.rules import parse_rules
from truegap.core.units import PERCENT, counted, level
from truegap.estimate.assemble import open_study
from truegap.estimate.power import POWER
from truegap.estimate.study import Study
from truegap.estimate.verdict import Judgement, judge
from truegap.formats.read import read_tables
from truegap.gate.check import Gate
from truegap.gate.rules import EVEN, Gated, gate_of, rate_of
from truegap.infer.verdicts import Verdicts, read_verdicts
from truegap.infer.versions import version_names
from truegap.pairwise import SideBySideOptions
from truegap.pairwise.preferences import PreferenceCorrection
from truegap.pairwise.win_rate import Position, WinRate, fields_of, verdict_scores
from truegap.render.blocks import Block, Fact, Heading, Headline, Intervals, Overview, Text
from truegap.render.phrases import TONES, Verdict, interval_row, score_text, worth_text
from truegap.render.result import HIDDEN, Result
from truegap.sections.slices import GapSlice, GapSlices, compare_slices
from truegap.sections.summary import overview, worth_in_cases
from truegap.stats.estimate import Estimate
from truegap.stats.power import detectable_from

# MERGED: The result of `side-by-side`.


@dataclass(frozen=True, kw_only=True)
class WinSlice(GapSlice):
    """`old` and `new` are each version's share of outright wins, and `gap` the lead over 50%."""

    win_rate: Estimate | None


@dataclass(frozen=True, kw_only=True)
class WinSlices(GapSlices):
    def columns(self) -> tuple[str, ...]:
        return ("win rate",)

    def cells(self, one: GapSlice) -> tuple[str, ...]:
        return (self.text(one.gap) if one.gap else "-",)

    def text(self, gap: Estimate) -> str:
        return score_text(rate_of(gap), PERCENT)

    def chart(self) -> Iterator[Block]:
        rows = tuple(
            interval_row(one.slice, rate_of(one.gap), tone=TONES[one.verdict])
            for one in self.charted
            if one.gap
        )
        if rows:
            yield Intervals("The win rate in each slice", rows, gaps=False, mark=EVEN)


@dataclass(frozen=True, kw_only=True, repr=False)
class SideBySide(Result):
    """`win_rate` is the new version's, with a tie as half a win. `wins`, `losses` and `ties` count
    cases, each by the balance of its verdicts. `detectable` is a distance from 50%.

    With a `correction`, the win rate is the one that people would give; the counts are the judge's.
    """

    verdict: Verdict
    win_rate: Estimate
    p_value: float
    confidence: float
    old: str
    new: str
    cases: int
    judgements: int
    wins: int
    losses: int
    ties: int
    detectable: float
    clusters: int | None
    effective_cases: float | None
    position: Position | None
    correction: PreferenceCorrection | None
    gate: Gate | None
    slices: WinSlices | None
    letters: str | None = field(metadata=HIDDEN)

    @property
    def passed(self) -> bool:
        return self.gate is None or self.gate.passed

    def body(self) -> Iterator[Block]:
        rate, tone = self.win_rate, TONES[self.verdict]
        unit = PERCENT.showing(rate.margin)
        yield Headline(
            self.verdict.replace("_", " ").upper(),
            f"{self.new} has a win rate of {unit.score(rate.estimate)} against {self.old} "
            f"({level(self.confidence)} interval {unit.interval(rate.low, rate.high)})",
            tone,
        )
        if self.gate:
            yield self.gate.headline()
        elif self.slices:
            yield from (Headline("BUT", reason, "bad") for reason in self.slices.objections())
        yield self._summary()
        rows = [interval_row(self.new, rate, tone=tone)]
        if self.correction:
            judged = self.correction.versions[0].grader_score
            rows = [interval_row("corrected", rate, tone=tone), interval_row("judge alone", judged)]
        yield Intervals("The win rate", tuple(rows), gaps=False, mark=EVEN)
        yield from self.correction.blocks() if self.correction else ()
        yield Text(" ".join(self._evidence()))
        if self.position:
            yield Heading("Position bias")
            yield Text(" ".join(self._position(self.position)))
        yield from self.slices.blocks() if self.slices else ()

    def frame_rows(self) -> Iterable[object]:
        """A row for each slice, or one for the whole."""
        if self.slices:
            return self.slices.slices
        names = ("old", "new", "cases", "wins", "losses", "ties", "win_rate", "verdict")
        return [{name: getattr(self, name) for name in names}]

    def small_print(self) -> Iterable[str]:
        if self.letters:
            yield Message(
                "A and B were taken as the {} ({} changes that).", self.letters, Option("letters")
            )
        p_value = "p < 0.001" if self.p_value < 0.001 else f"p = {self.p_value:.3f}"
        yield f"Method: {self.win_rate.method}, {p_value}."

    def _summary(self) -> Overview:
        found = overview(
            (self.old, self.new),
            self.verdict,
            passed=self.gate.passed if self.gate else None,
            objections=bool(self.slices and any(self.slices.objections())),
            measured=None,
        )
        rate, unit = self.win_rate, PERCENT.showing(self.win_rate.margin)
        likely = f"likely {unit.interval(rate.low, rate.high)}"
        record = f"{self.wins:,} / {self.losses:,} / {self.ties:,}"
        facts = [
            Fact(f"Win rate of {self.new}", unit.score(rate.estimate), likely, TONES[self.verdict]),
            Fact("Won / lost / tied", record, f"{counted(self.cases, 'case')}, by the judge"),
        ]
        if self.correction and (agreed := self.correction.agreement):
            likely = f"likely {PERCENT.interval(agreed.same.low, agreed.same.high)}"
            facts.append(Fact("Agrees with people", PERCENT.score(agreed.same.estimate), likely))
        subject = "Metric: win rate (a tie is half a win, and 50% is even)"
        return Overview(f"{found.title}, side by side", found.advice, subject, tuple(facts))

    def _evidence(self) -> Iterator[str]:
        who = f"By the judge, {self.new}" if self.correction else self.new
        record = f"{who} won {counted(self.wins, 'case')}, lost {self.losses:,} and tied"
        record += f" {self.ties:,}"
        if self.judgements > self.cases:
            record += f", on the balance of {self.judgements:,} verdicts"
        yield f"{record}. A tie counts as half a win."
        if self.effective_cases is not None:
            yield worth_text(self.cases, self.clusters, self.effective_cases)
        if self.verdict == "not_proven" and self.detectable < EVEN:
            yield (
                f"These cases reliably show only a win rate about {PERCENT.size(self.detectable)} "
                "or more from 50%."
            )

    def _position(self, position: Position) -> Iterator[str]:
        place = "first" if position.first_wins.estimate > EVEN else "second"
        finding = f"The judge favours the {place} answer" if position.biased else "None is proven"
        yield f"{finding}: the first has a win rate of {score_text(position.first_wins, PERCENT)}."
        if position.changes:
            yield (
                f"Of the {counted(position.both_orders, 'case')} judged in both orders, "
                f"{score_text(position.changes, PERCENT)} get another verdict when swapped."
            )
        if not self.correction:
            yield (
                f"The win rate of {self.new} gives both orders the same weight, so any bias "
                "cancels."
            )


# MERGED: Does the new version win when a judge sees both answers?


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
        from truegap.pairwise.preferences import PeoplesWinRate, with_labels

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
        given["letters"] = letters = one_of(letters, ("versions", "positions"), Option("letters"))
    table, *others = read_tables(sources, only(ReadOptions, given))
    if others:
        raise InputError(f"{sources[0]} holds {len(others) + 1} tables. Name the one to read.")
    columns = given.get("verdict_column"), given.get("order_column"), given.get("case_column")
    if "labels" not in given:
        if given.get("random_labels"):
            raise InputError(
                "{} needs people's labels: add {}.", Option("random_labels", True), Option("labels")
            )
        return read_verdicts(table, names, *columns, letters), names, []
    from truegap.labels.stored import audited_pair
    from truegap.pairwise.preferences import label_columns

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
            message += Message(
                " The interval covers both readings; {} or fail chooses one.",
                Option("missing", "drop"),
            )
        yield Note("unscored_as_failures", message)


def _one_order(study: Study) -> Note:
    known = study.scores.frame["_first"].count()
    why = "The cases were judged in one order" if known else "No column gives the order"
    return Note(
        "one_order",
        f"{why}, so a judge that favours a position could account for this result. Judge "
        'each case both ways, with AB or BA in a column named "order".',
    )
