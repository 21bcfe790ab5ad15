"""The cases that a new version fixed and broke, for a frame, a terminal and a page."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import polars as pl

from truegap.core.spec import Scale
from truegap.render.blocks import Answer, ChangedCase, Example, Examples, Explorer, Move, Score

# The most cases on a page. Beyond it, broken and fixed ones each get half, largest changes first.
LISTED = 5000
_TITLE, _PEOPLE = "Broken and fixed cases", "people"
_TEXTS = ("question", "reference", "answer", "messages", "reason", "error")
_ROW = ["_origin", "_row", "version"]


@dataclass(frozen=True, eq=False)
class Moved:
    """One metric. `every` has the `case`, `old`, `new` and `gain` of each case.

    `rows` is the table of scores, with any `_label` that people gave.
    """

    name: str
    scale: Scale
    pass_fail: bool
    every: pl.DataFrame
    rows: pl.DataFrame

    @cached_property
    def cases(self) -> pl.DataFrame:
        """The cases that changed."""
        return self.every.filter(pl.col("gain") != 0)

    @cached_property
    def answered(self) -> set[str]:
        """The versions whose answers were kept. Blanks are answers only if all of them failed."""
        if "answer" not in self.rows:
            return set()
        rows = self.rows.select("version", "score", given=pl.col("answer").is_not_null())
        gain = pl.col("score") * self.scale.direction
        worst = rows.select(gain.min()).item()
        found = rows.group_by("version").agg(kept=pl.col("given").any() | (gain.max() == worst))
        return set(found.filter("kept")["version"])

    def ordered(self) -> pl.DataFrame:
        """Broken cases and then fixed ones, the largest changes first."""
        gain = pl.col("gain")
        change = pl.when(gain < 0).then(pl.lit("broken")).otherwise(pl.lit("fixed"))
        return self.cases.with_columns(change=change).sort("change", -gain.abs(), "case")

    def text(self, score: float, single: bool) -> str:
        """`single` says that the score is no average of several."""
        if single and score in (0, 1) and self.scale.lower_is_better is False:
            return "pass" if score else "fail"
        return self.scale.unit.score(score)

    def score(self, name: str, score: float | None) -> Score:
        if score is None:
            return Score(name, "unscored")
        text = self.text(score, self.scale.pass_fail)
        return Score(name, text, {"pass": True, "fail": False}.get(text))


@dataclass(frozen=True, eq=False)
class Group:
    """A choice in one of the explorer's filters, and the changed cases that it shows."""

    filter: str
    column: str
    value: str
    cases: pl.Series


