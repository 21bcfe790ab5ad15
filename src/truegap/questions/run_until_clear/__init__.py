"""Run an eval only until its answer is clear."""

from collections.abc import Sequence
from dataclasses import replace
from math import ceil
from typing import Any

from truegap.calls import public
from truegap.errors import InputError
from truegap.files import FileName
from truegap.questions.run_until_clear.calls import Progress
from truegap.questions.run_until_clear.cases import Key, name_cases, shuffled
from truegap.questions.run_until_clear.goals import Goal
from truegap.questions.run_until_clear.results_file import ResultsFile
from truegap.questions.run_until_clear.runner import Runner, Scorer
from truegap.render.blocks import Note
from truegap.results.run import Run
from truegap.spec.options.compare import CompareOptions
from truegap.spec.options.reading import ScaleOption
from truegap.units import Amount, counted, parse_count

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
) -> Run:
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

    bar = Progress(limit * len(functions), progress)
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
