"""Harbor: a job's `result.json`, and those of its trials where they were kept."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from io import BytesIO
from pathlib import Path
from typing import Any

import polars as pl

from truegap.formats.harnesses.log import Log
from truegap.formats.json_stream import JsonStream
from truegap.formats.source import Source, opened
from truegap.formats.table import Table
from truegap.formats.tools.export import Export, ScoreField
from truegap.formats.tools.reader import read_json
from truegap.formats.tools.row import Row

# A trial's name holds this much of its task's, less any dashes at the end.
_NAME = 30


def _whole(source: Source) -> Any:
    stream = JsonStream(source)
    value = stream.value()
    stream.finish()
    return value


def read_trials(folder: Path, paths: list[Path], named: Sequence[str]) -> Table | None:
    """Trials whose job's own file is not at hand."""
    export = replace(EXPORT, records=lambda source, log: _trials(paths))
    return read_json(export, Source(str(folder), BytesIO(), folder), None, named)


def _trials(paths: list[Path]) -> Iterator[dict[str, Any]]:
    for path in paths:
        with opened(str(path)) as source:
            if "trial_name" in (trial := _whole(source)):
                yield trial


def _job(source: Source, log: Log) -> Iterator[dict[str, Any]]:
    job = _whole(source)
    listed = _listed(job)
    stats, total = job["stats"], job["n_total_trials"]
    if (done := stats.get("n_completed_trials", stats.get("n_trials", total))) < total:
        log.unfinished(f"it holds {done:,} of {total:,} trials")
    folder = source.path and source.path.parent
    if folder and listed and all((folder / name / "result.json").is_file() for name in listed):
        yield from _trials(sorted(folder.glob("*/result.json")))
        return
    if any(len(trial["task_name"]) >= _NAME for trial in listed.values()):
        log.note(
            "short_names",
            "A Harbor job's own file cuts task names at 32 characters, so tasks that start alike "
            "were read as one. Give the job's folder, with its trials.",
        )
    yield from listed.values()


def _listed(job: dict[str, Any]) -> dict[str, dict[str, Any]]:
    """The trials, as far as the job's own tallies tell of them."""
    trials: dict[str, dict[str, Any]] = defaultdict(dict)
    for key, stats in job["stats"]["evals"].items():
        agent, *model, dataset = key.split("__")
        own: dict[str, dict[str, Any]] = defaultdict(dict)
        for reward, values in stats.get("reward_stats", {}).items():
            for value, names in values.items():
                for name in names:
                    own[name][f"verifier_result.rewards.{reward}"] = value
        for error, names in stats.get("exception_stats", {}).items():
            for name in names:
                own[name]["exception_info.exception_type"] = error
        for name, found in own.items():
            trials[name] = found | {
                "task_name": name.rpartition("__")[0] or name,
                "source": dataset,
                "agent_info": {"name": agent, "model_info": {"name": "__".join(model)}},
                "started_at": job.get("started_at"),
            }
    return trials


def _scores(row: Row) -> Iterator[ScoreField]:
    valid = str(row["reward_valid"]).lower() != "false"
    for name, value in row.mapping("verifier_result.rewards").items():
        yield ScoreField(name, value if valid else None)


def _error(row: Row) -> str | None:
    for step in (row, *row.rows("step_results")):
        if kind := step["exception_info.exception_type"]:
            return ": ".join(filter(None, [kind, step["exception_info.exception_message"]]))
    return None


def _spent(what: str) -> Any:
    """A trial of several steps keeps a tally for each."""

    def total(row: Row) -> float | None:
        steps = [row] if row["agent_result"] else row.rows("step_results")
        found = [step.number(f"agent_result.{what}") for step in steps]
        return sum(filter(None, found)) if set(found) - {None} else None

    return total


def _by_dataset(table: Table, source: Source) -> Table:
    """Two data sets of one job may each have a task of the same name."""
    if "dataset" not in table.frame or table.frame["dataset"].n_unique() < 2:
        return table
    case = pl.format("{}/{}", pl.col("dataset").fill_null("adhoc"), "case")
    return replace(table, frame=table.frame.with_columns(case=case))


EXPORT = Export(
    "Harbor",
    _scores,
    {
        "case": "task_name",
        "content": lambda row: row["task_checksum"] and [row["task_name"], row["task_checksum"]],
        "version": "agent_info.model_info.name|agent_info.name",
        "run": "agent_info.name",
        "dataset": "source",
        "error": _error,
        "cost": _spent("cost_usd"),
        "input_tokens": _spent("n_input_tokens"),
        "output_tokens": _spent("n_output_tokens"),
        "latency": lambda row: row.seconds("started_at", "finished_at"),
        "date": "started_at",
    },
    path="verifier_result.rewards.{}",
    main="reward",
    higher=".*",
    scores_errors=True,
    finish=_by_dataset,
)
JOB = replace(EXPORT, records=_job)
