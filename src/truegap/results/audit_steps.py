"""The results of the steps of an audit: drawing, exporting, importing and changing the rubric."""

import shlex
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from truegap.render.blocks import Block, Command, Grid, Headline, Text
from truegap.results.base import HIDDEN, Result
from truegap.units import Unit, counted, level


def audit_command(step: str, *words: str) -> Command:
    return Command(shlex.join(["truegap", "audit", step, *words]))


def _joined(words: Sequence[str], last: str) -> str:
    return f" {last} ".join(filter(None, [", ".join(words[:-1]), words[-1]]))


def _what_raters_see(shown: Sequence[str], code_names: Mapping[str, str]) -> Iterator[Text]:
    unseen = {"answer": "the answer's text", "version": "the version"}
    if "first answer" in shown and "case" not in shown:
        del unseen["answer"]
    hidden = [*(words for name, words in unseen.items() if name not in shown), "the grader's score"]
    yield Text(
        f"Raters will see: {_joined(shown, 'and')}. They will not see {_joined(hidden, 'or')}."
    )
    if code_names:
        key = " and ".join(f"{name} is {version}" for name, version in code_names.items())
        yield Text(
            f"They look each answer up by its case and code name: {key}. To keep them blind, give "
            "them the answers under the code names. Or draw with --show version."
        )


@dataclass(frozen=True)
class DrawnStratum:
    """Of the `cases` of which the `grader` said this, `drawn` are to be labelled."""

    slice: str | None
    grader: str
    cases: int
    drawn: int


@dataclass(frozen=True, kw_only=True, repr=False)
class Drawn(Result):
    """One round, with `answers` to label, and `answers_reused` that need no label of their own.

    `expected_width` assumes the error rates given or, for ratings, the `scatter`.
    """

    file: str
    versions: tuple[str, ...]
    round: int
    cases: int
    answers: int
    answers_reused: int
    total_cases: int
    pairs: bool
    identical: int
    shown: tuple[str, ...]
    code_names: Mapping[str, str]
    strata: tuple[DrawnStratum, ...]
    expected_width: float
    confidence: float
    false_fail: float | None
    false_pass: float | None
    scatter: float | None
    seed: int
    unit: Unit = field(metadata=HIDDEN)

    def body(self) -> Iterator[Block]:
        size, later = self.unit.size, self.total_cases > self.cases
        yield Headline(
            "DRAWN",
            f"{counted(self.cases, 'more case' if later else 'case')}, "
            f"{counted(self.answers, 'pair' if self.pairs else 'answer')} to label, in {self.file}",
        )
        rows = [(o.slice or "", o.grader, f"{o.cases:,}", f"{o.drawn:,}") for o in self.strata]
        first = 0 if any(one.slice for one in self.strata) else 1
        header = ("slice", "the grader", "cases", "drawn")
        yield Grid(header[first:], tuple(row[first:] for row in rows), "llrr"[first:])
        if self.answers_reused:
            reused = counted(self.answers_reused, "drawn answer")
            yield Text(f"Labels are reused for {reused}: the same answer is labelled only once.")
        if self.identical:
            yield Text(f"Skipped {counted(self.identical, 'case')} with two identical answers.")
        estimate = "gap" if len(self.versions) == 2 else "score"
        if self.scatter is None:
            assumed = (
                f"the grader fails {self.false_fail:.0%} of correct answers and passes "
                f"{self.false_pass:.0%} of wrong ones"
            )
        else:
            assumed = f"people differ from the grader by about {size(self.scatter)}"
        yield Text(
            f"With {f'all {self.total_cases:,} cases' if later else 'these'} labelled, expect a "
            f"{level(self.confidence)} interval for the "
            f"{'win rate' if self.pairs else estimate} about {size(self.expected_width)} "
            f"wide, if {assumed}."
        )
        if not self.answers:
            return
        yield from _what_raters_see(self.shown, self.code_names)
        yield Text("Label them in a browser, or in a spreadsheet:")
        yield audit_command("label", self.file, "--rater", "NAME")
        yield audit_command("export", self.file, "sheet.xlsx")

    def frame_rows(self) -> Iterable[object]:
        return self.strata

    def small_print(self) -> Iterable[str]:
        return [f"Drawn at random within each row, seed {self.seed}."]


@dataclass(frozen=True, kw_only=True, repr=False)
class Exported(Result):
    """A blind sheet of `rows` answers, or the `history` of the labels."""

    file: str
    sheet: str
    rows: int
    history: bool
    shown: tuple[str, ...] = field(metadata=HIDDEN)
    code_names: Mapping[str, str]
    allowed: str = field(metadata=HIDDEN)
    rater: str | None = field(metadata=HIDDEN)
    # The file that an offline page saves; None for a sheet.
    labels_file: str | None = field(metadata=HIDDEN)
    pairs: bool = field(metadata=HIDDEN)

    def body(self) -> Iterator[Block]:
        what = "pair to label" if self.pairs else "answer to label"
        what = "line of history" if self.history else what
        yield Headline(
            "EXPORTED", f"{counted(self.rows, what, what.replace(' ', 's ', 1))}, in {self.sheet}"
        )
        if self.rows and not self.history:
            yield from _what_raters_see(self.shown, self.code_names)
            if self.labels_file:
                yield Text("Send it to a rater. It opens in any browser, and saves a file. Then:")
            else:
                yield Text(f'In the column "label", write {self.allowed}. Then:')
            filled = self.labels_file or self.sheet
            yield audit_command("import", self.file, filled, "--rater", self.rater or "NAME")


@dataclass(frozen=True, kw_only=True, repr=False)
class Imported(Result):
    """The rows of a sheet that `added` a label, `changed` one, were `unchanged`, or `blank`."""

    file: str
    rater: str
    added: int
    changed: int
    unchanged: int
    blank: int

    def body(self) -> Iterator[Block]:
        parts = (
            (self.changed, "changed"),
            (self.unchanged, "already there"),
            (self.blank, "left blank"),
        )
        rest = "".join(f", {count:,} {what}" for count, what in parts if count)
        yield Headline("IMPORTED", f"{counted(self.added, 'new label')} by {self.rater}{rest}")
        yield Text("See how the grader did:")
        yield audit_command("report", self.file)


@dataclass(frozen=True, kw_only=True, repr=False)
class RubricInForce(Result):
    """`to_regrade` answers have labels under other versions only."""

    version: int
    text: str
    to_regrade: int

    def body(self) -> Iterator[Block]:
        queued = f"{counted(self.to_regrade, 'answer')} to regrade"
        yield Headline(
            f"RUBRIC {self.version}", f"is in force; {queued}" if self.to_regrade else "is in force"
        )
        yield from (Text(line) for line in self.text.splitlines() if line.strip())
