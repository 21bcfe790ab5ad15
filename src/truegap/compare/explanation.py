"""What explains a gap: its drivers, its changed cases, and what the broken answers have in common.

The lengths of texts are counted without reading them. Only a few hundred texts are read, so that
those of a large log can stay on disk.
"""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any

import polars as pl

from truegap.compare.changed_cases import (
    CaseFilter,
    Change,
    ChangedCases,
    MetricChanges,
    collect_changes,
    has_answers,
)
from truegap.compare.drivers import Driver, driver_blocks, driver_caveat, find_drivers
from truegap.core.cases import Pairs
from truegap.core.scores import Scores
from truegap.core.units import counted
from truegap.estimate.study import Study
from truegap.estimate.verdict import Judgement
from truegap.render.blocks import Block, Detail, Heading, Overview, Quotes, Text
from truegap.render.result import HIDDEN, Result, Section
from truegap.sections.features import CaseFeatures, feature_columns
from truegap.stats.estimate import Estimate

if TYPE_CHECKING:
    from truegap.compare.baseline import Baseline, ReferenceRun
    from truegap.compare.suspicion import GraderSuspect

# What can have happened to the new answer of a broken case, and the words for it.
_SYMPTOMS = {
    "errored": "ended in an error",
    "empty": "came back empty",
    "cut_short": "cut short",
    "far_longer": "at least twice as long",
    "far_shorter": "at most half as long",
}
_MAX_TEXTS_READ = 300
_MAX_REASONS = 3
_STOP_REASON = re.compile(r"(?i)(^|\W)(finish|stop)[ _]?reason$")
_OUT_OF_TOKENS = ["length", "max_tokens", "max_output_tokens", "model_length"]
# The end of a sentence, a bracket or a block of code, with any quotes or emphasis after it.
_FINISHED = r"""([.!?。！？…)\]}>]|```)["'”’*_\s]*$"""
# A text with no more bytes than this may be only white space.
_MAX_BLANK_BYTES = 12
# A change of fewer bytes than this does not make an answer far longer or far shorter.
_MIN_LENGTH_CHANGE = 20
# Nobody asks for the search for drivers, so it stays this strict however low the confidence level.
_MAX_DRIVER_ALPHA = 0.05


@dataclass(frozen=True)
class Symptom:
    """Something that happened to the new answer in some of the broken cases.

    Attributes:
        change: "errored", "empty", "cut_short", "far_longer" or "far_shorter".
        cases: How many broken cases show it.
        of: How many broken cases were checked for it.
    """

    change: str
    cases: int
    of: int


@dataclass(frozen=True)
class Breakage:
    """The cases that broke on one metric.

    Attributes:
        metric: The metric's name.
        cases: How many cases broke.
        outnumber_fixed: Whether more cases broke than were fixed.
        symptoms: What happened to their new answers.
        reasons: The judge's commonest reasons, each with its count.
        labelled: In how many of the cases people labelled the new answer.
        accepted: In how many of those they accepted it.
        length_ratio: The median length of those accepted answers, relative to the old ones.
    """

    metric: str
    cases: int
    outnumber_fixed: bool
    symptoms: tuple[Symptom, ...] = ()
    reasons: tuple[tuple[str, int], ...] = ()
    labelled: int = 0
    accepted: int = 0
    length_ratio: float | None = None

    def hiding(self, _redactor: object) -> "Breakage":
        """A copy for `--no-text`, without the judge's reasons."""
        return replace(self, reasons=())

    def blocks(self) -> Iterator[Block]:
        """The findings, if there are any."""
        if self.symptoms:
            yield Text(_symptom_text(self.symptoms, self.cases))
        if self.accepted:
            yield Text(" ".join(self._grader_mistakes()))
        if self.reasons:
            rows = tuple((counted(count, "case"), text) for text, count in self.reasons)
            yield Quotes("The judge's reasons", rows)

    def _grader_mistakes(self) -> Iterator[str]:
        some = "all" if self.labelled == self.cases else f"{self.labelled:,}"
        yield (
            f"People labelled {some} of the grader's {counted(self.cases, 'broken case')}, and "
            f"accepted the new answer in {self.accepted:,}, which the grader marked down."
        )
        if (ratio := self.length_ratio) and not 0.75 < ratio < 1 / 0.75:
            yield f"Those answers are typically {ratio:.2g} times as long as the old ones."


