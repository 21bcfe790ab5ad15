"""Find the header among the first rows of a CSV file or a sheet, and name the columns.

A title may stand above the header. The header may take two rows, or be absent.
"""

import re
from collections import Counter
from collections.abc import Sequence
from itertools import zip_longest
from typing import NamedTuple

import polars as pl

from truegap.core.cells import is_result
from truegap.core.messages import InputError, listing
from truegap.core.names import UNSCORED, find_roles, lower_by_name, main_roles_named
from truegap.core.vocabulary import WORDS
from truegap.formats import limits
from truegap.formats.shapes import are_measures, pattern_of

_NUMBER = re.compile(r"[-+]?[\d.,]+%?")


class HeaderLikeness(NamedTuple):
    """How much a row looks like a header. The fields are compared in this order."""

    roles_named: int
    only_words: bool
    width: int


def header_and_schema(
    top: Sequence[Sequence[str]], name: str
) -> tuple[int, dict[str, type[pl.String]]]:
    """The index of the header's last row, or -1 if there is no header, and the columns."""
    _, header = find_header(top)
    for upper in (header - 1, header):
        if upper >= 0 and (joined := _two_row_header(top[upper:], is_title=upper < header)):
            size, names = joined
            names = _column_names([names, *top[upper + size :]], 0, name)
            return upper + size - 1, dict.fromkeys(names, pl.String)
    if header or not _has_no_header(top):
        return header, dict.fromkeys(_column_names(top, header, name), pl.String)
    names = [f"column {index + 1}" for index in range(len(top[0]))]
    # As trec_eval writes it.
    if len(names) == 3 and any(are_measures([row[0]]) for row in top if row):
        names = ["metric", "case", "value"]
    return -1, dict.fromkeys(names, pl.String)


def _two_row_header(rows: Sequence[Sequence[str]], is_title: bool) -> tuple[int, list[str]] | None:
    """The number of rows and the names of a header that has labels above repeated names.

    A label covers the columns up to the next one, as a merged cell does. The labels must tell the
    repeated names apart, which a title does not. `is_title` says whether the first of the `rows`
    would otherwise be taken for a title; if not, the second would be taken for results.

    >>> _two_row_header([["", "A", "", "B", ""], ["id", "f1", "ms", "f1", "ms"]], True)
    (2, ['id', 'A f1', 'A ms', 'B f1', 'B ms'])
    """
    if len(rows) < 2:
        return None
    names = [name.strip() for name in rows[1]]
    counts = Counter(filter(None, names))
    repeated = [index for index, name in enumerate(names) if counts[name] > 1]
    if not repeated or any(map(_NUMBER.fullmatch, names)):
        return None
    columns = [[cell.strip() for cell in cells] for cells in zip_longest(*rows, fillvalue="")]
    labels, names = ([cells[row] for cells in columns] for row in (0, 1))
    groups: list[str] = []
    for label in labels:
        groups.append(label or "".join(groups[-1:]))
    pairs = {(groups[index], names[index]) for index in repeated if groups[index]}
    # A label in the first column that reaches over the ids is a title.
    covers_ids = repeated[0] > 0 and not any(labels[1 : repeated[0] + 1])
    if (
        len(pairs) < len(repeated)
        or covers_ids
        or any(names[i] in columns[i][2:] for i in repeated)
    ):
        return None
    sizes = Counter(groups[index] for index in repeated)
    are_metrics = all(lower_by_name(name) is not None and not is_result(name) for _, name in pairs)
    if not (is_title or not names[0] or min(sizes.values()) > 1 or are_metrics):
        return None
    joined = [
        f"{group} {name}".strip() if counts[name] > 1 or label in sizes else name or label
        for label, group, name in zip(labels, groups, names, strict=True)
    ]
    # pandas gives the names of the index a row of their own.
    index = columns[: repeated[0]] if len(rows) > 3 and bool(names[0]) == bool(labels[0]) else []
    are_named = (
        cells[2] and pattern_of(cells[2]) not in map(pattern_of, cells[3:]) for cells in index
    )
    if index and all(are_named) and not any(cells[2] for cells in columns[len(index) :]):
        return 3, [*(cells[2] for cells in index), *joined[len(index) :]]
    return 2, joined


