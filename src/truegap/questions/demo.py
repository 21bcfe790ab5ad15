"""Made-up results in which the truth is known: neither new version is any better."""

import csv
import io
from collections.abc import Iterable, Iterator
from random import Random

RIGHT = 0.75
LUCK_CASES, PADDED_CASES, LABELLED = 200, 600, 200
# How often the grader passes a wrong answer, and fails a right one.
_FALSE_PASS, _FALSE_FAIL = {"short": 0.04, "long": 0.6}, 0.02
# How often a case goes the same way for both versions, over and above chance.
_SHARED = 0.6
_PADDING = (
    "Good question! Let us work through it step by step. We multiply {a} by {b}, taking care "
    "with each digit, and then check the result. So we can be confident that the answer is {said}."
)


def luck(seed: int = 0) -> str:
    """A CSV file of two equally good versions, graded without error."""
    rows = (
        (case, version, int(right))
        for case, both in _cases(Random(seed), LUCK_CASES)
        for version, right in zip(("v1", "v2"), both, strict=True)
    )
    return _csv(("case", "version", "score"), rows)


def padding(seed: int = 0) -> str:
    """A CSV file of two equally good versions, whose grader likes the one with long answers.

    The column `label` holds the truth for a random sample of the cases.
    """
    chance = Random(seed)
    labelled = sorted(range(PADDED_CASES), key=lambda _: chance.random())[:LABELLED]
    rows = []
    for place, (case, both) in enumerate(_cases(chance, PADDED_CASES)):
        a, b = 12 + place % 77, 13 + place // 7
        for version, right in zip(("short", "long"), both, strict=True):
            said = a * b + (0 if right else 10)
            answer = _PADDING.format(a=a, b=b, said=said) if version == "long" else f"It is {said}."
            passed = chance.random() < (1 - _FALSE_FAIL if right else _FALSE_PASS[version])
            label = int(right) if place in labelled else ""
            rows.append((case, version, int(passed), label, f"What is {a} x {b}?", a * b, answer))
    return _csv(("case", "version", "score", "label", "question", "reference", "answer"), rows)


def _cases(chance: Random, number: int) -> Iterator[tuple[str, tuple[bool, bool]]]:
    # Only `random()` is used: it alone gives the same numbers in every release of Python.
    for place in range(number):
        old = chance.random() < RIGHT
        new = old if chance.random() < _SHARED else chance.random() < RIGHT
        yield f"q{place + 1:03}", (old, new)


def _csv(header: tuple[str, ...], rows: Iterable[Iterable[object]]) -> str:
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows([header, *rows])
    return text.getvalue()
