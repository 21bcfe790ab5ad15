"""Inspect AI: `.eval` archives and `.json` logs."""

import re
from collections.abc import Iterator
from typing import Any

from truegap.formats.files.archive import Archive
from truegap.formats.files.json_stream import JsonStream
from truegap.formats.harnesses.log import Log, asked, digest, only
from truegap.formats.source import Source
from truegap.formats.table import Reported, RunInfo, Table

_LETTERS = {"C": 1, "P": 0.5, "I": 0, "N": 0}
_HEADLINE = {"scorer": "scorer", "name": "score", "reducer": "reducer"}
_HEADER = ("status", "eval", "results")
# A sample is one member, or a folder of them if it is very large.
_SAMPLE = re.compile(r"samples/.*_epoch_\d+(/sample)?\.json", re.DOTALL)


def read(source: Source) -> Table:
    log, stream = Log(source, "Inspect AI"), JsonStream(source)
    header: dict[str, Any] = {}
    with log.reading(lambda: stream.where):
        return _table(log, header, stream.records(["samples"], _HEADER, header), source.name)


def is_log(archive: Archive) -> bool:
    return "header.json" in archive.names or "_journal/start.json" in archive.names


def read_archive(source: Source, archive: Archive) -> Table:
    log = Log(source, "Inspect AI")
    # A run that is still going has only its journal.
    first = "header.json" if "header.json" in archive.names else "_journal/start.json"
    with log.reading():
        return _table(
            log, JsonStream(archive.member(first)).value(), _samples(archive), source.name
        )


def _samples(archive: Archive) -> Iterator[Any]:
    names = set(archive.names)
    for name in filter(_SAMPLE.fullmatch, archive.names):
        sample = JsonStream(archive.member(name)).value()
        if name.endswith("/sample.json") and (beside := f"{name[:-11]}metadata.json") in names:
            sample["metadata"] = JsonStream(archive.member(beside)).value()
        yield sample


def _table(log: Log, header: dict[str, Any], samples: Iterator[Any], name: str) -> Table:
    """`header` may fill up as the samples are read."""
    seen: set[str] = set()
    scored_errors = False
    for sample in samples:
        _add(log, sample, header.get("eval", {}).get("model"))
        seen.add(str(sample["id"]))
        scored_errors |= bool(sample.get("error") and sample.get("scores"))
    spec, results = header["eval"], header.get("results") or {}
    if (status := header.get("status", "started")) != "success":
        planned = len(spec["dataset"].get("sample_ids") or ()) or spec["dataset"].get("samples")
        log.note(
            "run_unfinished",
            f'The run in {name} did not finish (its status is "{status}"). It holds {len(seen):,}'
            f"{f' of {planned:,}' if planned else ''} cases, which may not be typical of the rest.",
        )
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
    reported = [_reported(score, headline.get("metric"), scored_errors) for score in scores]
    run = RunInfo(spec["model"], spec["task"], spec.get("run_id"), spec.get("created"))
    return log.table(run, main, reported=tuple(filter(None, reported)))


def _add(log: Log, sample: dict[str, Any], model: str | None) -> None:
    error, question = sample.get("error"), sample["input"]
    attachments = sample.get("attachments") or {}
    question = re.sub(
        r"attachment://(\w+)", lambda link: attachments.get(link[1], link[0]), asked(question) or ""
    )
    scores = {name: _value(score["value"]) for name, score in (sample.get("scores") or {}).items()}
    usage = sample.get("model_usage") or {}
    # Any other model in the list is a grader or a tool.
    used = usage.get(model) or {}
    output = sample.get("output") or {}
    log.add(
        sample["id"],
        {} if error else scores,
        sample.get("metadata"),
        repeat=sample.get("epoch"),
        question=question,
        content=digest([question, sample["choices"]] if sample.get("choices") else question),
        reference=only(sample.get("target")) or None,
        answer=output.get("completion") or _last_message(output),
        error=error and (error.get("message") or "error" if isinstance(error, dict) else error),
        cost=used.get("total_cost"),
        latency=None if error else sample.get("total_time"),
        input_tokens=used.get("input_tokens"),
        output_tokens=used.get("output_tokens"),
    )


def _last_message(output: dict[str, Any]) -> str | None:
    """Older logs have no `completion`."""
    return asked([choice["message"] for choice in (output.get("choices") or [])[:1]]) or None


def _value(value: Any) -> Any:
    """Other text stays, to be refused if it is the score: Inspect would count it as 0."""
    if isinstance(value, dict):
        return {key: _value(part) for key, part in value.items()}
    return _LETTERS.get(value, value) if isinstance(value, str) else value


def _column(score: dict[str, Any]) -> str:
    scorer = score["scorer"]
    return str(scorer if score["name"] == scorer else f"{scorer}.{score['name']}")


def _reported(score: dict[str, Any], headline: str | None, scored_errors: bool) -> Reported | None:
    metrics = score.get("metrics") or {}
    name = next((name for name in (headline, "accuracy", "mean") if name in metrics), None)
    if name is None or not isinstance(metrics[name]["value"], int | float):
        return None
    if (reducer := score.get("reducer") or "mean") != "mean":
        why = f'it reduces the epochs of a case by "{reducer}", and truegap by their mean'
    elif name not in ("accuracy", "mean"):
        why = f'its metric "{name}" is not the mean of the cases'
    elif scored_errors:
        why = "it scores samples that ended in an error"
    else:
        why = "its summary was not worked out from these samples as they stand"
    return Reported(_column(score), float(metrics[name]["value"]), why)
