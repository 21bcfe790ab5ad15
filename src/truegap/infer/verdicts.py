"""Side-by-side verdicts: which of two versions won, and which was shown first."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import polars as pl

from truegap.errors import InputError, listing, quoted
from truegap.formats.table import Table
from truegap.results.base import Input
from truegap.scores.table import Origin
from truegap.spec.roles import find_roles, key, named_column, settle
from truegap.spec.score_words import UNSCORED

_VERDICTS = (
    "winner|verdict|preference|preferred|choice|judgement|judgment|decision|vote|better",
    "result|outcome|label|score",
)
_ORDERS = (
    "order|ordering|presentationorder|first|shownfirst|firstshown|swapped|swap|flipped|reversed"
)
_SIDES = ("(model|version|system|variant)(a|1)", "(model|version|system|variant)(b|2)")


def _words(**meanings: str) -> dict[str, str]:
    return {word: meaning for meaning, words in meanings.items() for word in words.split()}


_VERDICT_WORDS = _words(
    a="a a>b a>>b b<a b<<a awins",
    b="b b>a b>>a a<b a<<b bwins",
    first="first left",
    second="second right",
    win="win wins won loss lose loses lost",
    tie="tie tied draw equal same both neither c a=b b=a = tiebothbad bothbad bothgood",
)
_ORDER_WORDS = _words(
    a="a ab afirst a>b",
    b="b ba bfirst b>a",
    usual="original forward normal default false no 0",
    swapped="swapped reversed reverse flipped backward true yes 1",
)


@dataclass(frozen=True, eq=False)
class Verdicts:
    """`frame` has the table's columns, and `_case`, `_a`, `_b`, `_winner` and `_first`.

    `_a` and `_b` are the row's versions. `_winner` is one of them, empty for a tie, or null where
    there is no verdict; `_first` is null where the order is not known. `lettered` says that the
    first of `versions` is A, and `letters` how A and B were read, where that matters.
    """

    frame: pl.DataFrame
    origin: Origin
    versions: tuple[str, ...]
    lettered: bool
    letters: str | None


def read_verdicts(
    table: Table,
    names: Sequence[str | None] = (None, None),
    verdict_column: str | None = None,
    order_column: str | None = None,
    case_column: str | None = None,
    letters: str | None = None,
) -> Verdicts:
    """`names` are the old and the new version, as far as the user gave them."""
    if table.frame.is_empty():
        raise InputError(f"{table.name} has no rows of verdicts.")
    frame, roles = _by_role(table, verdict_column, order_column, case_column)

    def locate(row: int) -> str:
        return f"{table.name}, {table.locate(row)}"

    def where(row: int) -> str:
        return locate(frame["_row"][row])

    for role in ("case", "a", "b"):
        if f"_{role}" in frame and (empty := frame[f"_{role}"].is_null()).any():
            row = empty.arg_true()[0]
            raise InputError(
                f"{where(row)}: {roles[role]} is empty. Fill it in, or remove the row."
            )
    sided = "_a" in frame
    frame, versions, lettered = _with_versions(frame, names)
    verdict = _meanings(frame, "_verdict", _VERDICT_WORDS, where)
    if (unsaid := verdict == "win").any():
        row = unsaid.arg_true()[0]
        raise InputError(
            f"{where(row)}: the verdict {quoted(frame['_verdict'][row])} does not say for which "
            "version. Write the winner: A (old), B (new) or its name."
        )
    order = _meanings(frame, "_order", _ORDER_WORDS, where)
    if sided and frame["_a"].n_unique() > 1:
        # The versions change sides, so the sides are the order.
        order = pl.Series(["is_a"] * frame.height)
    elif sided and "order" not in roles:
        order = order.fill_null("a")
    in_letters = bool(verdict.is_in(["a", "b"]).any())
    moved = bool(order.is_in(["b", "is_b", "swapped"]).any()) and in_letters
    if moved and letters is None:
        letters = _letters(order, sided, table.name)
    turned = order.is_in(["b", "is_b", "swapped"]).fill_null(False)
    places = ["first", "second", *["a", "b"] * (moved and letters == "positions")]
    if order.count() and (unsure := verdict.is_in(places) & order.is_null()).any():
        raise InputError(
            f"{where(unsure.arg_true()[0])}: the order is empty, so who won is unknown."
        )
    a_wins = verdict.is_in(["a", "is_a", "first"]) != (turned & verdict.is_in(places))
    a, b = pl.col("_a"), pl.col("_b")
    frame = frame.with_columns(
        _winner=pl.when(verdict == "tie")
        .then(pl.lit(""))
        .when(a_wins)
        .then(a)
        .when(~a_wins)
        .then(b),
        _first=pl.when(turned).then(b).when(order.is_not_null()).then(a),
    )
    if "_case" not in frame:
        if frame["_first"].n_unique() > 1:
            raise InputError(
                f"{table.name}: a case judged in both orders must count once. Name the column "
                "that holds the case's id with --case-column."
            )
        frame = frame.with_columns(_case=(pl.col("_row") + 1).cast(pl.String))
    source = Input(table.name, table.format, table.frame.height, roles, table.sha256)
    return Verdicts(frame, Origin(source, locate), versions, lettered, letters if moved else None)


def _by_role(
    table: Table, verdict: str | None, order: str | None, case: str | None
) -> tuple[pl.DataFrame, dict[str, str]]:
    """The table with a row per verdict, and each role's cells in a column of its own."""
    columns, source = table.frame.columns, table.name

    def matching(pattern: str) -> list[str]:
        return [column for column in columns if re.fullmatch(pattern, key(column))]

    def one(role: str, given: str | None, *patterns: str) -> str | None:
        if given is not None:
            return named_column(given, columns, f"--{role}-column", source)
        found = next(filter(None, map(matching, patterns)), [])
        if len(found) > 1:
            raise InputError(
                f"{source}: more than one column could be the {role}: {listing(found)}. "
                f"Name one with --{role}-column."
            )
        return found[0] if found else None

    both = [matching(f"({'|'.join(_VERDICTS)}|){way}") for way in ("ab", "ba")]
    twice = verdict is None and order is None and all(len(found) == 1 for found in both)
    usual = find_roles(columns, ())
    if case is None and (candidates := usual.get("case") or usual.get("question")):
        case = settle("case", candidates, source)
    sides = [matching(pattern) for pattern in _SIDES]
    roles = {
        "case": one("case", case),
        "verdict": both[0][0] if twice else one("verdict", verdict, *_VERDICTS),
        "order": None if twice else one("order", order, _ORDERS),
        **({"a": sides[0][0], "b": sides[1][0]} if all(sides) else {}),
    }
    if roles["verdict"] is None:
        raise InputError(
            f"{source}: no column holds the verdict (A, B or tie). Name it with --verdict-column. "
            f"The columns are {listing(columns, 20)}."
        )

    def cells(column: str) -> pl.Series:
        return table.frame[column].cast(pl.String).str.strip_chars().replace("", None)

    named = {role: column for role, column in roles.items() if column is not None}
    own = {f"_{role}": cells(column) for role, column in named.items()}
    frame = table.frame.select(pl.exclude("^_.*$"), _order=pl.lit(None, pl.String))
    frame = frame.with_columns(**own).with_row_index("_row")
    if twice:
        named["order"] = " and ".join(found[0] for found in both)
        second = frame.with_columns(_verdict=cells(both[1][0]), _order=pl.lit("BA"))
        frame = pl.concat([frame.with_columns(_order=pl.lit("AB")), second])
        if "_case" not in frame:
            frame = frame.with_columns(_case=(pl.col("_row") + 1).cast(pl.String))
    return frame, named


