"""Scoring cases through the user's functions, without paying for any answer twice."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from decimal import Decimal
from functools import partial
from math import isfinite
from numbers import Real
from typing import Any

import numpy as np
import polars as pl

from truegap.errors import InputError, listing, quoted
from truegap.formats.numbers import to_numbers
from truegap.questions.run_until_clear.calls import Progress, call, run_all
from truegap.questions.run_until_clear.cases import Case
from truegap.questions.run_until_clear.results_file import ResultsFile
from truegap.render.blocks import Note
from truegap.units import counted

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

    def run(self, cases: Sequence[Case], progress: Progress) -> None:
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
            row["score"] = _number(value, f"{version}, on case {quoted(case.id)}")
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
                f"{self.results_file.path} holds the versions {listing(versions)}, but this run "
                f"is of {listing(self.functions)}. Give the same names=, or a new file in results=."
            )
        for (name, _), row in rows.items():
            digests = {known[name].digest, row.get("digest")} if name in known else {None}
            if len(digests) > 1 and None not in digests:
                raise InputError(
                    f"Case {quoted(name)} has changed since {self.results_file.path} scored it. "
                    "Give it a new id, or name a new file in results=."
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
            f"{where}: the function returned {quoted(repr(value))}. It must return the score: a "
            'number, True or False, or None for "not graded".'
        )
    return number if isfinite(number := float(value)) else None