def labelled_from_the_left(columns: list[str]) -> list[str]:
    """The `columns`, with a repeated name labelled by the column before it, where those are alike.

    They are alike if they share a word, or if each opens the same run of names and has no role.

    >>> labelled_from_the_left(["q", "old answer", "ok?", "new answer", "ok? (2)"])
    ['q', 'old answer', 'old ok?', 'new answer', 'new ok?']
    """
    header = [re.sub(r" \(\d+\)$", "", name) for name in columns]
    header = [name if name in columns else own for name, own in zip(header, columns, strict=True)]
    counts = Counter(header)
    blocks: dict[int, list[int]] = {}
    start = 0
    for index, name in enumerate(header):
        if counts[name] > 1:
            blocks.setdefault(start, []).append(index)
        else:
            start = index
    runs = {tuple(header[index] for index in block) for block in blocks.values()}
    if len(blocks) < 2 or len(runs) > 1 or 0 in blocks:
        return columns
    words = {start: re.split(r"[ _]+", header[start]) for start in blocks}
    common = set.intersection(*map(set, words.values()))
    are_adjacent = all(block[-1] + 1 in blocks for block in list(blocks.values())[:-1])
    is_unnamed = any(header[start] == f"column {start + 1}" for start in blocks)
    has_roles = find_roles([header[start] for start in blocks], ())
    if is_unnamed or not (common or (are_adjacent and not has_roles)):
        return columns
    names = list(header)
    for start, block in blocks.items():
        label = " ".join(word for word in words[start] if word not in common) or header[start]
        for index in block:
            names[index] = f"{label} {header[index]}"
    return names if len(set(names)) == len(names) else columns


def _has_no_header(top: Sequence[Sequence[str]]) -> bool:
    """Whether each cell of the first row is like those below it, and one of them is a score."""
    rows = [[cell.strip() for cell in row] for row in top if len(row) == len(top[0])]
    if len(rows) < 5 or main_roles_named(rows[0]) or not any(map(is_plain_result, rows[0])):
        return False
    labels = [cells for cells in zip(*rows, strict=True) if not is_plain_result(cells[0])]
    return len(labels) < len(rows[0]) > 1 and all(map(_continues, zip(*rows, strict=True)))


def _continues(cells: Sequence[str]) -> bool:
    """Whether the first of a column's `cells` is like the rest, and so is not its heading."""
    first, *rest = cells
    if is_plain_result(first) and first.lower() not in WORDS:
        return any(
            pattern_of(cell).strip("-").isdigit() == first.isdigit() and is_plain_result(cell)
            for cell in rest
        )
    return pattern_of(first) in map(pattern_of, rest) or (
        is_plain_result(first) and any(map(is_plain_result, rest))
    )


def find_header(top: Sequence[Sequence[str]]) -> tuple[HeaderLikeness, int]:
    """The likeness and the index of the row, among the first, that is most like a header.

    A title has fewer cells than the header, and a row of results names no role.

    >>> find_header([["Run of 3 May"], [], ["case", "v1", "v2"], ["q1", "1", "0"]])[1]
    2
    """
    best, best_index, widest = HeaderLikeness(-1, False, 0), 0, 0
    for index, row in enumerate(top):
        filled = [cell.strip() for cell in row if cell.strip()]
        roles_named = main_roles_named(filled)
        # Below a header, "Question id?" and "pass" are a question and its result.
        if max(len(filled), 3) <= widest and any(map(is_plain_result, filled)):
            roles_named = 0
        if len(filled) > widest or roles_named > 1:
            only_words = len(filled) > 1 and not any(map(is_plain_result, filled))
            if (likeness := HeaderLikeness(roles_named, only_words, len(filled))) > best:
                best, best_index = likeness, index
        # pandas leaves the header's first cell empty, above its index.
        above_index = 1 < len(filled) == len(row) - 1 and not row[0].strip()
        widest = max(widest, len(filled) + above_index)
    return best, best_index


def is_plain_result(cell: str) -> bool:
    """Whether a cell is a number or a verdict. A grade, such as "Helpful", may be a heading."""
    return bool(_NUMBER.fullmatch(cell)) or cell.lower() in WORDS or cell.lower() in UNSCORED


def _column_names(top: Sequence[Sequence[str]], header_index: int, name: str) -> list[str]:
    """Distinct names from the header. A first row of results is refused, since it would be lost."""
    header = [" ".join(cell.split()) for cell in top[header_index]] if top else []
    if not any(header):
        raise InputError(f"{name} is empty.")
    if len(header) > limits.COLUMNS:
        raise InputError(
            f"{name} has over {limits.COLUMNS:,} columns, which is the limit. Give each answer a "
            "row, with its case, version and score."
        )
    below = {cell.strip().lower() for row in top[header_index + 1 :] for cell in row}
    if score_words := below & set(WORDS):
        score_words |= {"pass", "fail", "true", "false"}
    # Versions may be numbers, which head their columns as words do.
    labels = [pattern_of(row[0]) for row in top[header_index:] if row]
    heads_ids = len(labels) > 3 and labels[0] not in labels[1:] and len(set(labels[1:4])) == 1
    if not (main_roles_named(header) or heads_ids) and any(
        _NUMBER.fullmatch(cell) or cell.lower() in score_words for cell in header
    ):
        raise InputError(
            "{} has no header: its first row is {}. Add a row that names the columns, such as "
            "case, version, score.",
            name,
            listing(header, 5),
        )
    seen: Counter[str] = Counter()
    names = []
    for index, cell in enumerate(header):
        column = cell or f"column {index + 1}"
        while seen[column] or (column != cell and column in header):
            seen[cell] += 1
            column = f"{cell} ({seen[cell]})"
        seen[column] += 1
        names.append(column)
    return names
