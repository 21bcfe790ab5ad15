"""Scoring cases through the user's functions, without paying for any answer twice."""

import asyncio
import inspect
import sys
from collections.abc import Awaitable, Callable, Iterator, Mapping, Sequence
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
from truegap.core.messages import InputError, Message, Note, UserText, listing
from truegap.core.units import counted
from truegap.run.cases import Case, ResultsFile

# MERGED: Calling the user's functions, plain or async, a few at a time.


_STARTING = Lock()
_BAR = 24


def call(function: Callable[[Any], object], case: object) -> object:
    value = function(case)
    if not inspect.isawaitable(value):
        return value
    with _STARTING:
        loop = _loop()
    value, error = asyncio.run_coroutine_threadsafe(_outcome(value), loop).result()
    if error is not None:
        raise error
    return value


@cache
def _loop() -> asyncio.AbstractEventLoop:
    """A loop in its own thread, since a notebook's is busy running us.

    It outlives a run because an async client's open connections belong to it.
    """
    loop = asyncio.new_event_loop()
    Thread(target=loop.run_forever, name="truegap-async", daemon=True).start()
    return loop


async def _outcome(pending: Awaitable[object]) -> tuple[object, BaseException | None]:
    try:
        return await pending, None
    except asyncio.CancelledError:
        return None, RuntimeError("the call was cancelled")
    except BaseException as error:
        # Raised here, a KeyboardInterrupt would stop the loop under the other calls.
        return None, error


def run_all(jobs: Sequence[Callable[[], None]], concurrency: int, done: Callable[[], None]) -> None:
    """After an error or Ctrl-C no job starts, and those under way, being paid for, may finish."""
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
            futures = [pool.submit(copy_context().run, attempt, job) for job in jobs]
            for future in as_completed(futures):
                future.result()
                done()
        finally:
            stopping.set()


class RunProgress:
    """One line on standard error. By default it shows in a terminal or a notebook, not in a log."""

    def __init__(self, total: int, shown: bool | None) -> None:
        self.shown = (sys.stderr.isatty() or "ipykernel" in sys.modules) if shown is None else shown
        self.total, self.done, self.status = total, 0, ""
        self._width = 0

    def advance(self, calls: int = 1) -> None:
        self.done += calls
        if self.shown:
            bar = ("#" * (_BAR * self.done // self.total)).ljust(_BAR, ".")
            line = f"[{bar}] {self.done:,}/{self.total:,} calls  {self.status}"[:79]
            print(f"\r{line.ljust(self._width)}", end="", file=sys.stderr, flush=True)
            self._width = len(line)

    def close(self) -> None:
        if self._width:
            print(file=sys.stderr)


# MERGED: Scoring cases through the user's functions, without paying for any answer twice.


Scorer = Callable[[Any], object]
# This many failures in a row mean a broken function or an outage, not hard cases.
_OUTAGE = 20


@dataclass
class Runner:
    """`seed` and `budget` go on every line, so that a resumed run keeps to them."""

    functions: Mapping[str, Scorer]
    results_file: ResultsFile
    seed: int
    budget: int
    concurrency: int
    calls: int = 0

    def run(self, cases: Sequence[Case], progress: RunProgress) -> None:
        """Score whichever answers the file lacks."""
        wanted = [(case, version) for case in cases for version in self.functions]
        jobs = [
            partial(self._score, case, version)
            for case, version in wanted
            if (case.id, version) not in self.results_file.rows
        ]
        progress.advance(len(wanted) - len(jobs))
        run_all(jobs, self.concurrency, progress.advance)
        self.calls += len(jobs)

    def _score(self, case: Case, version: str) -> None:
        row: dict[str, object] = {"case": case.id, "version": version, "score": None}
        try:
            value = call(self.functions[version], case.value)
        except Exception as error:
            row["error"] = " ".join(f"{type(error).__name__}: {error}".split())[:200]
        else:
            row["score"] = _number(value, Message("{}, on case {}", version, UserText(case.id)))
        if case.cluster is not None:
            row["cluster"] = case.cluster
        self.results_file.add(
            {**row, "digest": case.digest, "seed": self.seed, "budget": self.budget}
        )

    def table(self, cases: Sequence[Case]) -> pl.DataFrame:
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

    def refuse_outage(self, cases: Sequence[Case], last: bool) -> None:
        """Stop if a version's latest answers all failed, and let a rerun try those again."""
        outages = {}
        for version in self.functions:
            failed = []
            for case in reversed(cases):
                if self.results_file.rows[case.id, version]["score"] is not None:
                    break
                failed.append((case.id, version))
            if len(failed) >= _OUTAGE or (last and len(failed) == len(cases)):
                outages[version] = failed
        for version, failed in outages.items():
            cause = self.results_file.rows[failed[0]].get("error", "it returned None")
            self.results_file.forget(key for keys in outages.values() for key in keys)
            raise InputError(
                f"{version} gave no score for {counted(len(failed), 'case')} in a row, so the run "
                f"was stopped. Those will be tried again. The last one: {cause}"
            )

    def check_file(self, cases: Sequence[Case]) -> Iterator[Note]:
        """Refuse a file whose scores are for other cases or versions under the same names."""
        known, rows = {case.id: case for case in cases}, self.results_file.rows
        versions = {version: None for _, version in rows}
        if versions.keys() - self.functions.keys() and self.functions.keys() - versions.keys():
            raise InputError(
                "{} holds the versions {}, but this run is of {}. Give the same names=, or a new "
                "file in results=.",
                self.results_file.path,
                listing(versions),
                listing(self.functions),
            )
        for (name, _), row in rows.items():
            digests = {known[name].digest, row.get("digest")} if name in known else {None}
            if len(digests) > 1 and None not in digests:
                raise InputError(
                    "Case {} has changed since {} scored it. Give it a new id, or name a new file "
                    "in results=.",
                    UserText(name),
                    self.results_file.path,
                )
        if strangers := len({name for name, _ in rows} - known.keys()):
            yield Note(
                "other_cases",
                f"The results file also holds {counted(strangers, 'case')} that this run was not "
                "given. They stay in the file, and were not used.",
            )


def _number(value: object, where: str) -> float | None:
    if value is None:
        return None
    if isinstance(value, str):
        found: float | None = to_numbers(pl.Series([value]), lambda _: where)[0]
        return found
    if not isinstance(value, Real | Decimal | np.bool_):
        raise InputError(
            "{}: the function returned {}. It must return the score: a number, True or False, or "
            'None for "not graded".',
            where,
            UserText(repr(value)),
        )
    return number if isfinite(number := float(value)) else None
