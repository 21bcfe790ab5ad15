"""MT-Bench: FastChat's judgments, of single answers or of pairs."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from truegap.formats.source import Source
from truegap.formats.table import Table
from truegap.formats.tools.export import Export, Field, ScoreField
from truegap.formats.tools.row import Row, data

# What stands round the last question and the last answer in the judge's prompts.
_QUESTION = (("[Question]\n", "\n\n[The Start of"), ("### User:\n", "\n\n### Assistant A:"))
_ANSWER = (
    ("[The Start of Assistant's Answer]\n", "\n[The End of Assistant's Answer]"),
    ("### Assistant A:\n", "\n\n<|The End of Assistant A's"),
)
_REFERENCE = (("[The Start of Reference Answer]\n", "\n[The End of Reference Answer]"),)
_OWN = r"question_id|model(_[12])?|judge|(g[12]_)?(user_prompt|judgment|winner)|score|turn|tstamp"


def _quoted(row: Row, marks: tuple[tuple[str, str], ...]) -> str | None:
    prompt: str = row["user_prompt"] or ""
    for before, after in marks:
        if before in prompt and after in (rest := prompt.rpartition(before)[2]):
            return rest.partition(after)[0]
    return None


def _case(row: Row) -> str:
    return f"{row.cells['question_id']}/{row['turn'] or 1}"


def _judge(row: Row) -> Any:
    """The judge's model, which stands before the name of its prompt."""
    return judge[0] if isinstance(judge := data(row["judge"]), list) else judge


def _scores(row: Row) -> Iterator[ScoreField]:
    failed = "the judge gave no rating" if row.number("score") == -1 else None
    yield ScoreField("score", row["score"], row["judgment"], failed)


def _one_judge(table: Table, source: Source) -> Table:
    return replace(table, choices={"judge": None})


# A question's two turns are two cases, which tend to go well or badly together.
_TURNS: dict[str, Field] = {
    "case": _case,
    "cluster": "question_id",
    "turn": lambda row: f"turn {row['turn'] or 1}",
    "judge": _judge,
}
EXPORT = Export(
    "MT-Bench",
    _scores,
    {
        **_TURNS,
        "content": _case,
        "version": "model",
        "question": lambda row: _quoted(row, _QUESTION),
        "answer": lambda row: _quoted(row, _ANSWER) or row["user_prompt"],
        "reference": lambda row: _quoted(row, _REFERENCE),
    },
    own=_OWN,
    higher=".*",
    finish=_one_judge,
)


def _games(rows: Iterator[Row]) -> Iterator[Row]:
    """A row for each order. As in MT-Bench, a win must hold in both, and an error voids both."""
    for row in rows:
        winners = [row["g1_winner"], row["g2_winner"]]
        if not {*winners} <= {"model_1", "model_2", "tie"}:
            winners = [None, None]
        elif "tie" in winners:
            winners = ["tie", "tie"]
        for game, (a, b) in enumerate([("model_1", "model_2"), ("model_2", "model_1")]):
            winner = {a: "A", b: "B"}.get(winners[game], winners[game])
            played = {"model_1": row[a], "model_2": row[b], "g1_winner": winner}
            yield Row({**row.cells, **played, "g1_judgment": row[f"g{game + 1}_judgment"]})


def _as_verdicts(table: Table, source: Source) -> Table:
    """A plain table of verdicts, which has no score."""
    return replace(table, roles={}, metrics=(), higher_is_better=())


PAIRS = Export(
    "MT-Bench",
    lambda row: [ScoreField("winner", row["g1_winner"], row["g1_judgment"])],
    {**_TURNS, "model_a": "model_1", "model_b": "model_2"},
    own=_OWN,
    answers=_games,
    finish=_as_verdicts,
)