@dataclass(frozen=True, kw_only=True)
class Stopped(Section):
    """How far a run got before it was stopped.

    Attributes:
        cases: The cases that were run.
        planned: All the cases.
        certainty: The chance that the gate has the same outcome on all the cases. None if there
            is no gate, or if these cases do not settle it.
        scores: Each metric's old and new score on all the cases.
        old_cases: The cases behind the first old score. A stored baseline has run them all.
    """

    cases: int
    planned: int
    certainty: float | None
    scores: Sequence[tuple[Estimate, Estimate]] = field(metadata=HIDDEN)
    old_cases: int = field(metadata=HIDDEN)

    def blocks(self) -> Iterator[Block]:
        yield Text(
            f"The run was stopped after {self.cases:,} of {counted(self.planned, 'case')}. The "
            "scores and the gap are estimates for all of them, and their intervals allow for the "
            "stop. Everything else here is about the cases that were run."
        )


@dataclass(frozen=True, kw_only=True, repr=False)
class Explained(Result):
    """The fields that `Comparison` and `Scorecard` share to explain a gap.

    Attributes:
        baseline: With `against`, the stored run that is the old version.
        reference: With `against`, the earlier run to which the first metric is held too.
        stopped: How far the new run got, if it was stopped early.
        grader_suspect: The evidence, if the results suggest that the grader favours one version.
        drivers: The groups of cases whose gap differs from that of the rest, the strongest first.
        broken_answers: What happened to the new answers of the cases that broke.
        changed_cases: With `show_cases`, each case that changed on the first metric.
        changes: The changed cases of every metric, for a page. None if the cases are unpaired, or
            stayed in an engine.
        breakage: What the broken cases have in common.
        driver_caveat: A sentence on the drivers' gaps, if the verdict is on another kind of gap.
        run_dates: A phrase for each version that says when it ran.
        several_metrics: Whether more than one metric was compared.
    """

    baseline: "Baseline | None" = None
    reference: "ReferenceRun | None" = None
    stopped: Stopped | None = None
    grader_suspect: "GraderSuspect | None" = None
    drivers: tuple[Driver, ...] = ()
    broken_answers: tuple[Symptom, ...] = ()
    changed_cases: tuple[Change, ...] | None = None
    changes: ChangedCases | None = field(default=None, metadata=HIDDEN, compare=False)
    breakage: Breakage | None = field(default=None, metadata=HIDDEN)
    driver_caveat: str = field(default="", metadata=HIDDEN)
    run_dates: tuple[str, ...] = field(default=(), metadata=HIDDEN)
    several_metrics: bool = field(default=False, metadata=HIDDEN)

    def blocks(self, text: bool = True) -> list[Block]:
        blocks = super().blocks(text)
        if not self.grader_suspect:
            return blocks
        # The warning stands beside the verdict, and need not be repeated among the notes.
        return [each for each in blocks if not self.grader_suspect.is_note(each)]

    def under_verdict(self, overview: Overview, gated: bool) -> Iterator[Block]:
        """Any baseline and any warning on the grader, and then the `overview`."""
        if self.baseline:
            yield self.baseline.headline()
        yield from (
            self.grader_suspect.warning(overview, gated) if self.grader_suspect else [overview]
        )

    def why(self) -> Iterator[Block]:
        """The sections on a suspect grader, on the drivers and on the broken answers."""
        yield from self.grader_suspect.blocks() if self.grader_suspect else ()
        if drivers := [driver for driver in self.drivers if not driver.is_slice]:
            yield Heading("Where the gap differs")
            if self.driver_caveat:
                yield Text(self.driver_caveat)
            yield from driver_blocks(drivers, self.several_metrics)
        if self.breakage and (findings := tuple(self.breakage.blocks())):
            on = f" on {self.breakage.metric}" if self.several_metrics else ""
            section = (Heading(f"What broke{on}"), *findings)
            # A terminal leaves the section out unless the broken cases are the main finding.
            yield Detail(section, section if self.breakage.outnumber_fixed or self.drivers else ())

    def case_list(self) -> Iterator[Block]:
        """The changed cases: always on a page, and elsewhere with `--show-cases`."""
        if self.changes:
            listed = (self.changes.examples(self.changed_cases),) if self.changed_cases else ()
            yield Detail((self.changes.explorer(),), instead=listed)

    def to_frame(self) -> pl.DataFrame:
        """The cases that `--show-cases` lists; with several metrics or no pairs, the metrics."""
        if self.several_metrics or self.changes is None:
            return super().to_frame()
        return self.changes.frame()


