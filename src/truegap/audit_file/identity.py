"""What ties a label to its answer: fingerprints, content hashes, and the ids on sheets.

Audit files and exported sheets store these values, so no function here may change its output.

A draw stores a `snapshot` of the answers, and compares it with one of later results to check that
the labels still apply. Side-by-side verdicts are first turned into scores, one for each pair.
"""

import json
import re
from collections.abc import Iterable, Mapping, Sequence
from hashlib import sha256

import numpy as np
import polars as pl

from truegap.core.messages import InputError, Option
from truegap.core.names import find_roles, key
from truegap.core.scores import Scores, answer_table, as_text, with_plain_spaces
from truegap.core.spec import Metric, Scale
from truegap.infer.verdicts import Verdicts

# Shown in place of the version when raters look answers up. It is not a column of the results.
CODE_NAME = "code name"
# The two answers of a pair, in the order in which they are shown.
FIRST, SECOND = "first answer", "second answer"
# Without vowels or digits, no spreadsheet takes an id for a number, a date or a word.
_LETTERS = str.maketrans("0123456789abcdef", "bcdfghjkmnpqrstv")
# What `json.dumps` escapes: quotes, backslashes, and all but printable ASCII.
_NEEDS_ESCAPING = r'["\\]|[^ -~]'
_ANSWER = "(answer|response|output|completion|conversation|text)"
_SIDES = (f"{_ANSWER}(a|1|old)|(a|old){_ANSWER}", f"{_ANSWER}(b|2|new)|(b|new){_ANSWER}")


def snapshot(scores: Scores, shown: Sequence[str]) -> pl.DataFrame:
    """Each answer's `row` in `scores`, its `case`, `version` and `score`, and its `fingerprint`.

    The fingerprint is a hash of the `shown` columns, which are those that a rater reads.
    """
    answers = answer_table(scores)
    columns = [scores.column(name, Option("show")) for name in shown]
    if len(set(columns)) < len(columns):
        # A draw that showed "answer" beside "prediction" meant the source's column of that name,
        # which holds the references.
        columns = [scores.names.get(*each) for each in zip(shown, columns, strict=True)]
    return answers.with_columns(fingerprints(scores.frame[columns][answers["row"]], columns))


def fingerprints(frame: pl.DataFrame, columns: Sequence[str]) -> pl.Series:
    """A hash of each row's texts in `columns`, which ignores differences in white space.

    >>> fingerprints(pl.DataFrame({"answer": ["a b", " a\\r\\n b"]}), ["answer"]).to_list()
    ['c8687a08aa5d6ed2', 'c8687a08aa5d6ed2']
    """
    cleaned = [with_plain_spaces(frame[name]) for name in columns]
    texts = pl.select(pl.concat_str(cleaned, separator="\n").alias("fingerprint")).to_series()
    if "answer" in columns:
        return _hex_hashes(texts, 16)
    # Without the answer, the versions share their texts, so each is worth hashing only once.
    distinct = texts.unique()
    return texts.replace_strict(distinct, _hex_hashes(distinct, 16), return_dtype=pl.String)


def is_looked_up(shown: Iterable[str]) -> bool:
    """Whether the `shown` columns give raters a case id to look up, and not the answer's text."""
    return {"answer", "case"}.intersection(shown) == {"case"}


def answer_columns(columns: list[str]) -> list[str]:
    """The two of a table's `columns` that hold a pair's answers, or none if that is unclear.

    >>> answer_columns(["prompt", "response_a", "response_b", "winner"])
    ['response_a', 'response_b']
    """
    matches = [[name for name in columns if re.fullmatch(side, key(name))] for side in _SIDES]
    return [names[0] for names in matches] if all(len(names) == 1 for names in matches) else []


def pair_scores(verdicts: Verdicts, old: str, new: str, unjudged: bool = False) -> Scores:
    """Turn the side-by-side `verdicts` between `old` and `new` into scores, a row for each pair.

    A pair counts as an answer of `new`, scored by the share of its verdicts that `new` won. The
    column `FIRST` holds the old answer and `SECOND` the new one, or the versions' names if the
    table has no text. A table with no verdict at all is refused, unless `unjudged`.
    """
    a, b, winner = pl.col("_a"), pl.col("_b"), pl.col("_winner")
    frame = verdicts.between(old, new).frame
    if not (unjudged or frame["_winner"].count()):
        name = verdicts.origin.input.name
        raise InputError(f"{name} has no verdict between {old} and {new}.")
    sides: list[pl.Expr] = [a, b]
    old_is_a = a == old
    if columns := answer_columns(frame.columns):
        sides = [pl.lit(as_text(frame[name])) for name in columns]
        if verdicts.letters == "positions":
            old_is_a = pl.col("_first").fill_null(a) == old
    roles = find_roles(frame.columns, columns)
    names = {roles[role][0]: role for role in ("question", "reference", "cluster") if role in roles}
    derived = {
        "case": pl.col("_case"),
        "version": pl.lit(new),
        "score": pl.when(winner == "").then(0.5).otherwise(winner == new),
        FIRST: pl.when(old_is_a).then(sides[0]).otherwise(sides[1]),
        SECOND: pl.when(old_is_a).then(sides[1]).otherwise(sides[0]),
        "_origin": pl.lit(0, pl.UInt32),
    }
    frame = frame.with_columns(**derived, **{role: pl.col(name) for name, role in names.items()})
    pair = ["case", FIRST, SECOND]
    frame = frame.with_columns(pl.col("score").mean().over(pair))
    frame = frame.unique(pair, keep="first", maintain_order=True)
    frame = frame.drop("repeat", "judge_run", "turn", "answer", "rater", "annotator", strict=False)
    metric = Metric(verdicts.origin.input.columns["verdict"], Scale(0.0, 1.0))
    return Scores(frame, (new,), metric, (verdicts.origin,), names)


