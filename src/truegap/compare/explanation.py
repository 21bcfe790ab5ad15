"""From a gap to its cause: the drivers, the broken answers, and the changed cases."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal, Protocol

import polars as pl

from truegap.compare.changed_cases import ChangedCases, Group, Moved
from truegap.compare.drivers import (
    SYMPTOMS,
    Driver,
    Symptom,
    by_proxy,
    driver_blocks,
    find_drivers,
    symptom_text,
)
from truegap.compare.features import CaseColumns
from truegap.core.cases import Pairs
from truegap.core.scores import Scores
from truegap.core.units import counted
from truegap.estimate.study import Study
from truegap.render.blocks import Block, Detail, Examples, Explorer, Heading, Overview, Quotes, Text
from truegap.render.result import HIDDEN, Result

# MERGED: The part of a comparison that says why: its drivers, its broken answers, its changed
# cases.


_REASONS = 3


@dataclass(frozen=True)
class Change:
    """A case whose score changed."""

    case: str
    change: Literal["fixed", "broken"]
    old: float
    new: float


class Changes(Protocol):
    """The changed cases of each metric. They stay in their frames until an output asks."""

    def frame(self) -> "pl.DataFrame":
        """The `Change`s of the first metric, a row each."""

    def examples(self) -> Examples:
        """The same cases, for a terminal."""

    def explorer(self) -> Explorer:
        """Those of every metric, for a page."""


@dataclass(frozen=True)
class Broken:
    """The `cases` that broke on one metric, and the judge's commonest reasons with their counts.

    People labelled the new answer in `labelled` of them, and accepted it in `cleared`.
    In a typical one of those, it is `stretch` times as long as the old answer.
    """

    metric: str
    cases: int
    outnumber_fixed: bool
    reasons: Sequence[tuple[str, int]] = ()
    labelled: int = 0
    cleared: int = 0
    stretch: float | None = None

    def hiding(self, _: object) -> "Broken":
        """The same, for `--no-text`."""
        return replace(self, reasons=())


@dataclass(frozen=True, kw_only=True, repr=False)
class Explained(Result):
    """`drivers` come strongest first. `broken_answers` is what changed in the answers that broke.

    `by_proxy` says what the drivers' gaps are, where they are not what the verdict rests on.
    """

    drivers: tuple[Driver, ...] = ()
    broken_answers: tuple[Symptom, ...] = ()
    changed_cases: tuple[Change, ...] | None = None
    changes: Changes | None = field(default=None, metadata=HIDDEN, compare=False)
    breakage: Broken | None = field(default=None, metadata=HIDDEN)
    by_proxy: str = field(default="", metadata=HIDDEN)
    run_dates: tuple[str, ...] = field(default=(), metadata=HIDDEN)
    several_metrics: bool = field(default=False, metadata=HIDDEN)

    def blocks(self, text: bool = True) -> list[Block]:
        def dated(about: Overview) -> Overview:
            return replace(about, subject="\n".join(filter(None, (about.subject, *self.run_dates))))

        shown = super().blocks(text)
        return [dated(one) if text and isinstance(one, Overview) else one for one in shown]

    def why(self) -> Iterator[Block]:
        """The groups of cases that moved apart from the rest, and what went wrong in answers."""
        if drivers := [one for one in self.drivers if not one.is_slice]:
            yield Heading("Where the gap differs")
            if self.by_proxy:
                yield Text(self.by_proxy)
            yield from driver_blocks(drivers, self.several_metrics)
        if (broken := self.breakage) and (found := tuple(self._breakage(broken))):
            on = f" on {broken.metric}" if self.several_metrics else ""
            section = (Heading(f"What broke{on}"), *found)
            # A terminal stays short where the losses are not the news.
            yield Detail(section, section if broken.outnumber_fixed or self.drivers else ())

    def _breakage(self, broken: Broken) -> Iterator[Block]:
        if self.broken_answers:
            yield Text(symptom_text(self.broken_answers, broken.cases))
        if broken.cleared:
            yield Text(_misled(broken))
        if broken.reasons:
            rows = ((counted(count, "case"), text) for text, count in broken.reasons[:_REASONS])
            yield Quotes("The judge's reasons", tuple(rows))

    def case_list(self) -> Iterator[Block]:
        """The changed cases: always on a page, and elsewhere with `--show-cases`."""
        if self.changes:
            asked = (self.changes.examples(),) if self.changed_cases else ()
            yield Detail((self.changes.explorer(),), instead=asked)

    def to_frame(self) -> "pl.DataFrame":
        """The cases that `--show-cases` lists; with several metrics or no pairs, the metrics."""
        if self.several_metrics or self.changes is None:
            return super().to_frame()
        return self.changes.frame()


def _misled(broken: Broken) -> str:
    """How the grader made cases look broken that people say are not."""
    some = "all" if broken.labelled == broken.cases else f"{broken.labelled:,}"
    found = (
        f"People labelled {some} of the grader's {counted(broken.cases, 'broken case')}, and "
        f"accepted the new answer in {broken.cleared:,}, which the grader marked down."
    )
    if broken.stretch and not 0.75 < broken.stretch < 1 / 0.75:
        found += f" Those answers are typically {broken.stretch:.2g} times as long as the old ones."
    return found


# MERGED: From a gap to its cause: the drivers, the broken answers, and the changed cases.


# However low the confidence that was asked for, a scan that nobody asked for stays this strict.
_FALSE_ALARMS = 0.05


def explain(metrics: Sequence[tuple[Study, Pairs]], show_cases: bool) -> dict[str, Any]:
    """The fields of `Explained`, from each metric's counted cases, the deciding metric first."""
    study, pairs = metrics[0]
    fields: dict[str, Any] = {"several_metrics": len(metrics) > 1}
    fields["run_dates"] = tuple(_run_dates(study.scores))
    if study.scores.aggregated or not pairs.paired:
        return fields
    moved = tuple(_moved(*metric) for metric in metrics)
    drivers = list(_drivers(metrics))
    groups = [
        Group("Driver", one.column, one.value, cases) for one, cases in drivers if not one.is_slice
    ]
    # The first metric that lost more cases than it won is the one to explain.
    worst = next((one for one in moved if int(one.every["gain"].sign().sum()) < 0), moved[0])
    versions = pairs.old.version, pairs.new.version
    fields |= _breakage(worst, versions, groups)
    by = study.design.by and {v: k for k, v in study.scores.names.items()}.get(study.design.by)
    changes = ChangedCases(versions, moved, tuple(groups), by or study.design.by)
    if show_cases:
        fields["changed_cases"] = tuple(Change(*row) for row in changes.frame().iter_rows())
    return fields | {
        "drivers": tuple(driver for driver, _ in drivers),
        "by_proxy": by_proxy(study),
        "changes": changes,
    }