def explain(
    metrics: Sequence[Judgement], show_cases: bool, features: CaseFeatures | None
) -> dict[str, Any]:
    """The fields of `Explained`, as keyword arguments. The deciding metric comes first.

    `features` are those that the gate has read already, if any.
    """
    first, pairs = metrics[0].study, metrics[0].pairs
    fields = {"several_metrics": len(metrics) > 1, "run_dates": tuple(_run_dates(first.scores))}
    if first.scores.aggregated or not pairs.paired:
        return fields
    studies = [metric.study for metric in metrics]
    by_metric = [MetricChanges.of(metric.study, metric.pairs) for metric in metrics]
    drivers = list(_drivers(metrics, features))
    filters = [
        CaseFilter("Driver", driver.value, cases, driver.column)
        for driver, cases in drivers
        if not driver.is_slice
    ]
    # The broken answers are those of the first metric that broke more cases than it fixed.
    worst = next((index for index, metric in enumerate(by_metric) if _mostly_broke(metric)), 0)
    breakage, symptom_filters = _examine_broken(
        by_metric[worst], studies[worst].scores, studies[worst].estimator.row_labels()
    )
    changes = collect_changes(studies, by_metric, filters + symptom_filters, show_cases)
    listed = tuple(Change(*row) for row in changes.frame().iter_rows()) if show_cases else None
    return fields | {
        "drivers": tuple(driver for driver, _ in drivers),
        "driver_caveat": driver_caveat(first) if drivers else "",
        "broken_answers": breakage.symptoms if breakage else (),
        "breakage": breakage,
        "changed_cases": listed,
        "changes": changes,
    }


def _drivers(
    metrics: Sequence[Judgement], features: CaseFeatures | None
) -> Iterator[tuple[Driver, pl.Series]]:
    """Each metric's drivers, with the ids of their cases that changed."""
    scores = metrics[0].study.scores
    columns = feature_columns(scores, (metric.study.scores.metric.name for metric in metrics))
    for metric in metrics:
        study = metric.study
        # Only a mean is a sum of its groups' contributions.
        if not (columns and study.estimator.averages):
            continue
        pairs = _in_fixed_order(study, metric.pairs)
        if features is None or not features.describes(pairs):
            features = CaseFeatures(study.scores, pairs)
        alpha = min(study.method.alpha, _MAX_DRIVER_ALPHA) / len(metrics)
        present = [name for name in columns if name in features.scores.frame]
        for driver, inside in find_drivers(study, pairs, features, present, alpha):
            changed = (pairs.differences != 0) & pl.Series(inside)
            yield driver, pairs.old.frame["case"].filter(changed)


def _in_fixed_order(study: Study, pairs: Pairs) -> Pairs:
    """Averaging a case's rows shuffles the cases, and their order can break a tie of drivers."""
    if study.scores.frame.height == sum(side.size for side in study.cases.values()):
        return pairs
    order = pairs.old.frame["case"].arg_sort()
    old, new = (replace(side, frame=side.frame[order]) for side in (pairs.old, pairs.new))
    return Pairs(old, new)


def _mostly_broke(metric: MetricChanges) -> bool:
    return 2 * int((metric.cases["gain"] < 0).sum()) > metric.cases.height


def _run_dates(scores: Scores) -> Iterator[str]:
    """When each version ran, if the input gives its date in the unambiguous ISO form."""
    if "date" in scores.frame:
        for version in scores.versions:
            first = (scores.frame["version"] == version).arg_max()
            if day := re.match(r"\d{4}-\d\d-\d\d", str(scores.frame["date"][first or 0])):
                yield f"{version} ran on {day[0]}"


