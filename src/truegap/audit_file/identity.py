"""The hashes that tie a label to its answer, and the random numbers that order the cases.

Audit files and exported sheets store these values, so no function here may change its output.
"""

import json
from collections.abc import Iterable, Mapping, Sequence
from hashlib import sha256

import numpy as np
import polars as pl

from truegap.core.scores import squeezed

# Shown in place of the version when raters look answers up. It is not a column of the results.
CODE_NAME = "code name"
# The two answers of a pair, in the order in which they are shown.
FIRST, SECOND = "first answer", "second answer"
# Without vowels or digits, no spreadsheet takes an id for a number, a date or a word.
_LETTERS = str.maketrans("0123456789abcdef", "bcdfghjkmnpqrstv")
# What `json.dumps` escapes: quotes, backslashes, and all but printable ASCII.
_NEEDS_ESCAPING = r'["\\]|[^ -~]'


def digest(*parts: object) -> str:
    """A 128-bit hash of the JSON values `parts`, written as 32 consonants."""
    return _in_consonants(json.dumps(parts))


def is_looked_up(shown: Iterable[str]) -> bool:
    """Whether the `shown` columns give raters a case id to look up, and not the answer's text."""
    return {"answer", "case"}.intersection(shown) == {"case"}


def fingerprints(frame: pl.DataFrame, columns: Sequence[str]) -> pl.Series:
    """A hash of each row's texts in `columns`, which ignores differences in white space.

    >>> fingerprints(pl.DataFrame({"answer": ["a b", " a\\r\\n b"]}), ["answer"]).to_list()
    ['c8687a08aa5d6ed2', 'c8687a08aa5d6ed2']
    """
    cleaned = [squeezed(frame[name]) for name in columns]
    texts = pl.select(pl.concat_str(cleaned, separator="\n").alias("fingerprint")).to_series()
    if "answer" in columns:
        return _hex_hashes(texts, 16)
    # Without the answer, the versions share their texts, so each is worth hashing only once.
    distinct = texts.unique()
    return texts.replace_strict(distinct, _hex_hashes(distinct, 16), return_dtype=pl.String)


def content_hash(case: str, texts: Mapping[str, str], run: str) -> str:
    """A hash of everything that a label depends on. Answers with one hash share their labels.

    Args:
        case: The case's id, which counts only if no question is shown.
        texts: What the rater reads, by column.
        run: The version's `run_hash`, which counts only if raters look the answer up.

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
