"""Scoring cases with the user's functions, plain or async, a few at a time.

Each call may cost money, so none is made for an answer that the results file already holds.
"""

import asyncio
import inspect
import sys
from collections.abc import Awaitable, Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextvars import copy_context
from dataclasses import dataclass
from decimal import Decimal
from functools import cache, partial
from math import isfinite
from numbers import Real
from threading import Event, Lock, Thread
from typing import Any

import numpy as np
import polars as pl

from truegap.core.cells import to_numbers
from truegap.core.messages import InputError, UserText
from truegap.core.units import counted
from truegap.run.cases import EvalCase, ResultsFile

# A function from a case to its score. It may be async.
Scorer = Callable[[Any], object]
# This many failures in a row mean a broken function or an outage, and not just hard cases.
_OUTAGE = 20
_BAR_WIDTH = 24
_LOOP_LOCK = Lock()


class RunProgress:
    """A progress bar on standard error. If `shown` is None, only in a terminal or a notebook."""

    def __init__(self, total: int, shown: bool | None) -> None:
        self.shown = (sys.stderr.isatty() or "ipykernel" in sys.modules) if shown is None else shown
        self.total, self.done, self.status = total, 0, ""
        self._width = 0

    def advance(self, calls: int = 1) -> None:
        """Count so many more `calls` as done, and redraw the bar with its `status`."""
        self.done += calls
        if self.shown:
            bar = ("#" * (_BAR_WIDTH * self.done // self.total)).ljust(_BAR_WIDTH, ".")
            line = f"[{bar}] {self.done:,}/{self.total:,} calls  {self.status}"[:79]
            print(f"\r{line.ljust(self._width)}", end="", file=sys.stderr, flush=True)
            self._width = len(line)

    def close(self) -> None:
        """End the bar's line, if it was drawn."""
        if self._width:
            print(file=sys.stderr)


@dataclass
class Runner:
    """Calls each version's function, and records its scores in the results file.

    The `seed` of the cases' order and the `budget` that sets the stopping boundary go on every
    line, so that a resumed run can keep to them.
    """

    functions: Mapping[str, Scorer]
    results_file: ResultsFile
    seed: int
    budget: int
    concurrency: int
    calls: int = 0

    def run(self, cases: Sequence[EvalCase], progress: RunProgress) -> None:
        """Score each answer to these `cases` that the file lacks, and count it in `progress`."""
        answers = [(case, version) for case in cases for version in self.functions]
        jobs = [
            partial(self._score, case, version)
            for case, version in answers
            if (case.id, version) not in self.results_file.rows
        ]
        progress.advance(len(answers) - len(jobs))
        _run_concurrently(jobs, self.concurrency, progress.advance)
        self.calls += len(jobs)

    def table(self, cases: Sequence[EvalCase]) -> pl.DataFrame:
        """The scores of these `cases`, with a row for each case and version."""
        rows = [
            (case.id, version, self.results_file.rows[case.id, version]["score"], case.cluster)
            for case in cases
            for version in self.functions
        ]
        schema = {
            "case": pl.String,
            "version": pl.String,
            "score": pl.Float64,
            "cluster": pl.String,
        }
        frame = pl.DataFrame(rows, schema=pl.Schema(schema), orient="row")
        return frame.drop("cluster") if cases[0].cluster is None else frame

    def refuse_outage(self, cases: Sequence[EvalCase], last: bool) -> None:
        """Raise `InputError` if a version's latest answers all failed, and let a rerun retry them.

        The `cases` are those run so far, in order. If they are the `last`, then even a few failures
        count, provided that every case failed.
        """
        outages = {}
        for version in self.functions:
            failed = []
            for case in reversed(cases):
                if self.results_file.rows[case.id, version]["score"] is not None:
                    break
                failed.append((case.id, version))
            if len(failed) >= _OUTAGE or (last and len(failed) == len(cases)):
                outages[version] = failed
        if outages:
            version, failed = next(iter(outages.items()))
            cause = self.results_file.rows[failed[0]].get("error", "it returned None")
            self.results_file.forget(key for keys in outages.values() for key in keys)
            raise InputError(
                f"{version} gave no score for {counted(len(failed), 'case')} in a row, so the run "
                f"was stopped. Those will be tried again. The last one: {cause}"
            )

    def _score(self, case: EvalCase, version: str) -> None:
        row: dict[str, object] = {"case": case.id, "version": version, "score": None}
        try:
            value = _call(self.functions[version], case.value)
        except Exception as error:
            row["error"] = " ".join(f"{type(error).__name__}: {error}".split())[:200]
        else:
            row["score"] = _parse_score(value, f"{version}, on case " + UserText(case.id))
        if case.cluster is not None:
            row["cluster"] = case.cluster
        self.results_file.add(
            {**row, "digest": case.digest, "seed": self.seed, "budget": self.budget}
        )


def _call(function: Scorer, case: object) -> object:
    value = function(case)
    if not inspect.isawaitable(value):
        return value
    with _LOOP_LOCK:
        loop = _event_loop()
    value, error = asyncio.run_coroutine_threadsafe(_value_or_error(value), loop).result()
    if error is not None:
        raise error
    return value


@cache
def _event_loop() -> asyncio.AbstractEventLoop:
    """An event loop in a thread of its own, because in a notebook the caller's loop is blocked.

    It is kept between runs, because an async client's open connections are tied to it.
    """
    loop = asyncio.new_event_loop()
    Thread(target=loop.run_forever, name="truegap-async", daemon=True).start()
    return loop


async def _value_or_error(pending: Awaitable[object]) -> tuple[object, BaseException | None]:
    try:
        return await pending, None
    except asyncio.CancelledError:
        return None, RuntimeError("the call was cancelled")
    except BaseException as error:
        # If a KeyboardInterrupt were raised here, it would stop the loop that other calls need.
        return None, error


def _run_concurrently(
    jobs: Sequence[Callable[[], None]], concurrency: int, done: Callable[[], None]
) -> None:
    """After an error or Ctrl-C, no new job starts. Those under way are paid for, so they finish."""
    if concurrency == 1:
        for job in jobs:
            job()
            done()
        return
    stopping = Event()

    def attempt(job: Callable[[], None]) -> None:
        try:
            if not stopping.is_set():
                job()
        except BaseException:
            stopping.set()
            raise

    with ThreadPoolExecutor(concurrency, "truegap") as pool:
        try:
            # The user's context variables, such as a tracing span, must reach their functions.
            futures = [pool.submit(copy_context().run, attempt, job) for job in jobs]
            for future in as_completed(futures):
                future.result()
                done()
        finally:
            stopping.set()


def _parse_score(value: object, where: str) -> float | None:
    if value is None:
        return None
    if isinstance(value, str):
        score: float | None = to_numbers(pl.Series([value]), lambda _: where, whole=False)[0]
        return score
    if not isinstance(value, Real | Decimal | np.bool_):
        raise InputError(
            "{}: the function returned {}. It must return the score: a number, True or False, or "
            'None for "not graded".',
            where,
            UserText(repr(value)),
        )
    return number if isfinite(number := float(value)) else None
