"""promptfoo: JSON and JSON Lines."""

from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

import polars as pl

from truegap.formats.files.json_stream import JsonStream
from truegap.formats.harnesses.log import Log, case_from, digest, only, short
from truegap.formats.records import encodable, text
from truegap.formats.source import Source
from truegap.formats.table import Reported, RunInfo, Table

_ERROR = 2
_HEADER = ("evalId", "results.timestamp")
# Assertions whose value is the answer that was expected.
_EXPECTING = ("equals", "contains", "icontains", "similar", "factuality")


def read(source: Source) -> Table:
    stream = JsonStream(source)
    header: dict[str, Any] = {}
    return _read(source, stream, stream.records(["results.results"], _HEADER, header), header)


def read_lines(source: Source) -> Table:
    stream = JsonStream(source)
    return _read(source, stream, stream.values(), {})


def _read(source: Source, stream: JsonStream, rows: Iterator[Any], header: dict[str, Any]) -> Table:
    log = Promptfoo(source)
    with log.reading(lambda: stream.where):
        for row in rows:
            _add(log, row)
        return log.finish(header.get("evalId"), header.get("results.timestamp"))


def _add(log: "Promptfoo", row: dict[str, Any]) -> None:
    test, response = row.get("testCase") or {}, row.get("response") or {}
    provider, usage = row["provider"], response.get("tokenUsage") or {}
    error = _error(row)
    # A cached answer costs nothing and takes no time, which says nothing about the version.
    timed = not (error or response.get("cached"))
    expected = [
        check.get("value") for check in test.get("assert") or () if check.get("type") in _EXPECTING
    ]
    metadata = {**(row.get("metadata") or {}), **(test.get("metadata") or {})}
    log.answer(
        (int(row["promptIdx"]), provider.get("label") or provider["id"], row["prompt"]["label"]),
        test.get("description") or row.get("description"),
        test.get("vars") or row.get("vars") or {},
        {**(row.get("namedScores") or {}), "success": row["success"], "score": row.get("score")},
        error,
        {key: value for key, value in metadata.items() if not key.startswith("_")},
        repeat=row.get("repeatIndex"),
        reference=only(expected),
        answer=response.get("output"),
        cost=row.get("cost") if timed else None,
        latency=row["latencyMs"] / 1000 if timed and row.get("latencyMs") is not None else None,
        input_tokens=usage.get("prompt"),
        output_tokens=usage.get("completion"),
    )


def _error(row: dict[str, Any]) -> Any:
    """`error` is also filled for an ordinary failure, and a grader's error looks like one."""
    grading = row.get("gradingResult")
    if row.get("failureReason") == _ERROR or (row.get("error") and not grading):
        return row.get("error") or "error"
    for part in (grading or {}).get("componentResults") or ():
        if (part.get("metadata") or {}).get("graderError"):
            return part.get("reason") or "the grader failed"
    return None


class Promptfoo(Log):
    """A version is a column of promptfoo's results: its place, its provider and its prompt."""

    def __init__(self, source: Source) -> None:
        super().__init__(source, "promptfoo")
        self._columns: dict[tuple[int, str, str], int] = {}
        self._runs: Counter[int] = Counter()
        self._passes: Counter[int] = Counter()

    def answer(
        self,
        column: tuple[int, str, str],
        description: object,
        variables: Mapping[str, Any],
        scores: Mapping[str, Any],
        error: object,
        metadata: Mapping[str, Any],
        **fields: Any,
    ) -> None:
        given = {
            name: text(value) or ""
            for name, value in sorted(variables.items())
            if not name.startswith("_") and name != "sessionId" and value not in (None, "")
        }
        lines = [f"{name}: " * (len(given) > 1) + value for name, value in given.items()]
        question = "\n".join(lines)
        place = self._columns.setdefault(column, len(self._columns))
        self._runs[place] += 1
        self._passes[place] += scores["success"] is True
        self.add(
            short(description) or case_from(question),
            dict.fromkeys(scores) if error else scores,
            {**given, **metadata} if len(given) > 1 else metadata,
            version=place,
            question=question or None,
            content=digest(question) if question else None,
            error=error,
            **fields,
        )

    def finish(self, run_id: str | None = None, date: str | None = None) -> Table:
        names = _names(sorted(self._columns))
        several = len(names) > 1
        why = "it counts errors as failures, and pools repeats"
        reported = tuple(
            Reported(
                "success",
                self._passes[place] / self._runs[place],
                why,
                {"version": names[column]} if several else {},
            )
            for column, place in self._columns.items()
        )
        model = None if several else next(iter(names.values()), None)
        table = self.table(RunInfo(model, None, run_id, date), "success", reported=reported)
        roles = dict(table.roles)
        if not several:
            return replace(table, frame=table.frame.drop(roles.pop("version")), roles=roles)
        # Rows are in the order in which they finished, and versions are shown in their own.
        places = [str(self._columns[column]) for column in names]
        version = table.frame[roles["version"]]
        order = version.cast(pl.Enum(places)).to_physical().to_frame("place").with_row_index()
        rows = order.sort("place", "index")["index"]
        frame = table.frame.with_columns(version.replace_strict(places, list(names.values())))
        return replace(table, frame=frame[rows], locate=lambda row: table.locate(rows[row]))


def _names(columns: list[tuple[int, str, str]]) -> dict[tuple[int, str, str], str]:
    """Each version by what sets it apart. A prompt with no label goes by its own text."""
    providers, prompts = ({column[part] for column in columns} for part in (1, 2))
    names = {}
    for place, provider, prompt in columns:
        label = short(" ".join(prompt.split()), 40) or ""
        if len(columns) == 1:
            parts = [provider if "{{" in prompt or len(prompt) > 40 else label]
        else:
            parts = [provider] * (len(providers) > 1) + [label] * (len(prompts) > 1)
        names[place, provider, prompt] = encodable(" / ".join(parts).strip() or provider)
    used = Counter(name.casefold() for name in names.values())
    return {
        column: name + f" ({place + 1})" * (used[name.casefold()] > 1)
        for place, (column, name) in enumerate(names.items())
    }
