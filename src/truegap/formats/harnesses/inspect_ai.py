"""Inspect AI: `.eval` archives and `.json` logs."""

import re
from collections.abc import Iterator
from typing import Any

from truegap.core.units import counted
from truegap.formats.harnesses.inspect_sample import add_sample, lettered
from truegap.formats.harnesses.log import Log
from truegap.formats.json_stream import JsonStream
from truegap.formats.source import Archive, Source
from truegap.formats.table import LogHeader, Reported, Table

_HEADLINE = {"scorer": "scorer", "name": "score", "reducer": "reducer"}
_HEADER = ("status", "eval", "results")
# A sample is one member, or a folder of them if it is very large.
_SAMPLE = re.compile(r"samples/.*_epoch_\d+(/sample)?\.json", re.DOTALL)


def read(source: Source) -> Table:
    log, stream = Log(source, "Inspect AI"), JsonStream(source)
    header: dict[str, Any] = {}
    with log.reading(lambda: stream.where):
        return _table(log, header, stream.records(["samples"], _HEADER, header))


def is_log(archive: Archive) -> bool:
    return "header.json" in archive.names or "_journal/start.json" in archive.names


def read_archive(source: Source, archive: Archive) -> Table:
    log = Log(source, "Inspect AI")
    # A run that is still going has only its journal.
    first = "header.json" if "header.json" in archive.names else "_journal/start.json"
    with log.reading():
        return _table(log, JsonStream(archive.member(first)).value(), _samples(archive))


def _samples(archive: Archive) -> Iterator[Any]:
    names = set(archive.names)
    for name in filter(_SAMPLE.fullmatch, archive.names):
        sample = JsonStream(archive.member(name)).value()
        if name.endswith("/sample.json") and (beside := f"{name[:-11]}metadata.json") in names:
            sample["metadata"] = JsonStream(archive.member(beside)).value()
        yield sample


def _table(log: Log, header: dict[str, Any], samples: Iterator[Any]) -> Table:
    """`header` may fill up as the samples are read."""
    seen: set[str] = set()
    higher: set[str] = set()
    invalidated, scored_errors = 0, False
    for sample in samples:
        add_sample(log, sample, header.get("eval", {}))
        seen.add(str(sample["id"]))
        higher.update(lettered(sample))
        invalidated += bool(sample.get("invalidation"))
        scored_errors |= bool(sample.get("error") and sample.get("scores"))
    spec, results = header["eval"], header.get("results") or {}
    if shortfall := _shortfall(header, len(seen), invalidated):
        log.unfinished(shortfall)
    scores, headline = results.get("scores") or [], results.get("headline") or {}
    wanted = {key: headline.get(field) for key, field in _HEADLINE.items()}
    # The headline first; without one, Inspect takes the first of the list.
    scores = sorted(
        scores, key=lambda one: [one.get(key) != value for key, value in wanted.items() if value]
    )
    named = [_column(score) for score in scores] + [
        one["name"] for one in spec.get("scorers") or ()
    ]
    main = next((column for column in named if column in log.metrics()), None)
    if invalidated:
        why = "it still counts the samples that were invalidated"
    elif scored_errors:
        why = "it scores samples that ended in an error"
    else:
        why = "its summary was not worked out from these samples as they stand"
    reported = [_reported(score, headline.get("metric"), why) for score in scores]
    run = LogHeader(
        spec["model"],
        spec["task"],
        spec.get("run_id"),
        spec.get("created"),
        retry_key=spec.get("task_id"),
    )
    return log.table(
        run, main, higher_is_better=tuple(sorted(higher)), reported=tuple(filter(None, reported))
    )


def _shortfall(header: dict[str, Any], seen: int, invalidated: int) -> str | None:
    """How a run falls short of its plan. One that was drained or stopped early says "success"."""
    spec, results = header["eval"], header.get("results") or {}
    epochs = (spec.get("config") or {}).get("epochs") or 1
    planned = len(spec["dataset"].get("sample_ids") or ())
    planned = planned or (results.get("total_samples") or 0) // epochs
    if (status := header.get("status", "started")) != "success":
        what, planned = f'its status is "{status}"', planned or spec["dataset"].get("samples")
    elif seen < planned:
        what = "it was stopped early"
    elif invalidated:
        return f"{counted(invalidated, 'answer was', 'answers were')} invalidated, and not scored"
    else:
        return None
    cases = f"{seen:,} of {planned:,}" if planned else f"{seen:,}"
    return f"{what}, and it holds {cases} cases, which may not be typical of the rest"


def _column(score: dict[str, Any]) -> str:
    scorer = score["scorer"]
    return str(scorer if score["name"] == scorer else f"{scorer}.{score['name']}")


def _reported(score: dict[str, Any], headline: str | None, why: str) -> Reported | None:
    metrics = score.get("metrics") or {}
    name = next((name for name in (headline, "accuracy", "mean") if name in metrics), None)
    if name is None or not isinstance(metrics[name]["value"], int | float):
        return None
    if (reducer := score.get("reducer") or "mean") != "mean":
        why = f'it reduces the epochs of a case by "{reducer}", and truegap by their mean'
    elif name not in ("accuracy", "mean"):
        why = f'its metric "{name}" is not the mean of the cases'
    return Reported(_column(score), float(metrics[name]["value"]), why)
