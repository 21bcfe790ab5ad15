"""Read promptfoo's results, as JSON, JSON Lines or CSV.

One file holds several versions side by side: each is a provider with a prompt. A test has no id, so
a case is known by its description, or else by its variables.
"""

import json
import re
from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from typing import Any, NamedTuple

import polars as pl

from truegap.core.messages import InputError
from truegap.formats.json_stream import JsonStream
from truegap.formats.log_builder import (
    LogBuilder,
    abbreviated,
    case_id_from,
    content_hash,
    conversation,
    is_chat,
    joined_reasons,
    unwrapped,
)
from truegap.formats.records import cell_text, encodable
from truegap.formats.source import Source
from truegap.formats.table import LogHeader, ReportedMean, Table

_HEADER_KEYS = ("evalId", "results.timestamp", "results.prompts", "results.stats")
# The values of a row's `failureReason`.
_ASSERTION_FAILED, _ERROR = 1, 2
# Assertions whose value is the reference answer.
_REFERENCE_ASSERTIONS = ("equals", "contains", "icontains", "similar", "factuality")
_STOCK_REASONS = ("Assertion passed", "All assertions passed", "No assertions")
_CSV_STATUSES = {"PASS": True, "FAIL": False}
_CSV_VERSION_HEADING = re.compile(r"(?s)\[(.*?)\] ?(.*)")
_OLDER_CSV_CELL = re.compile(
    r"(?s)\[(PASS|FAIL|ERROR)\]\s*(?:\((-?[\d.]+)(?:, ([^\n]*?))?\))?\s*(.*)"
)
_OLDER_CSV_REASON = re.compile(r"\s*^(?:Pass|Fail) Reason: ", re.MULTILINE)
_TEMPLATE_VARIABLE = re.compile(r"\{\{\s*(\w+)\s*\}\}")


class _ResultColumn(NamedTuple):
    """A column of promptfoo's table of results, which is one version."""

    position: int
    provider: str
    prompt: str


def read_json(source: Source) -> Table:
    """Read `source`, a whole eval as one JSON object."""
    first = next(JsonStream(source).records(["results.results"], (), {}), None)
    # The older layout's table comes after the rows, so it needs a pass of its own.
    older = _OlderLayout(source) if isinstance(first, dict) and "promptIdx" not in first else None
    stream = JsonStream(source)
    header: dict[str, Any] = {}
    rows = stream.records(["results.results"], _HEADER_KEYS, header)
    return _read_rows(source, stream, map(older.upgrade, rows) if older else rows, header)


def read_json_lines(source: Source) -> Table:
    """Read `source`, which holds only the rows of results, as lines or as a list."""
    stream = JsonStream(source)
    return _read_rows(source, stream, stream.values(), {})


def read_csv(source: Source, cells: Table) -> Table:
    """Read the CSV file `source`, whose plain table is `cells`.

    Its columns are the description and the variables, and then a block for each version. If there
    is no such block, `cells` is returned as it is.
    """
    # In the plain table, a heading that recurs has been given a number.
    headings = [re.sub(r" \(\d+\)$", "", name) for name in cells.frame.columns]
    columns = [
        _ResultColumn(index, match[1], match[2])
        for index, heading in enumerate(headings[:-1])
        if headings[index + 1] == "Status" and (match := _CSV_VERSION_HEADING.fullmatch(heading))
    ]
    if not columns:
        return cells
    log = _PromptfooBuilder(source)
    first_block, *ends = [*(column.position for column in columns), len(headings)]
    with log.parsing():
        for row in cells.frame.iter_rows():
            variables = dict(zip(headings[:first_block], row, strict=False))
            description = variables.pop("Description", None)
            for column, end in zip(columns, ends, strict=True):
                start = column.position
                block = dict(zip(headings[start:end], row[start:end], strict=True))
                status = (block["Status"] or "").strip().upper()
                scores = {
                    heading.removeprefix("Metric: "): cell
                    for heading, cell in block.items()
                    if heading.startswith("Metric: ")
                }
                scores["success"] = _CSV_STATUSES.get(status, status)
                scores["score"] = block.get("Score")
                error = (row[start] or "error") if status == "ERROR" else None
                reason = block.get("Grader Reason")
                log.add_result(
                    column,
                    description,
                    variables,
                    scores,
                    error,
                    metadata={},
                    answer=None if error else row[start],
                    reason=None if error or reason in _STOCK_REASONS else reason,
                )
        return log.build_versions()


