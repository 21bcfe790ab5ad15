"""The results of benchmarks that grade answers: lighteval, EvalPlus, MT-Bench, AlpacaEval.

Each section ends with the benchmark's `Export`, after the functions that it needs.
"""

import re
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import polars as pl

from truegap.formats.export import (
    EVERY_NAME,
    Export,
    ExportRow,
    Getter,
    ToolScore,
    parsed_if_literal,
)
from truegap.formats.json_stream import JsonStream
from truegap.formats.log_builder import (
    LogBuilder,
    case_id_from,
    shortfall,
    sibling_json,
    unfinished_note,
    unwrapped,
)
from truegap.formats.source import Source
from truegap.formats.table import Table

# lighteval: the details of a task, which `--save-details` writes as Parquet.

# A model's folder may have been copied out of `details`.
_LIGHTEVAL_PATH = re.compile(r"(?:(.*)/details/(.+)|.*)/(\d{4}-\d\d-\d\dT[-.\d]+)/details_[^/]+")


def _lighteval_scores(row: ExportRow) -> Iterator[ToolScore]:
    """A corpus-level metric, such as BLEU, has its inputs in each row but no score."""
    for name, value in row.mapping("metric").items():
        is_input = re.search(r"\.(golds|preds|logprobs|weights)$", name)
        if not is_input and not isinstance(parsed_if_literal(value), dict | list):
            yield ToolScore(name, value)


def _lighteval_reference(row: ExportRow) -> Any:
    choices, gold = row.nested("doc.choices") or [], row.nested("doc.gold_index")
    indices = gold if isinstance(gold, list) else [gold]
    return unwrapped([choice for index, choice in enumerate(choices) if index in indices])


def _lighteval_answer(row: ExportRow) -> Any:
    """In multiple choice there is no text, and the answer is the most likely choice."""
    if text := row.nested("model_response.text"):
        return unwrapped(text)
    likelihoods, choices = row.nested("model_response.logprobs"), row.nested("doc.choices")
    pairs = zip(likelihoods or (), choices or (), strict=False)
    return max(pairs, key=lambda pair: pair[0], default=(0, None))[1]


def _with_lighteval_run(table: Table, source: Source) -> Table:
    """Take the model and the metrics' directions from the file's path and the run's summary."""
    summary = sibling_json(source, f"results_{source.stem}.json")
    if source.path and (parts := _LIGHTEVAL_PATH.fullmatch(source.path.absolute().as_posix())):
        folder, model, time = parts.groups()
        if model:
            path = Path(folder, "results", model, f"results_{time}.json")
            summary = sibling_json(source, str(path))
        date = time[:11] + time[11:19].replace("-", ":")
        table = table.with_header(model=model, id=time, date=date)
    higher: dict[str, bool] = {}
    for task in summary.get("config_tasks", {}).values():
        for metric in task.get("metrics", ()):
            direction, names = metric.get("higher_is_better"), metric["metric_name"]
            names = names if isinstance(names, list) else [names]
            higher |= direction if isinstance(direction, dict) else dict.fromkeys(names, direction)
    table = replace(
        table,
        higher_is_better=tuple(name for name in table.metrics if higher.get(name) is True),
        lower_is_better=tuple(
            name for name in table.metrics if higher.get(name) is False or name == "edit_distance"
        ),
    )
    if model := summary.get("config_general", {}).get("model_name"):
        table = table.with_header(model=model)
    if "task" not in table.frame:
        return table
    if len(tasks := table.frame["task"].unique()) == 1:
        if why := shortfall(table.frame.height, _lighteval_size(summary, tasks[0])):
            table = replace(table, finished=False).with_notes(unfinished_note(table.name, why))
        return table.with_header(task=tasks[0])
    case = table.roles["case"]
    ids = pl.format("{}/{}", "task", case).alias(case)
    return replace(table, frame=table.frame.with_columns(ids))


def _lighteval_size(summary: Any, task: str) -> int | None:
    """The number of cases that a task was meant to run, after any --max-samples."""
    limit = summary.get("config_general", {}).get("max_samples")
    for name, config in summary.get("config_tasks", {}).items():
        if task in (name, name.rpartition("|")[0]) and (size := config.get("effective_num_docs")):
            return int(min(size, limit or size))
    return None