def _plain(cells: pl.Series) -> pl.Series:
    """Cells without their decoration: "[[A]]" and "Response A" are both "a"."""
    text = cells.str.to_lowercase().str.replace_all(r"[^\w<>=]|_", "")
    return text.str.replace(r"^(model|response|answer|assistant|version|option)([ab])$", "$2")


def _unscored(cells: pl.Series) -> pl.Series:
    return cells.str.to_lowercase().is_in(list(UNSCORED))


def _other_words(cells: pl.Series, words: dict[str, str]) -> list[str]:
    """The commonest cells that could be names of versions. A number could mean too many things."""
    counts = cells.drop_nulls().alias("cell").value_counts()
    common = counts.sort("count", "cell", descending=[True, False])["cell"]
    # Beside letters, any other word is a slip, not the name of a version.
    if _plain(common).is_in(["a", "b", "ab", "ba"]).any():
        return []
    usual = _plain(common).is_in(list(words)) | common.str.contains(r"^[-+]?[\d.,]+$")
    return common.filter(~usual & ~_unscored(common)).head(10).to_list()


def _with_versions(
    frame: pl.DataFrame, names: Sequence[str | None]
) -> tuple[pl.DataFrame, tuple[str, ...], bool]:
    """The frame with each row's `_a` and `_b`, all the versions, and whether they were lettered."""
    if "_a" in frame:
        seen = pl.concat([frame["_a"], frame["_b"]]).unique(maintain_order=True).to_list()
        first = {name.casefold(): name for name in reversed(seen)}
        meant = {name: first[name.casefold()] for name in seen}
        frame = frame.with_columns(pl.col("_a", "_b").replace_strict(meant))
        return frame, tuple(dict.fromkeys(meant.values())), False
    spelt = _other_words(frame["_order"], _ORDER_WORDS)
    spelt += _other_words(frame["_verdict"], _VERDICT_WORDS)
    given = [name for name in names if name is not None and name.casefold() not in ("a", "b")]
    distinct = {name.casefold(): name for name in reversed([*given, *spelt])}
    versions = [distinct[n] for n in dict.fromkeys(n.casefold() for n in [*given, *spelt])][:2]
    lettered = len(versions) < 2 and not spelt
    if lettered:
        versions = [
            n if n and n in given else letter for n, letter in zip(names, "AB", strict=True)
        ]
    a, b = (*versions, "")[:2]
    return frame.with_columns(_a=pl.lit(a), _b=pl.lit(b)), tuple(versions), lettered


