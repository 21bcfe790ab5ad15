"""The results of benchmarks for agents and tool use: Harbor, terminal-bench and BFCL.

Each spreads a run over several files, and scores an answer that ended in an error. Each section
ends with the benchmark's `Export`, after the functions that it needs.
"""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import polars as pl

from truegap.core.messages import InputError
from truegap.formats.export import EVERY_NAME, Export, ExportRow, Getter, ToolScore, read_json
from truegap.formats.json_stream import JsonStream, whole_json
from truegap.formats.log_builder import LogBuilder, sibling_json, unfinished_note
from truegap.formats.source import Source, damaged, opened
from truegap.formats.table import Table

# Harbor: a job's `result.json`, and those of its trials if they were kept.

# A trial's name starts with its task's, cut at 32 characters and stripped of final dashes. So a
# task name of this length may have been cut.
_MAYBE_CUT_LENGTH = 30


def read_harbor_trials(folder: Path, paths: list[Path], named: Sequence[str]) -> Table | None:
    """Read the trials at `paths` as one job, when the job's file in `folder` is not among them.

    `named` and the result are as for `export.read_json`.
    """
    export = replace(HARBOR, records=lambda source, log: _harbor_trials(paths))
    return read_json(export, Source(str(folder), path=folder), None, named)


def _harbor_trials(paths: list[Path]) -> Iterator[dict[str, Any]]:
    for path in paths:
        with opened(str(path)) as source:
            if "trial_name" in (trial := whole_json(source)):
                yield trial


def _harbor_job_trials(source: Source, log: LogBuilder) -> Iterator[dict[str, Any]]:
    """The trials from their files if all are there, and otherwise from the job's statistics."""
    job = whole_json(source)
    trials = _trials_from_statistics(job)
    stats, total = job["stats"], job["n_total_trials"]
    if (done := stats.get("n_completed_trials", stats.get("n_trials", total))) < total:
        log.mark_unfinished(f"it holds {done:,} of {total:,} trials")
    folder = source.path and source.path.parent
    if folder and trials and all((folder / name / "result.json").is_file() for name in trials):
        yield from _harbor_trials(sorted(folder.glob("*/result.json")))
        return
    if any(len(trial["task_name"]) >= _MAYBE_CUT_LENGTH for trial in trials.values()):
        log.note(
            "short_names",
            "A Harbor job's own file cuts task names at 32 characters, so tasks that start alike "
            "were read as one. Give the job's folder, with its trials.",
        )
    yield from trials.values()


def _trials_from_statistics(job: dict[str, Any]) -> dict[str, dict[str, Any]]:
    """A job's statistics list the names of the trials that had each reward and each exception."""
    trials: dict[str, dict[str, Any]] = {}
    for key, stats in job["stats"]["evals"].items():
        agent, *model, dataset = key.split("__")
        outcomes: dict[str, dict[str, Any]] = defaultdict(dict)
        for reward, values in stats.get("reward_stats", {}).items():
            for value, names in values.items():
                for name in names:
                    outcomes[name][f"verifier_result.rewards.{reward}"] = value
        for error, names in stats.get("exception_stats", {}).items():
            for name in names:
                outcomes[name]["exception_info.exception_type"] = error
        for name, outcome in outcomes.items():
            trials[name] = outcome | {
                "task_name": name.rpartition("__")[0] or name,
                "source": dataset,
                "agent_info": {"name": agent, "model_info": {"name": "__".join(model)}},
                "started_at": job.get("started_at"),
            }
    return trials


def _harbor_scores(row: ExportRow) -> Iterator[ToolScore]:
    is_valid = str(row["reward_valid"]).lower() != "false"
    for name, value in row.mapping("verifier_result.rewards").items():
        yield ToolScore(name, value if is_valid else None)


def _harbor_error(row: ExportRow) -> str | None:
    for step in (row, *row.rows("step_results")):
        if kind := step["exception_info.exception_type"]:
            return ": ".join(filter(None, [kind, step["exception_info.exception_message"]]))
    return None


