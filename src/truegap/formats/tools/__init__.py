"""The exports of eval tools. A format is a declaration in a file here, and a line in `_ROWS`."""

import json
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from importlib import import_module
from typing import TYPE_CHECKING, Any

from truegap.core.messages import InputError
from truegap.formats.source import Source
from truegap.formats.table import Table

if TYPE_CHECKING:
    from truegap.formats.json_stream import JsonStream
    from truegap.formats.tools.export import Export

# Columns that, all together, mark a tool's rows. One that ends in a dot starts a column's name.
_ROWS = {
    "example_id execution_time feedback.": "langsmith.EXPORT",
    "example_id execution_time inputs. error": "langsmith.EXPORT",
    "input output exc_info": "braintrust.EXPORT",
    "user_input response": "ragas.EXPORT",
    "user_input retrieved_contexts": "ragas.EXPORT",
    "user_input reference": "ragas.EXPORT",
    "question answer contexts": "ragas.EXPORT",
    "trace_id request execution_duration": "mlflow.EXPORT",
    "inputs. outputs.": "azure.EXPORT",
    "example_id repetition_number reference_output": "phoenix.EXPORT",
    "item evaluations trace_id": "langfuse.EXPORT",
    "traceId name dataType value": "langfuse.SCORES",
    "op_name inputs trace_id": "weave.EXPORT",
    "doc metric model_response": "lighteval.EXPORT",
    "task_name trial_name verifier_result": "harbor.EXPORT",
    "task_id trial_name is_resolved failure_mode": "terminal_bench.EXPORT",
    "task_id base_status plus_status": "evalplus.EXPORT",
    "question_id model judge judgment score": "mt_bench.EXPORT",
    "model_1 model_2 g1_winner g2_winner": "mt_bench.PAIRS",
    "instruction generator_1 generator_2 preference": "alpaca_eval.EXPORT",
}
# The same for the keys of a JSON file that is no list of rows.
_FILES = {
    "n_total_trials stats": "harbor.JOB",
    "date hash eval": "evalplus.RESULTS",
    "accuracy correct_count total_count": "bfcl.EXPORT",
}
# Files that are easily taken for the results, each with what to give instead.
_SUMMARIES = {
    "config_general results": "a summary by lighteval. Run it with --save-details, and give the "
    "folder of details",
    "BFCL id result": "BFCL's replies. Give the matching file or folder under score",
    "task_name trial_name trial_uri": "one trial of Harbor. Give its job's folder",
}
# A file shows what it is within this many keys and characters.
_MOST_KEYS, _MOST_TEXT = 200, 2**22

Options = Mapping[str, Any]


def as_export(cells: Table, options: Options) -> Table:
    """The table as its tool means it, or as it is if no known tool wrote it."""
    if cells.roles or cells.frame.is_empty() or not (export := export_of(cells.frame.columns)):
        return cells
    from truegap.formats.tools.reader import read_cells

    # In an export that was never graded, the tool's counters are all that look like scores.
    own = tuple(name for name in cells.frame.columns if "." not in name and export.is_own(name))
    return read_cells(export, cells, named_columns(options)) or replace(cells, unsure=own)


def export_of(columns: Sequence[str], marks: Mapping[str, str] = _ROWS) -> "Export | None":
    for name in _marked(columns, marks):
        module, declaration = name.split(".")
        export: Export = getattr(import_module(f"{__name__}.{module}"), declaration)
        if export.wrote(columns):
            return export
    return None


def json_reader(source: Source, options: Options) -> Callable[[], Table | None] | None:
    """What reads a tool's JSON or JSON Lines a record at a time, or None for any other."""
    for at, keys, are_rows in json_keys(source):
        if export := export_of(keys, _ROWS if are_rows else _FILES):
            from truegap.formats.tools.reader import read_json

            return partial(read_json, export, source, at, named_columns(options))
    return None


def refuse_summary(source: Source) -> None:
    """The first word of the file's name counts as a key."""
    for _, keys, _ in json_keys(source):
        for what in _marked([*keys, source.stem.partition("_")[0]], _SUMMARIES):
            raise InputError(f"{source.name} has no score for each case: it is {what}.")


def _marked(columns: Collection[str], marks: Mapping[str, str]) -> Iterator[str]:
    seen = {spelt for name in columns for spelt in (name, *_starts(name))}
    return (name for fields, name in marks.items() if seen.issuperset(fields.split()))


def _starts(column: str) -> tuple[str, ...]:
    head, dot, _ = column.partition(".")
    return head, head + dot


def named_columns(options: Options, *also: str) -> list[str]:
    """The columns that the user named, which may be paths; `also` are options to look at too."""
    given = [value for key, value in options.items() if key.endswith(("_column", *also))]
    names = [name for one in given for name in ([one] if isinstance(one, str) else one or ())]
    return [part for name in names for part in str(name).split(",")]


def json_keys(source: Source) -> Iterator[tuple[str | None, list[str], bool]]:
    """The keys of the file as they come, and of the first record of each list, with its place."""
    from truegap.formats.json_stream import JsonStream

    # Whichever reader follows reports the fault, and knows more about it.
    with suppress(InputError):
        stream = JsonStream(source, json.JSONDecoder(parse_int=str))
        if stream.peek() == "[":
            yield None, _first_keys(stream, stream.items()), True
            return
        keys: list[str] = []
        for key in stream.members():
            keys.append(key)
            yield None, keys, False
            if stream.peek() == "[":
                yield key, _first_keys(stream, items := stream.items()), True
                passed = all(_skipped(stream, 0) for _ in items)
            else:
                passed = _skipped(stream, 4)
            if not passed or len(keys) > _MOST_KEYS:
                return
        if stream.peek():
            yield None, keys, True


def _skipped(stream: "JsonStream", depth: int) -> bool:
    """Pass a value, unless that takes more than a first look."""
    if depth and (mark := stream.peek()) in ("[", "{"):
        parts = stream.items() if mark == "[" else stream.members()
        return all(_skipped(stream, depth - 1 if mark == "{" else 0) for _ in parts)
    stream.value()
    return stream.offset <= _MOST_TEXT


def _first_keys(stream: "JsonStream", items: Iterable[object]) -> list[str]:
    for _ in items:
        return list(first) if isinstance(first := stream.value(), dict) else []
    return []
