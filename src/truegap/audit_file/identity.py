"""What a label belongs to, and a case's lasting random number. Files store these hashes, so they
must never change."""

import hashlib
import json
from collections.abc import Iterable, Mapping

# Shown in place of the version, where raters look answers up. It is no column of the results.
CODE_NAME = "code name"
# The two answers of a pair, in the order in which they are shown.
FIRST, SECOND = "first answer", "second answer"
# Without vowels or digits, no spreadsheet takes an id for a number, a date or a word.
_LETTERS = str.maketrans("0123456789abcdef", "bcdfghjkmnpqrstv")


def digest(*parts: object) -> str:
    return hashlib.sha256(json.dumps(parts).encode()).hexdigest()[:32].translate(_LETTERS)


def is_looked_up(shown: Iterable[str]) -> bool:
    """Whether raters who read these columns are pointed to answers that are kept elsewhere."""
    return {"answer", "case"}.intersection(shown) == {"case"}


def content_of(case: str, texts: Mapping[str, str], run: str) -> str:
    """A hash of what a rater reads. An answer that is looked up is known only by its `run`.

    >>> paris = {"question": "Capital of France?", "answer": "Paris"}
    >>> content_of("1", paris, "a") == content_of("2", paris, "b")
    True
    >>> content_of("1", {"answer": "Paris"}, "a") == content_of("2", {"answer": "Paris"}, "a")
    False
    """
    lines = {name: text.strip().splitlines() for name, text in texts.items() if name != CODE_NAME}
    read = sorted((name, text) for name, text in lines.items() if text)
    return digest(
        read, None if lines.get("question") else case, run if is_looked_up(texts) else None
    )


def run_of(version: str, scores: Iterable[tuple[str, float | None]]) -> str:
    """A hash of a version's name and its cases' scores: if a score differs, so may any answer."""
    return digest(
        version, sorted((case, "" if one is None else f"{one:.9f}") for case, one in scores)
    )


def answer_id(fingerprint: str, score: float | None, looked_up: bool) -> str:
    """What ties an exported label to its answer. One that is looked up has only its score."""
    return digest(fingerprint, f"{score:.9f}" if looked_up and score is not None else None)[:12]


def item_of_format_1(case: str, version: str, fingerprint: str) -> str:
    """The one tie that a label exported from format 1 has to its answer."""
    return digest(case, version, fingerprint)[:12]


def lot(seed: int, *name: object) -> int:
    """A permanent random number (Ohlsson 1995): the same for this seed and name in every draw."""
    return int.from_bytes(hashlib.sha256(json.dumps([seed, *name]).encode()).digest()[:7])