def content_hash(case: str, texts: Mapping[str, str], run: str) -> str:
    """A hash of everything that a label depends on. Answers with one hash share their labels.

    It covers the `texts` that the rater reads. The `case` id counts only if no question is shown,
    and the version's `run` hash only if raters look the answer up.

    >>> paris = {"question": "Capital of France?", "answer": "Paris"}
    >>> content_hash("1", paris, "a") == content_hash("2", paris, "b")
    True
    >>> content_hash("1", {"answer": "Paris"}, "a") == content_hash("2", {"answer": "Paris"}, "a")
    False
    """
    lines = {name: text.strip().splitlines() for name, text in texts.items() if name != CODE_NAME}
    filled = sorted((name, text) for name, text in lines.items() if text)
    return digest(
        filled, None if lines.get("question") else case, run if is_looked_up(texts) else None
    )


def run_hash(version: str, answers: pl.DataFrame) -> str:
    """A hash of a `version`'s name, and of the `case` and `score` of each of its `answers`.

    It stands in for answers whose text we never see: if any score differs, any answer may.

    >>> answers = pl.DataFrame({"case": ["b", "a"], "score": [None, 1.0]})
    >>> run_hash("v1", answers) == digest("v1", [["a", "1.000000000"], ["b", ""]])
    True
    """
    # Each distinct score is formatted once. Comparing bits keeps -0.0 apart from 0.0.
    bits, places = np.unique(answers["score"].to_numpy().view(np.int64), return_inverse=True)
    distinct = ["" if np.isnan(score) else f"{score:.9f}" for score in bits.view(float)]
    scores = pl.Series(distinct, dtype=pl.String).gather(places)
    rows = _json_arrays(answers.select("case", score=scores).sort("case", "score"))
    return _in_consonants(f"[{json.dumps(version)}, [{rows.str.join(', ').item()}]]")


def answer_id(fingerprint: str, score: float | None, looked_up: bool) -> str:
    """The id that ties a label in an exported history to the answer with this `fingerprint`.

    An answer that is `looked_up` has no text to show that it changed, so its `score` counts too.
    """
    return digest(fingerprint, f"{score:.9f}" if looked_up and score is not None else None)[:12]


def item_of_format_1(case: str, version: str, fingerprint: str) -> str:
    """The item id that format 1 gave this answer. Its exported histories have no `answer_id`."""
    return digest(case, version, fingerprint)[:12]


def sheet_id(item: str, rubric: int) -> str:
    """An `item`'s id on a sheet. It includes the `rubric`'s version, which sorting cannot lose."""
    return f"{item}-{rubric}"


def split_id(cell: str) -> tuple[str, int]:
    """The item and the rubric version in a sheet's id `cell`, or `("", 0)` if it is no such id.

    >>> split_id(" KFQVKFQVKFQV-2"), split_id("nonsense")
    (('kfqvkfqvkfqv', 2), ('', 0))
    """
    match = re.fullmatch(r"([a-z]{12})-([0-9]{1,6})", cell.strip().lower())
    return (match[1], int(match[2])) if match else ("", 0)


def permanent_random_numbers(seed: int, keys: pl.DataFrame) -> pl.Series:
    """A random 56-bit integer for each row of `keys`, which depends only on that row and `seed`.

    Drawing the cases with the smallest numbers picks largely the same cases from one draw to the
    next, so their labels can be reused. The number is the start of the SHA-256 hash of the JSON
    array `[seed, *row]`.

    References:
        Ohlsson (1995), in Business Survey Methods.

    >>> expected = int.from_bytes(sha256(b'[0, "Why?", null]').digest()[:7])
    >>> permanent_random_numbers(0, pl.DataFrame({"a": ["Why?"], "b": [None]}))[0] == expected
    True
    """
    rows = f"[{seed}, " + _json_arrays(keys).str.slice(1)
    return _hex_hashes(rows, 14).str.to_integer(base=16)


def digest(*parts: object) -> str:
    """A 128-bit hash of the JSON values `parts`, written as 32 consonants."""
    return _in_consonants(json.dumps(parts))


def _in_consonants(text: str) -> str:
    return sha256(text.encode()).hexdigest()[:32].translate(_LETTERS)


def _hex_hashes(texts: pl.Series, digits: int) -> pl.Series:
    hashes = [sha256(text).digest() for text in texts.cast(pl.Binary).to_list()]
    return pl.Series(texts.name, hashes, pl.Binary).bin.encode("hex").str.head(digits)


def _json_arrays(frame: pl.DataFrame) -> pl.Series:
    """What `json.dumps` gives for each row of texts and integers, but many times faster."""
    cells = pl.concat_str(map(_json_cells, frame), separator=", ")
    return pl.select("[" + cells + "]").to_series()


def _json_cells(column: pl.Series) -> pl.Series:
    if column.dtype != pl.String:
        return column.cast(pl.String).fill_null("null")
    if not column.str.contains(_NEEDS_ESCAPING).any():
        return ('"' + column + '"').fill_null("null")
    # JSON escapes the line breaks within a cell, so those between cells are the only ones left.
    return pl.Series(json.dumps(column.to_list(), separators=("\n", ":"))[1:-1].splitlines())
