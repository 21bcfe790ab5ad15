"""Made-up results to audit, and a rater who knows the truth about them."""

import csv

import numpy as np
import polars as pl
import pytest

from truegap.audit import draw
from truegap.audit_file.label_log import LabelLog
from truegap.audit_file.store import open_audit


@pytest.fixture
def results(tmp_path):
    path = tmp_path / "results.csv"
    made_up().write_csv(path)
    return path


@pytest.fixture
def audit(results, tmp_path):
    """An audit of 30 cases, with no labels yet."""
    path = tmp_path / "audit.db"
    draw(results, out=path, cases=30)
    return path


def made_up(cases=200, false_fail=(0.1, 0.1), false_pass=(0.1, 0.1), seed=0):
    """Results of v1 and v2. An answer's text says whether it is right, but not whose it is."""
    rng = np.random.default_rng(seed)
    right = rng.random((2, cases)) < 0.7
    passed = rng.random((2, cases)) < np.where(
        right, 1 - np.vstack(false_fail), np.vstack(false_pass)
    )
    rows = [
        {
            "case": f"q{case:03}",
            "version": version,
            "score": int(passed[side, case]),
            "human": int(right[side, case]),
            "task": ("sql", "chat", "maths")[case % 3],
            "question": f"Question {spelt(case)}?",
            "reference": f"Reference {spelt(case)}",
            "answer": f"{'Right' if right[side, case] else 'Wrong'} {spelt(rng.integers(10**9))}",
        }
        for case in range(cases)
        for side, version in enumerate(("v1", "v2"))
    ]
    return pl.DataFrame(rows)


def spelt(number):
    return "".join("abcdefghij"[int(digit)] for digit in str(number))


def truth(item):
    return float(item.texts["answer"].startswith("Right"))


def drawn(path):
    with open_audit(path) as audit:
        return audit.items()


def label_all(path, rater="rater1", judge=truth, first=None, kind="label"):
    with open_audit(path, write=True) as audit:
        log = LabelLog(audit)
        for name in log.queue(kind, rater)[:first]:
            log.record(kind, name, rater, judge(audit.item(name)))


def history(path):
    with open_audit(path) as audit:
        return LabelLog(audit).history()


def read_rows(path):
    with path.open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def write_rows(path, rows, encoding="utf-8", **dialect):
    with path.open("w", encoding=encoding, newline="") as file:
        writer = csv.DictWriter(file, rows[0], **dialect)
        writer.writeheader()
        writer.writerows(rows)
    return path


def codes(result):
    return {note.code for note in result.notes}