def _run_dates(scores: Scores) -> Iterator[str]:
    """When each version ran, where the input says so in a way that has one reading."""
    if "date" in scores.frame:
        for version in scores.versions:
            first = (scores.frame["version"] == version).arg_max()
            if day := re.match(r"\d{4}-\d\d-\d\d", str(scores.frame["date"][first or 0])):
                yield f"{version} ran on {day[0]}"


def _moved(study: Study, pairs: Pairs) -> Moved:
    scores, old, new = study.scores, pairs.old.frame, pairs.new.frame
    gain = study.changes(pairs) * scores.scale.direction
    cases = pl.DataFrame(
        {"case": old["case"], "old": old["score"], "new": new["score"], "gain": gain}
    )
    rows = scores.frame
    if (labels := _labels(study)) is not None:
        rows = rows.with_columns(_label=labels)
    return Moved(scores.metric.name, scores.scale, pairs.pass_fail, cases, rows)


def _labels(study: Study) -> pl.Series | None:
    if not study.corrected:
        return None
    from truegap.estimate.correction import LabelCorrection

    found = study.estimator
    return found.labels.arrays.labels.values if isinstance(found, LabelCorrection) else None


def _drivers(metrics: Sequence[tuple[Study, Pairs]]) -> Iterator[tuple[Driver, pl.Series]]:
    """Each driver, and those of its cases that changed."""
    for study, pairs in metrics:
        # Only a mean is made of its groups' gaps. Cases that have no recall cannot drive it.
        if not study.estimator.averages:
            continue
        scored = {study.scores.find(other.scores.metric.name) for other, _ in metrics}
        alpha = min(study.method.alpha, _FALSE_ALARMS) / len(metrics)
        for driver, inside in find_drivers(study, CaseColumns(study.scores, pairs, scored), alpha):
            changed = (pairs.differences != 0) & pl.Series(inside)
            yield driver, pairs.old.frame["case"].filter(changed)