@dataclass(frozen=True, eq=False)
class ChangedCases:
    """`by` names the column of the slices. `hide` gives what to show in place of ids and names."""

    versions: tuple[str, str]
    metrics: tuple[Moved, ...]
    groups: tuple[Group, ...] = ()
    by: str | None = None
    hide: Callable[[Sequence[str]], Sequence[str]] = list

    def hiding(self, hide: Callable[[Sequence[str]], Sequence[str]]) -> "ChangedCases":
        """The same cases, for `--no-text`."""
        bare = (replace(one, rows=one.rows.drop(_TEXTS, strict=False)) for one in self.metrics)
        return replace(self, metrics=tuple(bare), hide=hide)

    def frame(self) -> pl.DataFrame:
        found = self.metrics[0].ordered().select("case", "change", "old", "new")
        return found.with_columns(
            case=pl.Series(self.hide(found["case"].to_list()), dtype=pl.String)
        )

    def examples(self) -> Examples:
        metric, questions = self.metrics[0], dict[str, str]()
        ids = metric.ordered()["case"]
        if "question" in metric.rows:
            rows = metric.rows.select("case", pl.col("question").cast(pl.String)).drop_nulls()
            questions = dict(rows.filter(pl.col("case").is_in(ids.implode())).reverse().rows())
        listed = (
            Example(
                shown,
                change,
                "good" if change == "fixed" else "bad",
                (metric.text(old, metric.pass_fail), metric.text(new, metric.pass_fail)),
                questions.get(case, ""),
            )
            for case, (shown, change, old, new) in zip(ids, self.frame().rows(), strict=True)
        )
        return Examples(_TITLE, self.versions, tuple(listed), len(ids))

    def explorer(self) -> Explorer:
        return Explorer(_TITLE, self.versions, self._load)

    def _load(self) -> tuple[list[ChangedCase], int]:
        ordered = [one.ordered() for one in self.metrics]
        every = pl.concat(ordered).unique("case", keep="first", maintain_order=True)
        # Within each kind, those that a filter picks out come first, so that none is left empty.
        wanted = pl.concat(
            [every["case"][:0], *(one.cases.head(LISTED // 20) for one in self.groups)]
        )
        turn = pl.int_range(pl.len()).over("change") * ~pl.col("case").is_in(wanted.implode())
        ids = every.filter(turn.rank("ordinal") <= LISTED)["case"]
        listed = pl.col("case").is_in(ids.implode())
        moves: dict[str, list[Move]] = {case: [] for case in ids}
        leading: dict[str, int] = {}
        for place, (metric, cases) in enumerate(zip(self.metrics, ordered, strict=True)):
            for case, old, new, gain in cases.filter(listed).drop("change").rows():
                scores = (metric.text(score, metric.pass_fail) for score in (old, new))
                moves[case].append(Move(metric.name, gain < 0, *scores))
                leading.setdefault(case, place)
        rows = self._rows(listed)
        groups = self._groups(ids, rows)
        found = [
            self._case(shown, tuple(moves[case]), groups[case], rows[case], leading[case])
            for case, shown in zip(ids, self.hide(ids.to_list()), strict=True)
        ]
        return found, every.height

    def _rows(self, listed: pl.Expr) -> dict[str, list[dict[str, Any]]]:
        """Each listed case's rows, with the score of the metric at each place under that number."""
        kept = "case", "repeat", "_label", "_slice", *_ROW, *_TEXTS
        # Suites may differ in their metrics, so no one metric need have every row.
        parts = (one.rows.select(name for name in kept if name in one.rows) for one in self.metrics)
        rows = pl.concat([part.filter(listed) for part in parts], how="diagonal_relaxed")
        rows = rows.unique(_ROW, keep="first", maintain_order=True)
        for place, metric in enumerate(self.metrics):
            scores = metric.rows.select("case", *_ROW, pl.col("score").alias(str(place)))
            scores = scores.filter(listed).drop("case").unique(_ROW)
            scores = scores.with_columns(pl.lit(True).alias(f"has {place}"))
            rows = rows.join(scores, _ROW, "left", maintain_order="left")
        found: dict[str, list[dict[str, Any]]] = {}
        for row in rows.iter_rows(named=True):
            found.setdefault(row["case"], []).append(row)
        return found

    def _groups(
        self, ids: pl.Series, rows: dict[str, list[dict[str, Any]]]
    ) -> dict[str, list[tuple[str, str]]]:
        found: dict[str, list[tuple[str, str]]] = {case: [] for case in ids}
        if self.by:
            for case, name in zip(ids, self.hide([rows[c][0]["_slice"] for c in ids]), strict=True):
                found[case].append((self.by, name))
        for group, value in zip(
            self.groups, self.hide([g.value for g in self.groups]), strict=True
        ):
            choice = f"{group.column}: {value}" if group.column else group.value
            for case in group.cases.filter(group.cases.is_in(ids.implode())):
                found[case].append((group.filter, choice))
        return found

    def _case(
        self,
        case: str,
        moves: tuple[Move, ...],
        groups: list[tuple[str, str]],
        rows: list[dict[str, Any]],
        leading: int,
    ) -> ChangedCase:
        def first(column: str) -> str:
            return next((str(row[column]) for row in rows if row.get(column)), "")

        # A broken case is best seen in the old version's best answer and the new one's worst.
        sign = self.metrics[leading].scale.direction * (-1 if moves[0].broken else 1)
        old, new = (
            tuple(self._answers([row for row in rows if row["version"] == name], leading, order))
            for name, order in zip(self.versions, (sign, -sign), strict=True)
        )
        scores = [[s for s in side[0].scores if s.name == _PEOPLE] for side in (old, new)]
        labels = tuple(own[0].text if own else "no label" for own in scores) if any(scores) else ()
        texts = first("question"), first("reference")
        return ChangedCase(case, moves, tuple(groups), *texts, old, new, labels)

    def _answers(self, rows: list[dict[str, Any]], leading: int, order: int) -> Iterator[Answer]:
        """Tries that are alike in every way are one answer."""
        if all(str(row.get("repeat")).isdecimal() for row in rows):
            rows = sorted(rows, key=lambda row: int(row["repeat"]))

        def telling(numbered: tuple[int, dict[str, Any]]) -> tuple[bool, float]:
            score = numbered[1][str(leading)]
            return score is None, order * (score or 0)

        alike: dict[Answer, list[int]] = {}
        for number, row in sorted(enumerate(rows, 1), key=telling):
            alike.setdefault(self._answer(row), []).append(number)
        return (replace(answer, tries=tuple(tries)) for answer, tries in alike.items())

    def _answer(self, row: dict[str, Any]) -> Answer:
        first, labelled = self.metrics[0], "_label" in row
        unnamed = "grader" if labelled else ""
        scores = [
            metric.score(metric.name if len(self.metrics) > 1 else unnamed, row[str(place)])
            for place, metric in enumerate(self.metrics)
            if row[f"has {place}"]
        ]
        if row.get("_label") is not None:
            scores.append(first.score(_PEOPLE, row["_label"]))
        text, *more = (
            "" if row.get(name) is None else str(row[name])
            for name in ("answer", "messages", "reason", "error")
        )
        kept = any(row["version"] in metric.answered for metric in self.metrics)
        return Answer((), tuple(scores), text if kept else None, *more)