def read_older_csv(source: Source, cells: Table) -> Table | None:
    """Read the CSV file in which a version has one column, with cells such as `[PASS] (1.00)`.

    Returns None if the plain table `cells` has no such column.
    """
    columns = []
    for index, column in enumerate(cells.frame):
        heading = re.sub(r" \(\d+\)$", "", column.name)
        if not _OLDER_CSV_CELL.match(next(filter(None, column), "")):
            continue
        if match := _CSV_VERSION_HEADING.fullmatch(heading):
            columns.append(_ResultColumn(index, match[1], match[2]))
        with suppress(ValueError, AttributeError):
            prompt = json.loads(heading)
            label = _prompt_label(prompt) or prompt.get("raw") or ""
            columns.append(_ResultColumn(index, str(prompt.get("provider") or ""), str(label)))
    if not columns:
        return None
    log = _PromptfooBuilder(source)
    with log.parsing():
        for row in cells.frame.iter_rows():
            variables = dict(zip(cells.frame.columns[: columns[0].position], row, strict=False))
            description = variables.pop("Description", None)
            for version in columns:
                cell = row[version.position] or ""
                match = _OLDER_CSV_CELL.match(cell)
                status, score, named, text = match.groups() if match else ("ERROR", None, "", cell)
                pairs = (pair.rpartition(": ") for pair in (named or "").split(", ") if pair)
                scores = {name: value for name, _, value in pairs}
                scores |= {"success": status == "PASS", "score": score}
                answer, reason, *_ = [*_OLDER_CSV_REASON.split(text), None]
                error = (text or "error") if status == "ERROR" else None
                log.add_result(
                    version,
                    description,
                    variables,
                    scores,
                    error,
                    metadata={},
                    answer=None if error else answer,
                    reason=None if error or reason in _STOCK_REASONS else reason,
                )
        return replace(log.build_versions(), ordered=True)


class _PromptfooBuilder(LogBuilder):
    """Collects the results of all versions, which can be named only once all have been seen."""

    def __init__(self, source: Source) -> None:
        super().__init__(source, "promptfoo")
        # Until they have names, versions are numbered in the order in which they appear.
        self._numbers: dict[_ResultColumn, int] = {}
        self._results: Counter[int] = Counter()
        self._passes: Counter[int] = Counter()
        self.higher_is_better = {"success", "score"}
        self.has_positional_ids = False

    def add_result(
        self,
        column: _ResultColumn,
        description: object,
        variables: Mapping[str, Any],
        scores: Mapping[str, Any],
        error: object,
        metadata: Mapping[str, Any],
        **fields: Any,
    ) -> None:
        inputs = {
            name: cell_text(value) or ""
            for name, value in sorted(variables.items())
            if not name.startswith("_") and name != "sessionId" and value not in (None, "")
        }
        lines = [f"{name}: {value}" if len(inputs) > 1 else value for name, value in inputs.items()]
        question = "\n".join(lines)
        fields.setdefault("content", content_hash(question) if question else None)
        number = self._numbers.setdefault(column, len(self._numbers))
        self._results[number] += 1
        self._passes[number] += scores["success"] is True
        self.add(
            abbreviated(description) or case_id_from(question),
            dict.fromkeys(scores) if error else scores,
            {**inputs, **metadata} if len(inputs) > 1 else metadata,
            version=number,
            question=question or None,
            error=error,
            **fields,
        )

    def build_versions(self, run_id: str | None = None, date: str | None = None) -> Table:
        names = _version_names(sorted(self._numbers))
        several = len(names) > 1
        means = tuple(
            ReportedMean(
                "success",
                self._passes[number] / self._results[number],
                "it counts errors as failures, and pools repeats",
                {"version": names[column]} if several else {},
            )
            for column, number in self._numbers.items()
        )
        if self.has_positional_ids:
            self.note(
                "positional_ids",
                "Some tests have neither variables nor a description, so they may pair wrongly if "
                "the list of tests changes. Give each test a description.",
            )
        model = None if several else next(iter(names.values()), None)
        table = self.build(
            LogHeader(model, id=run_id, date=date),
            "success",
            higher_is_better=tuple(sorted(self.higher_is_better)),
            reported=means,
        )
        roles = dict(table.roles)
        if not several:
            return replace(table, frame=table.frame.drop(roles.pop("version")), roles=roles)
        # Rows were logged as they finished. Sort them so that versions appear in promptfoo's order.
        numbers = [str(self._numbers[column]) for column in names]
        version = table.frame[roles["version"]]
        ranks = version.cast(pl.Enum(numbers)).to_physical().to_frame("rank").with_row_index()
        rows = ranks.sort("rank", "index")["index"]
        frame = table.frame.with_columns(version.replace_strict(numbers, list(names.values())))
        return table.with_rows(rows, frame[rows])