def _breakage(metric: Moved, versions: tuple[str, str], groups: list[Group]) -> dict[str, Any]:
    """What the broken cases have in common. Each finding is added to the explorer's `groups`."""
    columns = [*text_columns(metric.rows), *({"_label"} & set(metric.rows.columns))]
    if not columns or (broken := metric.cases.filter(pl.col("gain") < 0)["case"]).is_empty():
        return {}
    rows = metric.rows.select("case", "version", "score", *columns)
    rows = rows.filter(pl.col("case").is_in(broken.implode()))
    if not metric.answered.issuperset(versions):
        rows = rows.drop("answer", strict=False)
    gain = pl.col("score") * metric.scale.direction
    # Of several tries, the old version's best is set against the new one's worst.
    old, new = (
        rows.filter(version=name)
        .sort("case", gain * sign, nulls_last=True, maintain_order=True)
        .unique("case", keep="first", maintain_order=True)
        for name, sign in zip(versions, (-1, 1), strict=True)
    )
    marks = marked(old, new)
    found = common(marks)
    groups += (
        Group("New answer", "", SYMPTOMS[one.change], new["case"].filter(marks[one.change]))
        for one in found
    )
    outnumber = 2 * len(broken) > metric.cases.height
    summary = Broken(metric.name, len(broken), outnumber, reasons(new))
    if "_label" in new:
        # With pass/fail, what matters is whether people passed the new answer.
        before = old["score"] if metric.pass_fail else old["_label"].fill_null(old["score"])
        held = (new["_label"] - before) * metric.scale.direction >= 0
        groups.append(Group("People", "", "accept the new answer", new["case"].filter(held)))
        groups.append(Group("People", "", "agree with the grader", new["case"].filter(~held)))
        stretch = _stretch(old.filter(held), new.filter(held))
        summary = replace(summary, labelled=held.count(), cleared=int(held.sum()), stretch=stretch)
    return {"broken_answers": found, "breakage": summary}


def _stretch(old: pl.DataFrame, new: pl.DataFrame) -> float | None:
    """How many times as long the new answer typically is, where there are enough to say."""
    if new.height < 5 or not (lengths := sizes(old, new)):
        return None
    middle = (lengths[1] / lengths[0].replace(0, None)).median()
    return middle if isinstance(middle, float) else None


# MERGED: What changed in the answers that broke, and what the judge said of them.


# Lengths cost nothing to count, but the texts of a large log stay on disk unless they are read.
MOST_READ = 300
_STOP_REASON = re.compile(r"(?i)(^|\W)(finish|stop)[ _]?reason$")
_OUT_OF_TOKENS = ["length", "max_tokens", "max_output_tokens", "model_length"]
# The end of a sentence, a bracket or a block of code, with any quotes or emphasis after it.
_FINISHED = r"""([.!?。！？…)\]}>]|```)["'”’*_\s]*$"""
# In bytes: a shorter answer may well be blank, and a smaller change in length is not "far".
_BLANK, _FAR = 12, 20


def text_columns(frame: pl.DataFrame) -> list[str]:
    """The columns that say something of an answer."""
    known = ("answer", "length", "error", "reason")
    return [name for name in frame.columns if name in known or _STOP_REASON.search(name)]