# The broken answers


def _examine_broken(
    changes: MetricChanges, scores: Scores, labels: pl.Series | None
) -> tuple[Breakage | None, list[CaseFilter]]:
    """Compare the old and the new answer of each broken case, given any `labels` for the rows.

    Returns the findings, and a filter for the page for each of them. There are none if no case
    broke, or if the table says nothing about an answer but its score.
    """
    columns = [name for name in scores.frame.columns if _describes_answer(name)]
    if labels is None and not columns:
        return None, []
    if (broken := changes.cases["case"].filter(changes.cases["gain"] < 0)).is_empty():
        return None, []
    if "answer" in columns and not all(has_answers(scores, name) for name in scores.versions):
        columns.remove("answer")
    rows = scores.frame[["case", "version", "score", *columns]]
    if labels is not None:
        rows = rows.with_columns(label=labels)
    rows = rows.filter(pl.col("case").is_in(broken.implode()))
    gain = pl.col("score") * changes.scale.direction
    # With repeats, the old version's best answer is compared with the new version's worst.
    old, new = (
        rows.filter(version=name)
        .sort("case", gain * sign, nulls_last=True, maintain_order=True)
        .unique("case", keep="first", maintain_order=True)
        for name, sign in zip(scores.versions, (-1, 1), strict=True)
    )
    flags = _flag_symptoms(old, new)
    symptoms = _notable_symptoms(flags)
    filters = [
        CaseFilter(
            "New answer", _SYMPTOMS[symptom.change], new["case"].filter(flags[symptom.change])
        )
        for symptom in symptoms
    ]
    breakage = Breakage(changes.name, len(broken), _mostly_broke(changes), symptoms, _reasons(new))
    if labels is None:
        return breakage, filters
    # With pass/fail, all that matters is whether people passed the new answer.
    before = old["score"] if changes.pass_fail else old["label"].fill_null(old["score"])
    accepted = (new["label"] - before) * changes.scale.direction >= 0
    filters.append(CaseFilter("People", "accept the new answer", new["case"].filter(accepted)))
    filters.append(CaseFilter("People", "agree with the grader", new["case"].filter(~accepted)))
    breakage = replace(
        breakage,
        labelled=accepted.count(),
        accepted=int(accepted.sum()),
        length_ratio=_median_length_ratio(old.filter(accepted), new.filter(accepted)),
    )
    return breakage, filters


def _describes_answer(column: str) -> bool:
    return column in ("answer", "length", "error", "reason") or bool(_STOP_REASON.search(column))


def _flag_symptoms(old: pl.DataFrame, new: pl.DataFrame) -> pl.DataFrame:
    """A column for each symptom and a row for each case, with null where it was not checked.

    A case is flagged only for the first symptom that fits it.
    """
    flags = {name: pl.repeat(False, new.height, eager=True) for name in _SYMPTOMS}
    if "error" in new:
        flags["errored"] = _has_error(new["error"]) & ~_has_error(old["error"])
    for name in filter(_STOP_REASON.search, new.columns):
        stopped = new[name].cast(pl.String).str.to_lowercase().is_in(_OUT_OF_TOKENS)
        flags["cut_short"] |= stopped.fill_null(False)
    if lengths := _answer_lengths(old, new):
        before, after = lengths
        flags["empty"] = ((after == 0) & (before > 0)).fill_null(False)
        flags["far_longer"] = _far_exceeds(after, before)
        flags["far_shorter"] = _far_exceeds(before, after)
    if "answer" in new and not flags["cut_short"].any():
        flags["cut_short"] = _breaks_off(*(side["answer"].cast(pl.String) for side in (old, new)))
    flagged = pl.repeat(False, new.height, eager=True)
    for name, fits in flags.items():
        flags[name] = (fits & ~flagged).zip_with(fits.is_not_null(), fits)
        flagged |= fits.fill_null(False)
    return pl.DataFrame(flags)