class _OlderLayout:
    """With `results.version` 2, rows lack their test and their column. Only the table has those."""

    def __init__(self, source: Source) -> None:
        stream = JsonStream(source)
        header: dict[str, Any] = {}
        with LogBuilder(source, "promptfoo").parsing(lambda: stream.where):
            self._tests: dict[str, dict[str, Any]] = {}
            for line in stream.records(["results.table.body"], ["results.table.head"], header):
                test = line.get("test") or {}
                key = content_hash(test.get("vars") or {})
                # If two tests have the same variables, a row could belong to either.
                self._tests[key] = test if self._tests.get(key, test) == test else {}
            prompts = header.get("results.table.head", {}).get("prompts", ())
            columns = [(prompt.get("provider"), _prompt_label(prompt)) for prompt in prompts]
            self._positions = {column: position for position, column in enumerate(columns)}
        if len(self._positions) < len(columns):
            raise InputError(
                f"{source.name} has two versions with the same provider and prompt, and its rows "
                "do not say which is which. Give each provider a label, and run it again."
            )

    def upgrade(self, row: dict[str, Any]) -> dict[str, Any]:
        """The `row` as the current layout has it."""
        provider, label = row["provider"], _prompt_label(row["prompt"])
        column = (provider.get("label") or provider["id"], label)
        variables = row.get("vars") or {}
        return row | {
            "promptIdx": self._positions.setdefault(column, len(self._positions)),
            "prompt": {**row["prompt"], "label": label},
            "testCase": {**self._tests.get(content_hash(variables), {}), "vars": variables},
        }


def _prompt_label(prompt: dict[str, Any]) -> Any:
    return prompt.get("label") or prompt.get("display")


def _version_names(columns: list[_ResultColumn]) -> dict[_ResultColumn, str]:
    """Name each version by what sets it apart. An unlabelled prompt has its text as its label."""
    providers_differ = len({column.provider for column in columns}) > 1
    prompts_differ = len({column.prompt for column in columns}) > 1
    names = {}
    for column in columns:
        _, provider, prompt = column
        label = abbreviated(" ".join(prompt.split()), 40) or ""
        if len(columns) == 1:
            parts = [provider if "{{" in prompt or len(prompt) > 40 else label]
        else:
            parts = ([provider] if providers_differ else []) + ([label] if prompts_differ else [])
        names[column] = encodable(" / ".join(parts).strip() or provider)
    uses = Counter(name.casefold() for name in names.values())
    return {
        column: f"{name} ({index + 1})" if uses[name.casefold()] > 1 else name
        for index, (column, name) in enumerate(names.items())
    }


def _read_rows(
    source: Source, stream: JsonStream, rows: Iterator[Any], header: dict[str, Any]
) -> Table:
    log = _PromptfooBuilder(source)
    with log.parsing(lambda: stream.where):
        for row in rows:
            _add_row(log, row, header.get("results.prompts") or [])
        stats = header.get("results.stats") or {}
        log.expect(sum(stats.get(name) or 0 for name in ("successes", "failures", "errors")))
        return log.build_versions(header.get("evalId"), header.get("results.timestamp"))