def marked(old: pl.DataFrame, new: pl.DataFrame) -> pl.DataFrame:
    """For broken cases, row for row: a column for each symptom, null where it was not looked for.

    A case has only the first symptom that fits it.
    """
    found = {name: pl.repeat(False, new.height, eager=True) for name in SYMPTOMS}
    if "error" in new:
        found["errored"] = _has(new["error"]) & ~_has(old["error"])
    for name in filter(_STOP_REASON.search, new.columns):
        stopped = new[name].cast(pl.String).str.to_lowercase().is_in(_OUT_OF_TOKENS)
        found["cut_short"] |= stopped.fill_null(False)
    if lengths := sizes(old, new):
        before, after = lengths
        found["empty"] = ((after == 0) & (before > 0)).fill_null(False)
        found["far_longer"] = ((after >= 2 * before) & (after - before >= _FAR)).fill_null(False)
        found["far_shorter"] = ((before >= 2 * after) & (before - after >= _FAR)).fill_null(False)
    if lengths and "answer" in new and not found["cut_short"].any():
        found["cut_short"] = _cut_short(*(side["answer"].cast(pl.String) for side in (old, new)))
    earlier = pl.repeat(False, new.height, eager=True)
    for name, fits in found.items():
        found[name] = (fits & ~earlier).zip_with(fits.is_not_null(), fits)
        earlier |= fits.fill_null(False)
    return pl.DataFrame(found)


def common(marks: pl.DataFrame) -> tuple[Symptom, ...]:
    """A change of length is told only where it is common, and mostly goes one way."""
    counts = {name: int(marks[name].sum()) for name in SYMPTOMS}
    longer, shorter = counts["far_longer"], counts["far_shorter"]
    for name, opposite in (("far_longer", shorter), ("far_shorter", longer)):
        if counts[name] < max(marks.height / 5, 2 * opposite, 2):
            counts[name] = 0
    return tuple(
        Symptom(name, count, marks[name].count()) for name, count in counts.items() if count
    )


def reasons(new: pl.DataFrame) -> tuple[tuple[str, int], ...]:
    """The judge's reasons for the first broken answers, the commonest first."""
    if "reason" not in new:
        return ()
    given = new["reason"].head(MOST_READ).cast(pl.String).str.strip_chars().replace("", None)
    counts = given.drop_nulls().to_frame().group_by("reason", maintain_order=True).len()
    return tuple(counts.sort("len", descending=True, maintain_order=True).head(10).rows())


def _has(cells: pl.Series) -> pl.Series:
    text = cells.cast(pl.String)
    return _length(text.replace(["0", "false", "False", "none", "None"], None)) > 0


def _length(text: pl.Series) -> pl.Series:
    """The bytes in each text, and 0 for a blank one."""
    size = text.str.len_bytes().fill_null(0).cast(pl.Int64)
    short = (size <= _BLANK).arg_true()
    blank = text.gather(short).str.strip_chars() == ""
    return size.scatter(short.filter(blank), 0)


def sizes(old: pl.DataFrame, new: pl.DataFrame) -> tuple[pl.Series, pl.Series] | None:
    """The length of each old and each new answer, where they are known."""
    if "answer" in new:
        return _length(old["answer"].cast(pl.String)), _length(new["answer"].cast(pl.String))
    if "length" in new:
        before, after = (side["length"].cast(pl.Float64, strict=False) for side in (old, new))
        return before, after
    return None


def _cut_short(old: pl.Series, new: pl.Series) -> pl.Series:
    """Whether a new answer of several words breaks off, where the old one came to an end."""
    read = pl.int_range(0, len(new), -(-len(new) // MOST_READ), eager=True)
    before, after = (side.gather(read).str.strip_chars_end() for side in (old, new))
    prefix = pl.select(pl.lit(before).str.starts_with(pl.lit(after))).to_series()
    begun = prefix & (after.str.len_bytes() >= _BLANK)
    wordy = (after.str.count_matches(r"\s+") >= 7) & before.str.contains(_FINISHED)
    cut = (begun | wordy) & (before != after) & ~after.str.contains(_FINISHED)
    unread = pl.repeat(None, len(new), dtype=pl.Boolean, eager=True)
    return unread.scatter(read, cut.fill_null(False))