LIGHTEVAL = Export(
    "lighteval",
    _lighteval_scores,
    {
        "case": "doc.id",
        # The name ends with the number of shots, which belongs to the version and not the task.
        "task": lambda row: re.sub(r"\|\d+$", "", row["doc.task_name"] or "") or None,
        "question": "doc.query",
        "answer": _lighteval_answer,
        "reference": _lighteval_reference,
    },
    metadata="doc.specific",
    tool_columns="doc|metric|model_response",
    metric_path="metric.{}",
    finish=_with_lighteval_run,
)


# EvalPlus: `*_eval_results.json`, which lists each task's samples; or those samples as rows.

_EVALPLUS_PASSES = ("pass", "success")


def _evalplus_samples(source: Source, log: LogBuilder) -> Iterator[dict[str, Any]]:
    stream = JsonStream(source)
    header: dict[str, Any] = {}
    for key in stream.members():
        if key == "eval":
            for task in stream.members():
                for repeat, sample in enumerate(_evalplus_task(stream.value()), 1):
                    yield {**sample, "task_id": task, "repeat": repeat, **header}
        elif key in ("date", "hash"):
            header[key] = stream.value()
        else:
            stream.skip()
    stream.finish()


def _evalplus_task(task: Any) -> Any:
    """A task's samples. Older releases list each kind of test's results, as [status, details]."""
    if isinstance(task, list):
        return task
    plus = task.get("plus") or [[None]] * len(task["base"])
    return [
        {"base_status": base[0], "plus_status": extra[0]}
        for base, extra in zip(task["base"], plus, strict=True)
    ]


def _evalplus_scores(row: ExportRow) -> Iterator[ToolScore]:
    """A pass of "plus" needs both the base tests and the extra ones, which may not have run."""
    base = row.cells["base_status"] in _EVALPLUS_PASSES
    if row["plus_status"] is not None:
        yield ToolScore("plus", base and row["plus_status"] in _EVALPLUS_PASSES)
    yield ToolScore("base", base)


EVALPLUS = Export(
    "EvalPlus",
    _evalplus_scores,
    {
        "case": "task_id",
        # The hash changes when the tests do.
        "content": lambda row: [row["task_id"], row["hash"]],
        "answer": "solution",
    },
    tool_columns=r"task_id|hash|solution|(base|plus)_\w+",
    main_metric="plus",
    higher_is_better=EVERY_NAME,
)
EVALPLUS_BY_TASK = replace(EVALPLUS, records=_evalplus_samples)


# MT-Bench: FastChat's judgments, of single answers or of pairs.

# The text before and after the last question, answer and reference in each of the judge's prompts.
_AROUND_QUESTION = (("[Question]\n", "\n\n[The Start of"), ("### User:\n", "\n\n### Assistant A:"))
_AROUND_ANSWER = (
    ("[The Start of Assistant's Answer]\n", "\n[The End of Assistant's Answer]"),
    ("### Assistant A:\n", "\n\n<|The End of Assistant A's"),
)
_AROUND_REFERENCE = (("[The Start of Reference Answer]\n", "\n[The End of Reference Answer]"),)
_MT_BENCH_COLUMNS = (
    r"question_id|model(_[12])?|judge|(g[12]_)?(user_prompt|judgment|winner)|score|turn|tstamp"
)


def _from_judge_prompt(row: ExportRow, delimiters: tuple[tuple[str, str], ...]) -> str | None:
    prompt: str = row["user_prompt"] or ""
    for before, after in delimiters:
        if before in prompt and after in (rest := prompt.rpartition(before)[2]):
            return rest.partition(after)[0]
    return None


def _mt_bench_case(row: ExportRow) -> str:
    return f"{row.cells['question_id']}/{row['turn'] or 1}"


def _mt_bench_judge(row: ExportRow) -> Any:
    """The field is a list of the judge's model and the name of its prompt."""
    return judge[0] if isinstance(judge := parsed_if_literal(row["judge"]), list) else judge