def _add_row(log: _PromptfooBuilder, row: dict[str, Any], prompts: list[dict[str, Any]]) -> None:
    test, response = row.get("testCase") or {}, row.get("response") or {}
    provider, usage = row["provider"], response.get("tokenUsage") or {}
    position, error = int(row["promptIdx"]), _error(row)
    # A cached answer costs nothing and takes no time, which says nothing about the version.
    is_timed = not (error or response.get("cached"))
    checks = list(_assertions(test))
    # An assertion scores higher the better it is met. Other named scores have no known direction.
    log.higher_is_better.update(check["metric"] for check in checks if check.get("metric"))
    expected = [
        check.get("value") for check in checks if check.get("type") in _REFERENCE_ASSERTIONS
    ]
    metadata = {**(row.get("metadata") or {}), **(test.get("metadata") or {})}
    answer = None if response.get("output") == "[output stripped]" else response.get("output")
    variables = _variables(row, prompts[position].get("raw") if position < len(prompts) else None)
    description = test.get("description") or row.get("description")
    overrides: dict[str, Any] = {}
    if not variables and not description:
        # Only its position identifies the test. A hash of its assertions shows if it has moved.
        description = f"test {row.get('repeatGroupId', row.get('testIdx'))}"
        overrides["content"] = content_hash(checks) if checks else None
        log.has_positional_ids = True
    log.add_result(
        _ResultColumn(position, provider.get("label") or provider["id"], row["prompt"]["label"]),
        description,
        variables,
        {**(row.get("namedScores") or {}), "success": row["success"], "score": row.get("score")},
        error,
        {key: value for key, value in metadata.items() if key[:1] != "_" and key != "messages"},
        repeat=row.get("repeatIndex"),
        reference=unwrapped(expected),
        answer=answer,
        messages=conversation(metadata.get("messages") or _chat(row["prompt"].get("raw"), answer)),
        reason=None if error else _reason(row),
        cost=row.get("cost") if is_timed else None,
        latency=row["latencyMs"] / 1000 if is_timed and row.get("latencyMs") is not None else None,
        input_tokens=usage.get("prompt"),
        output_tokens=usage.get("completion"),
        **overrides,
    )


def _assertions(test: dict[str, Any]) -> Iterator[dict[str, Any]]:
    for check in test.get("assert") or ():
        yield check
        yield from _assertions(check)


def _error(row: dict[str, Any]) -> Any:
    """The error of the provider or of a grader, if there was one.

    promptfoo also fills in `error` for an ordinary failure, and logs a grader's error as a failure.
    """
    grading, why = row.get("gradingResult"), row.get("failureReason")
    # The grading can be stripped from a log, so its absence alone does not mark an error.
    if why == _ERROR or (row.get("error") and not grading and why != _ASSERTION_FAILED):
        return row.get("error") or "error"
    for part in (grading or {}).get("componentResults") or ():
        if (part.get("metadata") or {}).get("graderError"):
            return part.get("reason") or "the grader failed"
    return None


def _reason(row: dict[str, Any]) -> str | None:
    grading = row.get("gradingResult") or {"reason": row.get("error")}
    reasons = []
    for part in grading.get("componentResults") or [grading]:
        check, reason = part.get("assertion") or {}, part.get("reason")
        if reason not in _STOCK_REASONS:
            reasons.append((check.get("metric") or check.get("type") or "assertion", reason))
    return joined_reasons(reasons)


def _chat(prompt: str | None, answer: Any) -> list[Any]:
    """A chat prompt is logged as JSON text, and a reply that calls tools as a list of the calls."""
    turns = [{"role": "user", "content": prompt}]
    with suppress(ValueError, RecursionError):
        if prompt and prompt.lstrip().startswith("[") and is_chat(parsed := json.loads(prompt)):
            turns = parsed if all("role" in turn for turn in parsed) else turns
    if is_chat(answer) and all("function" in call for call in answer):
        return [*turns, {"role": "assistant", "tool_calls": answer}]
    if isinstance(answer, dict) and "tool_calls" in answer:
        return [*turns, {**answer, "role": "assistant"}]
    return [*turns, {"role": "assistant", "content": answer}]


def _variables(row: dict[str, Any], template: str | None) -> dict[str, Any]:
    """A test's variables. If they were stripped, they are recovered from the rendered prompt."""
    test = row.get("testCase") or {}
    if (variables := test.get("vars") or row.get("vars")) or "vars" in test:
        return variables or {}
    rendered = row["prompt"].get("raw")
    if not rendered or rendered == "[prompt stripped]":
        return {}
    recovered = _template_values(template or row["prompt"]["label"], rendered)
    return {"prompt": rendered} if recovered is None else recovered


def _template_values(template: str, rendered: str) -> dict[str, str] | None:
    """The text that replaced each variable of `template`, or None if it does not fit `rendered`.

    >>> _template_values("Say {{ word }} in {{language}}.", "Say yes in French.")
    {'word': 'yes', 'language': 'French'}
    """
    # The parts alternate between a variable's name and the text that follows it.
    start, *parts = _TEMPLATE_VARIABLE.split(template)
    if not parts or not (rendered.startswith(start) and rendered.endswith(parts[-1])):
        return {} if rendered == template else None
    rest, values = rendered.removeprefix(start).removesuffix(parts[-1]), {}
    for name, following in zip(parts[:-2:2], parts[1:-2:2], strict=True):
        if not following or following not in rest:
            return None
        values[name], _, rest = rest.partition(following)
    return {**values, parts[-2]: rest}
