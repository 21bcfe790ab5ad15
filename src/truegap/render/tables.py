"""Cases as a plain table, for outputs that have no room for whole answers."""

from truegap.render.blocks import Examples, Grid


def examples_table(block: Examples) -> Grid:
    """A case with one answer shows it beside its reference; any other shows its question."""
    texts = [{"Question": row.question, **dict(row.texts)} for row in block.rows]
    answered = "Answer" not in block.columns and any("Answer" in text for text in texts)
    wanted = {"Reference": 60, "Answer": 130} if answered else {"Question": 100}
    longest = {name: most for name, most in wanted.items() if any(t.get(name) for t in texts)}
    rows = tuple(
        (
            row.kind,
            row.case,
            *row.marks,
            *(start(text.get(name, ""), most) for name, most in longest.items()),
        )
        for row, text in zip(block.rows, texts, strict=True)
    )
    header = ("", "case", *block.columns, *map(str.lower, longest))
    return Grid(header, rows, "ll" + "r" * len(block.columns))


def start(text: str, most: int) -> str:
    """The start of a text, on one line."""
    line = " ".join(text.split())
    return line if len(line) <= most else line[: most - 1] + "…"