def _meanings(
    frame: pl.DataFrame, column: str, words: dict[str, str], where: Callable[[int], str]
) -> pl.Series:
    """What each cell means: one of `words`, or "is_a" or "is_b" where it names a version."""
    cells = frame[column]
    spellings = cells.drop_nulls().unique()
    usual = _plain(spellings).replace_strict(words, default=None, return_dtype=pl.String)
    found = cells.replace_strict(spellings, usual, default=None, return_dtype=pl.String)
    lower = cells.str.to_lowercase()
    for side in "ab":
        name = frame[f"_{side}"].str.to_lowercase()
        found = found.set(((lower == name) & (name != side)).fill_null(False), f"is_{side}")
    if (unknown := found.is_null() & ~_unscored(cells).fill_null(True)).any():
        row = unknown.arg_true()[0]
        expected = "A, B, tie, first, second" if column == "_verdict" else "AB, BA"
        raise InputError(
            f"{where(row)}: the {column[1:]} {quoted(cells[row])} is not {expected} or one of the "
            "two versions.\nIf it means that there is none, leave the cell empty."
        )
    return found


def _letters(order: pl.Series, sided: bool, source: str) -> str:
    """Whether A and B stay with the versions when the order changes, or with the positions."""
    if order.is_in(["a", "b"]).any():
        return "versions"
    if order.is_in(["is_a", "is_b"]).any() and not sided:
        return "positions"
    raise InputError(
        f"{source}: in a swapped row, A could be the same version as ever, or the answer shown "
        "first. Say which, with --letters versions or --letters positions."
    )
