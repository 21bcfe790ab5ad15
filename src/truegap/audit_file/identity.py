"""The hashes that tie a label to its answer, and the random numbers that order the cases.

Audit files and exported sheets store these values, so no function here may change its output.
"""

import json
from collections.abc import Iterable, Mapping, Sequence
from hashlib import sha256

import polars as pl

from truegap.core.scores import squeezed

# Shown in place of the version when raters look answers up. It is not a column of the results.
CODE_NAME = "code name"
# The two answers of a pair, in the order in which they are shown.
FIRST, SECOND = "first answer", "second answer"
# Without vowels or digits, no spreadsheet takes an id for a number, a date or a word.
_LETTERS = str.maketrans("0123456789abcdef", "bcdfghjkmnpqrstv")


def digest(*parts: object) -> str:
    """A 128-bit hash of the JSON values `parts`, written as 32 consonants."""
    return sha256(json.dumps(parts).encode()).hexdigest()[:32].translate(_LETTERS)


def is_looked_up(shown: Iterable[str]) -> bool:
    """Whether the `shown` columns give raters a case id to look up, and not the answer's text."""
    return {"answer", "case"}.intersection(shown) == {"case"}


def fingerprints(frame: pl.DataFrame, columns: Sequence[str]) -> pl.Series:
    """A hash of each row's texts in `columns`, which ignores differences in white space.

    >>> fingerprints(pl.DataFrame({"answer": ["a b", " a\\r\\n b"]}), ["answer"]).to_list()
    ['c8687a08aa5d6ed2', 'c8687a08aa5d6ed2']
    """
    texts = pl.select(pl.concat_str([squeezed(frame[name]) for name in columns], separator="\n"))
    hashes = [sha256(text).digest() for text in texts.to_series().cast(pl.Binary).to_list()]
    return pl.Series("fingerprint", hashes, pl.Binary).bin.encode("hex").str.head(16)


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


def run_hash(version: str, scores: Iterable[tuple[str, float | None]]) -> str:
    """A hash of a `version`'s name and its `scores`, given as pairs of case and score.

    It stands in for answers whose text we never see: if any score differs, any answer may.
    """
    cells = [(case, "" if score is None else f"{score:.9f}") for case, score in scores]
    return digest(version, sorted(cells))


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
    rows = zip(*(_json_cells(column) for column in keys), strict=True)
    hashes = [sha256(f"[{seed}, {', '.join(row)}]".encode()).digest() for row in rows]
    return pl.Series(hashes, dtype=pl.Binary).bin.encode("hex").str.head(14).str.to_integer(base=16)


def _json_cells(column: pl.Series) -> list[str]:
    # One call is many times faster than one per cell. JSON escapes the line breaks within a cell.
    return json.dumps(column.to_list(), separators=("\n", ":"))[1:-1].splitlines()
