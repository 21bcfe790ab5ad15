"""Cases as a plain table, for outputs that have no room for answers."""

from truegap.render.blocks import Examples, Table
from truegap.render.text import shorten


def examples_table(block: Examples) -> Table:
    asked = any(row.question for row in block.rows)
    rows = tuple(
        (row.kind, row.case, *row.marks, *[shorten(" ".join(row.question.split()), 100)] * asked)
        for row in block.rows
    )
    header = ("", "case", *block.columns, *["question"] * asked)
    return Table(header, rows, "ll" + "r" * len(block.columns))
