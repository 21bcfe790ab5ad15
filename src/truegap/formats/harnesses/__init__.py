"""The logs of eval harnesses. A reader is a file here, and a line in `_FIELDS`."""

import json
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from importlib import import_module

from truegap.core.messages import InputError
from truegap.formats.json_stream import JsonStream
from truegap.formats.source import Source
from truegap.formats.table import Table

# Fields that, all together, mark a JSON file as that of a reader's function.
_FIELDS = {
    "eval.task eval.dataset": "inspect_ai.read",
    "results.results[].promptIdx results.results[].success": "promptfoo.read",
    "evalId results.version": "promptfoo.read",
    "results.version results.results[].prompt results.results[].success": "promptfoo.read",
    "promptIdx testIdx success": "promptfoo.read_lines",
    "[].promptIdx [].testIdx [].success": "promptfoo.read_lines",
    "doc_id doc filtered_resps": "lm_eval.read",
    "[].doc_id [].doc [].filtered_resps": "lm_eval.read",
    "results configs n-shot": "lm_eval.refuse_summary",
    "cases[].assertions cases[].task_duration": "pydantic_evals.read",
    "name cases failures[].error_stacktrace": "pydantic_evals.read",
    "testCases[].metricsData": "deepeval.read",
    "conversationalTestCases": "deepeval.read",
    "testRunData.testCases": "deepeval.read_latest",
    "spec.completion_fns spec.eval_name": "openai_evals.read",
    "run_id event_id sample_id type data": "openai_evals.read",
    "[].spec.completion_fns [].spec.eval_name": "openai_evals.read",
    "final_report run_id": "openai_evals.read",
    "resolved_ids unresolved_ids submitted_ids": "swe_bench.read",
    "[].instance_id [].train_trial_index [].stats": "helm.read",
}
_MARKS = [(set(fields.split()), reader) for fields, reader in _FIELDS.items()]
# A log shows what it is within this many fields and characters.
_MOST_FIELDS, _MOST_TEXT = 5_000, 2**22


def json_reader(source: Source) -> Callable[[], Table] | None:
    """What reads a harness's JSON or JSON Lines, or None for that of any other tool."""
    if (reader := _recognise(source)) is None:
        return None
    module, function = reader.split(".")
    return partial(getattr(import_module(f"{__name__}.{module}"), function), source)


def _recognise(source: Source) -> str | None:
    seen: set[str] = set()
    # Whichever reader follows reports the fault, and knows more about it.
    with suppress(InputError):
        stream = JsonStream(source, json.JSONDecoder(parse_int=str))
        for path in _paths(stream, "", 4):
            if path not in seen:
                seen.add(path)
                if reader := next((name for fields, name in _MARKS if fields <= seen), None):
                    return reader
            if len(seen) > _MOST_FIELDS or stream.offset > _MOST_TEXT:
                break
    return None


def _paths(stream: JsonStream, path: str, depth: int) -> Iterator[str]:
    """The dotted paths in a value, looking only at the first item of a list."""
    mark = stream.peek()
    if depth and mark == "{":
        for key in stream.members():
            yield (inner := f"{path}.{key}".removeprefix("."))
            yield from _paths(stream, inner, depth - 1)
    elif depth and mark == "[":
        for place, _ in enumerate(stream.items()):
            if not place:
                yield from _paths(stream, f"{path}[]", depth - 1)
            elif path:
                stream.value()
                yield path
            else:
                return
    else:
        stream.value()