def _harbor_usage(field: str) -> Getter:
    """A trial of several steps records its usage for each step."""

    def total(row: ExportRow) -> float | None:
        steps = [row] if row["agent_result"] else row.rows("step_results")
        amounts = [step.number(f"agent_result.{field}") for step in steps]
        return sum(filter(None, amounts)) if set(amounts) - {None} else None

    return total


def _with_dataset_in_ids(table: Table, source: Source) -> Table:
    """Two data sets in one job may each have a task of the same name."""
    if "dataset" not in table.frame or table.frame["dataset"].n_unique() < 2:
        return table
    case = pl.format("{}/{}", pl.col("dataset").fill_null("adhoc"), "case")
    return replace(table, frame=table.frame.with_columns(case=case))


HARBOR = Export(
    "Harbor",
    _harbor_scores,
    {
        "case": "task_name",
        "content": lambda row: row["task_checksum"] and [row["task_name"], row["task_checksum"]],
        "version": "agent_info.model_info.name|agent_info.name",
        "run": "agent_info.name",
        "dataset": "source",
        "error": _harbor_error,
        "cost": _harbor_usage("cost_usd"),
        "input_tokens": _harbor_usage("n_input_tokens"),
        "output_tokens": _harbor_usage("n_output_tokens"),
        "latency": lambda row: row.seconds_between("started_at", "finished_at"),
        "date": "started_at",
    },
    metric_path="verifier_result.rewards.{}",
    main_metric="reward",
    higher_is_better=EVERY_NAME,
    scores_errors=True,
    finish=_with_dataset_in_ids,
)
HARBOR_JOB = replace(HARBOR, records=_harbor_job_trials)


# terminal-bench: the `results.json` of a run.

# A trial is called TASK.ATTEMPT-of-ATTEMPTS.RUN.
_TRIAL_NAME = re.compile(r"\.(?P<attempt>\d+)-of-\d+\.(?P<run>.+)")


def _trial_name_part(part: str) -> Getter:
    return lambda row: name[part] if (name := _TRIAL_NAME.search(row["trial_name"] or "")) else None


def _terminal_bench_error(row: ExportRow) -> str | None:
    mode = row["failure_mode"]
    return None if mode in ("unset", "none") else mode


def _with_finished_state(table: Table, source: Source) -> Table:
    """The results are rewritten after every trial, but the end time is set only after the last."""
    if sibling_json(source, "run_metadata.json").get("end_time", "unknown") is not None:
        return table
    note = unfinished_note(table.name, "it was stopped, or is still running")
    return replace(table, finished=False).with_notes(note)


TERMINAL_BENCH = Export(
    "terminal-bench",
    # The benchmark counts a trial that never got as far as its tests as unresolved.
    lambda row: [ToolScore("is_resolved", row["is_resolved"] or False)],
    {
        "case": "task_id",
        "repeat": _trial_name_part("attempt"),
        "version": _trial_name_part("run"),
        "question": "instruction",
        "error": _terminal_bench_error,
        "latency": lambda row: row.seconds_between("trial_started_at", "trial_ended_at"),
        "input_tokens": "total_input_tokens",
        "output_tokens": "total_output_tokens",
        "date": "trial_started_at",
    },
    tool_columns=(
        r"id|trial_name|task_id|instruction|is_resolved|failure_mode|parser_results|recording_path"
        r"|total_\w+_tokens|\w+_at"
    ),
    higher_is_better=EVERY_NAME,
    scores_errors=True,
    finish=_with_finished_state,
)


# BFCL: a category's score file, which lists only the failures, and the file of the model's replies.

_BFCL_CATEGORY = re.compile(r"BFCL_v\d+_(.+)_score")
_BFCL_ID = re.compile(r"(.+?)_(\d+)(-.*)?")
_BFCL_REPLY_FIELDS = ("result", "latency", "input_token_count", "output_token_count")
# No category is near this size. The limit stops a wrong count from filling the memory.
_BFCL_MAX_CASES = 10**6


