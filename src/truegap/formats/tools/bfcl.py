"""BFCL: a category's score file, which lists only the failures, and the replies beside it."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from truegap.core.messages import InputError
from truegap.formats.harnesses.log import Log
from truegap.formats.json_stream import JsonStream
from truegap.formats.source import Source, damaged, opened
from truegap.formats.table import Table
from truegap.formats.tools.export import Export, ScoreField
from truegap.formats.tools.row import Row
from truegap.formats.tools.settle import with_run

_CATEGORY = re.compile(r"BFCL_v\d+_(.+)_score")
_NUMBERED = re.compile(r"(.+?)_(\d+)(-.*)?")


def _cases(source: Source, log: Log) -> Iterator[dict[str, Any]]:
    lines = JsonStream(source).values()
    totals = next(lines)
    failures, total = {line["id"]: line for line in lines}, totals["total_count"]
    if not failures and any(isinstance(value, list | dict) for value in totals.values()):
        # Another tool's totals, with its records beside them.
        return
    if len(failures) != (failed := total - totals["correct_count"]):
        raise damaged(source.name, f"it counts {failed:,} failures, and lists {len(failures):,}")
    replies = _replies(source)
    # Replies that are not these cases are those of a later run.
    if len(replies) != total or not failures.keys() <= replies.keys():
        failures, replies = _numbered(source, failures, total)
    named = next((line.get("model_name") for line in failures.values()), None)
    model = found[1].parts[0] if (found := _under_score(source)) else named
    for case, reply in replies.items():
        own = {"id": case, "valid": case not in failures, "model_name": model}
        yield {**failures.get(case, {}), **reply, **own}


def _under_score(source: Source) -> tuple[Path, Path] | None:
    """The folder that holds `score`, and the file's path within that."""
    path = source.path.absolute() if source.path else Path()
    folder = next((one for one in path.parents[1:5] if one.name == "score"), None)
    return (folder.parent, path.relative_to(folder)) if folder else None


def _replies(source: Source) -> dict[str, dict[str, Any]]:
    if source.path is None:
        return {}
    name = source.path.name.replace("_score.json", "_result.json")
    places = [source.path.with_name(name)] if name != source.path.name else []
    if found := _under_score(source):
        places.append(found[0] / "result" / found[1].with_name(name))
    for path in filter(Path.is_file, places):
        with opened(str(path)) as other:
            kept = ("result", "latency", "input_token_count", "output_token_count")
            lines = JsonStream(other).values()
            return {line["id"]: {key: line.get(key) for key in kept} for line in lines}
    return {}


def _numbered(
    source: Source, failures: dict[str, Any], total: int
) -> tuple[dict[str, Any], dict[str, Any]]:
    """A whole category numbers its cases from 0, so those that are not listed passed."""
    ids = [_NUMBERED.fullmatch(case) for case in failures]
    numbered = {f"{one[1]}_{one[2]}": failures[one[0]] for one in ids if one}
    named = next(filter(None, [*ids, _CATEGORY.search(source.stem)]), None)
    # No category is near this size, and the number alone must not fill the memory.
    cases = [f"{named[1]}_{n}" for n in range(total)] if named and total <= 10**6 else []
    if not cases or len(numbered) < len(failures) or not numbered.keys() <= set(cases):
        raise InputError(
            f"{source.name} lists only the failures, and not the cases that passed. Keep BFCL's "
            "result folder beside its score folder."
        )
    return numbered, {case: {} for case in cases}


def _total(value: Any) -> Any:
    """A conversation has a figure for each step of each turn."""
    return sum(map(_total, value)) if isinstance(value, list) else value


def _error(row: Row) -> str | None:
    reply = str(row["result|model_result_raw"])
    return reply if reply.startswith("Error during inference") else None


def _question(row: Row) -> Any:
    turns = row["prompt.question"]
    return [said for turn in turns for said in turn] if isinstance(turns, list) else turns


def _of_category(table: Table, source: Source) -> Table:
    category = _CATEGORY.search(source.stem)
    return with_run(table, task=category[1]) if category else table


EXPORT = Export(
    "BFCL",
    lambda row: [ScoreField("valid", row["valid"], row["error"])],
    {
        "case": "id",
        "content": "id",
        "version": "model_name",
        "question": _question,
        "answer": "result|model_result_raw|model_result",
        "reference": "possible_answer",
        "error": _error,
        "latency": lambda row: _total(row["latency"]),
        "input_tokens": lambda row: _total(row["input_token_count"]),
        "output_tokens": lambda row: _total(row["output_token_count"]),
    },
    higher=".*",
    scores_errors=True,
    claims=lambda keys: keys[0] == "accuracy",
    records=_cases,
    finish=_of_category,
)