def _notable_symptoms(flags: pl.DataFrame) -> tuple[Symptom, ...]:
    """A change of length is reported only if it is common, and mostly goes one way."""
    counts = {name: int(flags[name].sum()) for name in _SYMPTOMS}
    longer, shorter = counts["far_longer"], counts["far_shorter"]
    for name, opposite in (("far_longer", shorter), ("far_shorter", longer)):
        if counts[name] < max(flags.height / 5, 2 * opposite, 2):
            counts[name] = 0
    return tuple(
        Symptom(name, count, flags[name].count()) for name, count in counts.items() if count
    )


def _symptom_text(symptoms: Sequence[Symptom], broken: int) -> str:
    """
    >>> _symptom_text([Symptom("empty", 12, 40), Symptom("cut_short", 3, 40)], 40)
    'Of 40 broken cases, the new answer came back empty in 12 and was cut short in 3.'
    """
    clauses = []
    for symptom in symptoms:
        verb = "" if symptom.change in ("errored", "empty") else "was "
        among = "" if symptom.of == broken else f" of the {symptom.of:,} that were read"
        clauses.append(f"{verb}{_SYMPTOMS[symptom.change]} in {symptom.cases:,}{among}")
    listed = " and ".join(filter(None, (", ".join(clauses[:-1]), clauses[-1])))
    return f"Of {counted(broken, 'broken case')}, the new answer {listed}."


def _reasons(new: pl.DataFrame) -> tuple[tuple[str, int], ...]:
    """The judge's commonest reasons among the first broken answers, each with its count."""
    if "reason" not in new:
        return ()
    texts = new["reason"].head(_MAX_TEXTS_READ).cast(pl.String).str.strip_chars().replace("", None)
    counts = texts.drop_nulls().to_frame().group_by("reason", maintain_order=True).len()
    return tuple(counts.sort("len", descending=True, maintain_order=True).head(_MAX_REASONS).rows())


def _has_error(cells: pl.Series) -> pl.Series:
    texts = cells.cast(pl.String)
    return _text_lengths(texts.replace(["0", "false", "False", "none", "None"], None)) > 0


def _answer_lengths(old: pl.DataFrame, new: pl.DataFrame) -> tuple[pl.Series, pl.Series] | None:
    if "answer" in new:
        before, after = (_text_lengths(side["answer"].cast(pl.String)) for side in (old, new))
    elif "length" in new:
        before, after = (side["length"].cast(pl.Float64, strict=False) for side in (old, new))
    else:
        return None
    return before, after


def _text_lengths(texts: pl.Series) -> pl.Series:
    """The bytes in each text, and 0 for a blank one."""
    lengths = texts.str.len_bytes().fill_null(0).cast(pl.Int64)
    short = (lengths <= _MAX_BLANK_BYTES).arg_true()
    blank = texts.gather(short).str.strip_chars() == ""
    return lengths.scatter(short.filter(blank), 0)


def _far_exceeds(longer: pl.Series, shorter: pl.Series) -> pl.Series:
    return ((longer >= 2 * shorter) & (longer - shorter >= _MIN_LENGTH_CHANGE)).fill_null(False)


def _median_length_ratio(old: pl.DataFrame, new: pl.DataFrame) -> float | None:
    if new.height < 5 or not (lengths := _answer_lengths(old, new)):
        return None
    median = (lengths[1] / lengths[0].replace(0, None)).median()
    return median if isinstance(median, float) else None


def _breaks_off(old: pl.Series, new: pl.Series) -> pl.Series:
    """Whether each new answer stops in the middle; null for those that were not read.

    It does if it lacks an ending, and either is the start of the old answer, or has eight words or
    more where the old answer has an ending.
    """
    read = pl.int_range(0, len(new), -(-len(new) // _MAX_TEXTS_READ), eager=True)
    before, after = (side.gather(read).str.strip_chars_end() for side in (old, new))
    is_prefix = pl.select(pl.lit(before).str.starts_with(pl.lit(after))).to_series()
    is_start = is_prefix & (after.str.len_bytes() >= _MAX_BLANK_BYTES)
    is_prose = (after.str.count_matches(r"\s+") >= 7) & before.str.contains(_FINISHED)
    breaks_off = (is_start | is_prose) & (before != after) & ~after.str.contains(_FINISHED)
    unread = pl.repeat(None, len(new), dtype=pl.Boolean, eager=True)
    return unread.scatter(read, breaks_off.fill_null(False))