def _bfcl_cases(source: Source, log: LogBuilder) -> Iterator[dict[str, Any]]:
    lines = JsonStream(source).values()
    totals = next(lines)
    failures, total = {line["id"]: line for line in lines}, totals["total_count"]
    if not failures and any(isinstance(value, list | dict) for value in totals.values()):
        # These are another tool's totals, with its records beside them.
        return
    if len(failures) != (failed := total - totals["correct_count"]):
        raise damaged(source.name, f"it counts {failed:,} failures, and lists {len(failures):,}")
    replies = _bfcl_replies(source)
    # Replies that do not match these cases were written by a later run.
    if len(replies) != total or not failures.keys() <= replies.keys():
        failures, cases = _bfcl_numbered_cases(source, failures, total)
        replies = {case: {} for case in cases}
    model = next((line.get("model_name") for line in failures.values()), None)
    if location := _bfcl_location(source):
        model = location[1].parts[0]
    for case, reply in replies.items():
        outcome = {"id": case, "valid": case not in failures, "model_name": model}
        yield {**failures.get(case, {}), **reply, **outcome}


def _bfcl_location(source: Source) -> tuple[Path, Path] | None:
    """The parent of the `score` folder that holds the file, and the file's path inside `score`."""
    path = source.path.absolute() if source.path else Path()
    folder = next((parent for parent in path.parents[1:5] if parent.name == "score"), None)
    return (folder.parent, path.relative_to(folder)) if folder else None


def _bfcl_replies(source: Source) -> dict[str, dict[str, Any]]:
    """The replies by id, from a file beside the scores or in the parallel `result` folder."""
    if source.path is None:
        return {}
    name = source.path.name.replace("_score.json", "_result.json")
    candidates = [source.path.with_name(name)] if name != source.path.name else []
    if location := _bfcl_location(source):
        root, relative = location
        candidates.append(root / "result" / relative.with_name(name))
    for path in filter(Path.is_file, candidates):
        with opened(str(path)) as replies:
            return {
                line["id"]: {field: line.get(field) for field in _BFCL_REPLY_FIELDS}
                for line in JsonStream(replies).values()
            }
    return {}


def _bfcl_numbered_cases(
    source: Source, failures: dict[str, Any], total: int
) -> tuple[dict[str, Any], list[str]]:
    """The failures by plain id, and all the ids. A category numbers its cases from 0."""
    ids = [_BFCL_ID.fullmatch(case) for case in failures]
    numbered = {f"{parts[1]}_{parts[2]}": failures[parts[0]] for parts in ids if parts}
    category = next(filter(None, [*ids, _BFCL_CATEGORY.search(source.stem)]), None)
    cases = []
    if category and total <= _BFCL_MAX_CASES:
        cases = [f"{category[1]}_{number}" for number in range(total)]
    if not cases or len(numbered) < len(failures) or not numbered.keys() <= set(cases):
        raise InputError(
            f"{source.name} lists only the failures, and not the cases that passed. Keep BFCL's "
            "result folder beside its score folder."
        )
    return numbered, cases


def _nested_sum(value: Any) -> Any:
    """A conversation has a figure for each step of each turn."""
    return sum(map(_nested_sum, value)) if isinstance(value, list) else value


def _bfcl_error(row: ExportRow) -> str | None:
    reply = str(row["result|model_result_raw"])
    return reply if reply.startswith("Error during inference") else None


def _bfcl_question(row: ExportRow) -> Any:
    turns = row["prompt.question"]
    return [message for turn in turns for message in turn] if isinstance(turns, list) else turns


def _with_category_as_task(table: Table, source: Source) -> Table:
    category = _BFCL_CATEGORY.search(source.stem)
    return table.with_header(task=category[1]) if category else table


BFCL = Export(
    "BFCL",
    lambda row: [ToolScore("valid", row["valid"], row["error"])],
    {
        "case": "id",
        "content": "id",
        "version": "model_name",
        "question": _bfcl_question,
        "answer": "result|model_result_raw|model_result",
        "reference": "possible_answer",
        "error": _bfcl_error,
        "latency": lambda row: _nested_sum(row["latency"]),
        "input_tokens": lambda row: _nested_sum(row["input_token_count"]),
        "output_tokens": lambda row: _nested_sum(row["output_token_count"]),
    },
    higher_is_better=EVERY_NAME,
    scores_errors=True,
    confirms=lambda keys: keys[0] == "accuracy",
    records=_bfcl_cases,
    finish=_with_category_as_task,
)
