"""Run an eval only until its answer is clear."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from math import ceil
from typing import Any, Literal

import polars as pl

from truegap.compare import CompareOptions
from truegap.compare.comparison import Comparison, comparison
from truegap.compare.scorecard import Card
from truegap.compare.sequential import Decision, clear
from truegap.core.calls import public
from truegap.core.files import FileName
from truegap.core.messages import InputError, Note
from truegap.core.options import ScaleOption
from truegap.core.spec import Method
from truegap.core.units import Amount, counted, parse_amount, parse_count
from truegap.estimate.assemble import load, open_study
from truegap.estimate.study import Study
from truegap.estimate.verdict import judge
from truegap.render.blocks import Block, Text
from truegap.render.phrases import Verdict, gap_text, score_text
from truegap.render.result import Result
from truegap.run.calls import Runner, RunProgress, Scorer
from truegap.run.cases import Key, ResultsFile, name_cases, shuffled
from truegap.score.scoring import Scoring, scoring
from truegap.stats.estimate import Estimate

# MERGED: The result of `run_until_clear`.


@dataclass(frozen=True, kw_only=True, repr=False)
class RunResult(Result):
    """Two versions give `verdict`, `gap` and `comparison`; one gives `score` and `scoring`.

    The budget's calls are the sum of `calls`, made now; `calls_reused`, found in the results file;
    and `calls_saved`, never needed.
    """

    decision: Decision | Literal["margin_reached"]
    verdict: Verdict | None
    gap: Estimate | None
    score: Estimate | None
    cases: int
    budget: int
    calls: int
    calls_reused: int
    calls_saved: int
    results: str
    comparison: Comparison | None
    scoring: Scoring | None

    @classmethod
    def of(
        cls, found: Comparison | Scoring, cases: int, budget: int, calls: int, path: str
    ) -> "RunResult":
        two = replace(found, inputs=()) if isinstance(found, Comparison) else None
        one = replace(found, inputs=()) if isinstance(found, Scoring) else None
        decision: Decision | Literal["margin_reached"] = "budget_spent"
        if two is not None and two.sequential and two.sequential.stop:
            decision = two.sequential.decision
        elif one is not None and (margin := one.versions[0].margin) and margin.reached:
            decision = "margin_reached"
        versions = 1 if two is None else 2
        return cls(
            decision=decision,
            verdict=None if two is None else two.verdict,
            gap=None if two is None else two.gap,
            score=None if one is None else one.versions[0].score,
            cases=cases,
            budget=budget,
            calls=calls,
            calls_reused=cases * versions - calls,
            calls_saved=(budget - cases) * versions,
            results=path,
            comparison=two,
            scoring=one,
            notes=found.notes,
        )

    def body(self) -> Iterator[Block]:
        for found in self._found():
            yield from found.body()
        total = self.calls + self.calls_reused + self.calls_saved
        saving = (
            f"Stopping early saved {self.calls_saved:,} of {counted(total, 'call')} "
            f"({self.calls_saved / total:.0%})."
            if self.calls_saved
            else f"It took all {counted(total, 'call')}, so none was saved."
        )
        place = f"The scores are in {self.results}."
        if self.calls_reused:
            place += (
                f" It already held {self.calls_reused:,} of them, which were not paid for again; "
                "if a function has changed since, use a new file."
            )
        yield Text(f"{saving} {place}")

    def small_print(self) -> Iterable[str]:
        return [line for found in self._found() for line in found.small_print()]

    def _found(self) -> list[Result]:
        return [found for found in (self.comparison, self.scoring) if found is not None]


# MERGED: What ends a run: a decision between two versions, or one version's margin.


@dataclass(frozen=True)
class Goal:
    """`size` is the gap worth having for two versions, and the margin wanted for one."""

    versions: tuple[str, ...]
    given: CompareOptions
    size: Amount | None

    @classmethod
    def of(
        cls,
        versions: tuple[str, ...],
        given: CompareOptions,
        gap: Amount | None,
        margin: Amount | None,
    ) -> "Goal":
        if len(versions) == 2 and margin is not None:
            raise InputError("margin= is for one version. For two, gap= is the gain worth having.")
        if len(versions) == 1 and (margin is None or gap is not None):
            raise InputError(
                'One version runs until its score is known well enough: give margin=, as in "3%", '
                "and no gap=. To compare two, give both old= and new=."
            )
        Method.parse(given)
        size = gap if margin is None else str(margin).lstrip("±")
        if size is not None:
            parse_amount(size, "gap" if margin is None else "margin")
        return cls(versions, given, size)

    def within(self, budget: int) -> "Goal":
        return replace(self, given={**self.given, "sequential": True, "budget": budget})

    def _study(self, table: pl.DataFrame) -> Study:
        return open_study(load([table], self.given).only(self.versions), self.given)

    def look(self, table: pl.DataFrame) -> tuple[bool, str]:
        """Whether the goal is reached, and how things stand."""
        usable = table.filter(pl.col("score").is_not_null().all().over("case"))
        if usable.is_empty() or ("cluster" in usable and usable["cluster"].n_unique() < 2):
            return False, ""
        study = self._study(table)
        scale = study.scores.scale
        if len(self.versions) == 1:
            [one] = scoring([study], self.size).versions
            return bool(one.margin and one.margin.reached), score_text(one.score, scale.unit)
        found = judge(study, study.pair(*self.versions))
        worth = None if self.size is None else scale.gap(self.size, "gap")
        return clear(study, found, worth) is not None, gap_text(found.gap, scale.unit)

    def result(self, table: pl.DataFrame, budget: int, calls: int, path: str) -> RunResult:
        study, cases = self._study(table), table.height // len(self.versions)
        if len(self.versions) == 1:
            return RunResult.of(scoring([study], self.size), cases, budget, calls, path)
        return RunResult.of(
            comparison(Card.of([study], study.scores), {"gap": self.size}),
            cases,
            budget,
            calls,
            path,
        )


# MERGED: Run an eval only until its answer is clear.


_SMALLEST_BATCH = 20
_MOST_LOOKS = 50


@public("run_until_clear")
def run_until_clear(
    cases: Any,
    old: Scorer | None = None,
    new: Scorer | None = None,
    *,
    budget: int | None = None,
    gap: Amount | None = None,
    margin: Amount | None = None,
    results: FileName | None = None,
    retry_unscored: bool = False,
    names: Sequence[str] = ("old", "new"),
    case_id: Key | None = None,
    cluster: Key | None = None,
    batch: int | None = None,
    concurrency: int = 4,
    progress: bool | None = None,
    seed: int = 0,
    confidence: Amount = 0.95,
    missing: str | None = None,
    scale: ScaleOption | None = None,
    lower_is_better: bool | None = None,
) -> RunResult:
    """Score shuffled `cases` in batches, and stop as soon as the answer is clear.

    `old` and `new` are plain or async functions from a case to its score. With both, the run stops
    at better or worse, or once a gain of `gap` is ruled out. With one, it stops when the score is
    known to within `margin`. `budget` is the most cases to run; by default, all.

    Each score is appended to the file `results`, and a run that names the file again resumes it.
    A function that raises gives an unscored answer, which only `retry_unscored` pays for again.

    >>> import tempfile
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     run = run_until_clear(
    ...         range(1000), lambda n: n % 2, lambda n: n % 10 > 0, results=f"{folder}/run.jsonl"
    ...     )
    >>> run.verdict, run.calls_saved > 1500
    ('better', True)
    """
    functions = _functions(old, new, names)
    given: CompareOptions = {
        "confidence": confidence,
        "missing": missing,
        "scale": scale,
        "lower_is_better": lower_is_better,
    }
    goal = Goal.of(tuple(functions), given, gap, margin)
    named = name_cases(cases, case_id, cluster)
    limit = len(named) if budget is None else min(parse_count(budget, "budget"), len(named))
    size = None if batch is None else parse_count(batch, "batch")
    seed, workers = parse_count(seed, "seed", least=0), parse_count(concurrency, "concurrency")

    results_file = ResultsFile(results)
    # Another order would waste what is paid for, and another budget would move the boundary.
    first = next(iter(results_file.rows.values()), {"seed": seed, "budget": limit})
    runner = Runner(functions, results_file, first["seed"], first["budget"], workers)
    notes = [*runner.check_file(named)]
    if runner.seed != seed:
        message = f"The results file was begun with seed {runner.seed}, so that seed was kept."
        notes.append(Note("seed_kept", message))
    if retry_unscored:
        results_file.forget(key for key, row in results_file.rows.items() if row["score"] is None)
    goal = goal.within(runner.budget)
    order = shuffled(named, runner.seed)[:limit]
    size = size or max(_SMALLEST_BATCH, ceil(runner.budget / _MOST_LOOKS))

    bar = RunProgress(limit * len(functions), progress)
    try:
        for start in range(0, limit, size):
            done = order[: start + size]
            runner.run(done[start:], bar)
            runner.refuse_outage(done, last=len(done) == limit)
            table = runner.table(done)
            reached, bar.status = goal.look(table)
            if reached:
                break
        result = goal.result(table, limit, runner.calls, str(results_file.path))
    except BaseException as error:
        error.add_note(
            f"The scores so far are kept: resume with results={str(results_file.path)!r}."
        )
        raise
    finally:
        bar.advance(0)
        bar.close()
    rows = (results_file.rows[case.id, version] for case in done for version in functions)
    if errors := [row["error"] for row in rows if "error" in row]:
        message = f"{counted(len(errors), 'call')} raised an error. The first: {errors[0]}"
        notes.append(Note("calls_failed", message))
    return replace(result, notes=(*result.notes, *notes))


def _functions(old: Scorer | None, new: Scorer | None, names: Sequence[str]) -> dict[str, Scorer]:
    if old is None and new is None:
        raise InputError("Give old= and new=: functions that take a case and return its score.")
    present = [function for function in (old, new) if function is not None]
    if not all(map(callable, present)):
        raise InputError("old and new must be functions that take a case and return its score.")
    given = [str(name).strip() for name in ([names] if isinstance(names, str) else names)]
    if len(given) == 2 and len(present) == 1:
        given = [given[old is None]]
    if len({name.casefold() for name in given if name}) != len(present) or len(given) > 2:
        raise InputError("names must hold a different name for each function, old then new.")
    return dict(zip(given, present, strict=True))


# The name under which the package exports this result.
Run = RunResult