def _mt_bench_scores(row: ExportRow) -> Iterator[ToolScore]:
    error = "the judge gave no rating" if row.number("score") == -1 else None
    yield ToolScore("score", row["score"], row["judgment"], error)


def _mt_bench_games(rows: Iterator[ExportRow]) -> Iterator[ExportRow]:
    """A row for each order. As in MT-Bench, a win must hold in both, and an error voids both."""
    for row in rows:
        winners = [row["g1_winner"], row["g2_winner"]]
        if not {*winners} <= {"model_1", "model_2", "tie"}:
            winners = [None, None]
        elif "tie" in winners:
            winners = ["tie", "tie"]
        for game, (first, second) in enumerate([("model_1", "model_2"), ("model_2", "model_1")]):
            as_played = {
                "model_1": row[first],
                "model_2": row[second],
                "g1_winner": {first: "A", second: "B"}.get(winners[game], winners[game]),
                "g1_judgment": row[f"g{game + 1}_judgment"],
            }
            yield ExportRow({**row.cells, **as_played})


# A question's two turns are two cases. They tend to go well or badly together, so form a cluster.
_MT_BENCH_FIELDS: dict[str, Getter] = {
    "case": _mt_bench_case,
    "cluster": "question_id",
    "turn": lambda row: f"turn {row['turn'] or 1}",
    "judge": _mt_bench_judge,
}
MT_BENCH = Export(
    "MT-Bench",
    _mt_bench_scores,
    {
        **_MT_BENCH_FIELDS,
        "content": _mt_bench_case,
        "version": "model",
        "question": lambda row: _from_judge_prompt(row, _AROUND_QUESTION),
        "answer": lambda row: _from_judge_prompt(row, _AROUND_ANSWER) or row["user_prompt"],
        "reference": lambda row: _from_judge_prompt(row, _AROUND_REFERENCE),
    },
    tool_columns=_MT_BENCH_COLUMNS,
    higher_is_better=EVERY_NAME,
    # The ratings of different judges must not be mixed.
    finish=lambda table, source: replace(table, choices={"judge": None}),
)
MT_BENCH_PAIRS = Export(
    "MT-Bench",
    lambda row: [ToolScore("winner", row["g1_winner"], row["g1_judgment"])],
    {**_MT_BENCH_FIELDS, "model_a": "model_1", "model_b": "model_2"},
    tool_columns=_MT_BENCH_COLUMNS,
    to_answers=_mt_bench_games,
    # The result is a plain table of pairwise verdicts, which has no score.
    finish=lambda table, source: replace(table, roles={}, metrics=(), higher_is_better=()),
)


# AlpacaEval: `annotations.json`, which holds both one version's scores and verdicts on a pair.


def _alpaca_win(row: ExportRow) -> float | None:
    """A preference runs from 1, for the baseline, to 2. Older files write a tie as 0."""
    if (preference := row.number("preference")) == 0:
        return 0.5
    return preference - 1 if preference is not None and 1 <= preference <= 2 else None


def _alpaca_winner(row: ExportRow) -> str | None:
    if (win := _alpaca_win(row)) is None:
        return None
    return "tie" if win == 0.5 else "B" if win > 0.5 else "A"


def _with_unknown_order(table: Table, source: Source) -> Table:
    """The judge saw each pair in a random order, which the file does not record."""
    frame = table.frame.with_columns(order=pl.lit(None, pl.String))
    return replace(table, frame=frame, scales={"win_rate": (0, 1)})


ALPACA_EVAL = Export(
    "AlpacaEval",
    lambda row: [ToolScore("win_rate", _alpaca_win(row))],
    {
        "case": lambda row: case_id_from(row["instruction"]),
        "version": "generator_2",
        "question": "instruction",
        "answer": "output_2",
        # Wins over different baselines cannot be compared.
        "content": lambda row: [row["instruction"], row["generator_1"]],
        "model_a": "generator_1",
        "model_b": "generator_2",
        "winner": _alpaca_winner,
    },
    tool_columns=(
        r"instruction|(output|generator)_[12]|preference\w*|\w*raw_completion|\w+_per_example"
    ),
    metric_path="preference",
    higher_is_better=EVERY_NAME,
    finish=_with_unknown_order,
)
