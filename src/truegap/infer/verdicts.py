"""Side-by-side verdicts: which of two versions won, and which was shown first."""

import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace

import polars as pl

from truegap.core.messages import InputError, Message, Option, UserText, listing
from truegap.core.names import UNSCORED, WORDS, find_roles, key, named_column
from truegap.core.run import Input
from truegap.core.scores import Origin
from truegap.formats.table import Table
from truegap.infer.layout import settle

# MERGED: The columns of a table of verdicts: who met, who won, and who was shown first.


VERDICT_NAMES = (
    "winner|verdict|preference|preferred|choice|judgement|judgment|decision|vote|better",
    "result|outcome|label|score",
)
_ORDERS = (
    "order|ordering|presentationorder|first|shownfirst|firstshown|swapped|swap|flipped|reversed"
)
_VERSION = "(model|version|system|variant|player)"
_SIDES = (f"{_VERSION}(a|1|left)|left{_VERSION}", f"{_VERSION}(b|2|right)|right{_VERSION}")
# Chatbot Arena's public files have a column of 0 and 1 for each outcome.
_TICKS = {"A": "winnermodela", "B": "winnermodelb", "tie": "winnertie"}
_SAMPLE = 500


def matching(columns: Iterable[str], *patterns: str) -> list[str]:
    """The columns that fit the first of `patterns` that any fits."""
    keys = {column: key(column) for column in columns}
    tiers = ([name for name in keys if re.fullmatch(one, keys[name])] for one in patterns)
    return next(filter(None, tiers), [])


def side_columns(columns: Sequence[str]) -> list[str]:
    """The two columns that name each row's versions; none if the table has no such pair."""
    for patterns in (_SIDES, ("winner", "loser")):
        if all(sides := [matching(columns, pattern) for pattern in patterns]):
            return [found[0] for found in sides]
    return []


def holds_matches(table: Table) -> bool:
    """Whether each row names two versions. Columns of such names may also hold their scores."""
    if table.metrics or not (sides := side_columns(table.frame.columns)):
        return False
    a, b = (trimmed(table.frame[side].head(_SAMPLE)).str.to_lowercase() for side in sides)
    both = pl.concat([a, b]).drop_nulls()
    marks = both.str.contains(r"^[-+]?[\d.,]+%?$") | both.is_in(list(WORDS))
    # Scores are often alike, where a version seldom meets itself.
    alike = (a == b).sum()
    if 2 * marks.sum() <= len(both):
        return bool(matching(table.frame.columns, *VERDICT_NAMES)) or 10 * alike < len(a)
    # Versions may go by numbers, but then they recur.
    recur = 4 * both.n_unique() < len(both)
    return recur and not alike and bool(matching(table.frame.columns, *VERDICT_NAMES))


def trimmed(cells: pl.Series) -> pl.Series:
    """Text with null for an empty cell."""
    text = cells.cast(pl.String).str.strip_chars()
    return text.set(empty.fill_null(False), None) if (empty := text == "").any() else text


def by_role(
    table: Table, verdict: str | None, order: str | None, case: str | None, taken: Sequence[str]
) -> tuple[pl.DataFrame, dict[str, str]]:
    """The table with a row per verdict and a column for each role, and where each came from.

    The columns that are `taken` have another job, unless nothing else could be the verdict.
    """
    columns, source = table.frame.columns, table.name
    free = [column for column in columns if column not in taken]
    if not matching(free, *VERDICT_NAMES, _TICKS["A"]):
        free = columns

    def one(role: str, given: str | None, *patterns: str) -> str | None:
        if given is not None:
            return named_column(given, columns, f"--{role}-column", source)
        if len(found := matching(free, *patterns)) > 1:
            raise InputError(
                "{source}: more than one column could be the {role}: {found}. Name one with "
                "--{role}-column.",
                source=source,
                role=role,
                found=listing(found),
            )
        return found[0] if found else None

    both = [matching(free, f"({'|'.join(VERDICT_NAMES)}|){way}") for way in ("ab", "ba")]
    twice = verdict is None and order is None and all(len(found) == 1 for found in both)
    usual = find_roles(columns, ())
    if case is None and (candidates := usual.get("case") or usual.get("question")):
        case = settle("case", candidates, source)
    roles = {
        "case": one("case", case),
        "verdict": both[0][0] if twice else one("verdict", verdict, *VERDICT_NAMES),
        "order": None if twice else one("order", order, _ORDERS),
        **dict(zip("ab", side_columns(columns), strict=False)),
    }
    named = {role: column for role, column in roles.items() if column is not None}
    own = {f"_{role}": trimmed(table.frame[column]) for role, column in named.items()}
    if "verdict" not in named:
        own["_verdict"], named["verdict"] = _ticked(table)
    frame = table.frame.select(pl.exclude("^_.*$"), _order=pl.lit(None, pl.String))
    frame = frame.with_columns(**own).with_row_index("_row")
    if twice:
        named["order"] = " and ".join(found[0] for found in both)
        second = frame.with_columns(_verdict=trimmed(table.frame[both[1][0]]), _order=pl.lit("BA"))
        frame = pl.concat([frame.with_columns(_order=pl.lit("AB")), second])
    return frame, named


def _ticked(table: Table) -> tuple[pl.Series, str]:
    """The verdicts of a table that has a column for each outcome, and the names of those."""
    columns = table.frame.columns
    ticks = {word: found[0] for word in _TICKS if (found := matching(columns, _TICKS[word]))}
    if not {"A", "B"} <= set(ticks):
        raise InputError(
            "{}: no column holds the verdict (A, B or tie). Name it with {}. The columns are {}.",
            table.name,
            Option("verdict_column"),
            listing(columns, 20),
        )
    on = {
        word: trimmed(table.frame[name]).str.to_lowercase().is_in(["1", "1.0", "true"])
        for word, name in ticks.items()
    }
    # Two ticks in a row make a verdict that is refused, with its place.
    words = [pl.when(on[word]).then(pl.lit(word)) for word in ticks]
    joined = pl.select(pl.concat_str(words, separator=" and ", ignore_nulls=True)).to_series()
    return trimmed(joined), ", ".join(ticks.values())


# MERGED: What a verdict, or the order of a pair, may be written as.


def _words(**meanings: str) -> dict[str, str]:
    return {word: meaning for meaning, words in meanings.items() for word in words.split()}


VERDICT_WORDS = _words(
    a="a a>b a>>b b<a b<<a awins",
    b="b b>a b>>a a<b a<<b bwins",
    first="first left",
    second="second right",
    win="win wins won loss lose loses lost",
    tie="tie tied draw equal same both neither c a=b b=a = tiebothbad bothbad bothgood",
)
ORDER_WORDS = _words(
    a="a ab afirst a>b",
    b="b ba bfirst b>a",
    usual="original forward normal default false no 0",
    swapped="swapped reversed reverse flipped backward true yes 1",
)
# "is_a" and "is_b" are the cells that name a row's version.
MEANING = pl.Enum(sorted({*VERDICT_WORDS.values(), *ORDER_WORDS.values(), "is_a", "is_b"}))


def _plain(cells: pl.Series) -> pl.Series:
    """Cells without their decoration: "[[A]]" and "Response A" are both "a"."""
    text = cells.str.to_lowercase().str.replace_all(r"[^\w<>=]|_", "")
    return text.str.replace(r"^(model|response|answer|assistant|version|option)([ab])$", "$2")


def _unscored(cells: pl.Series) -> pl.Series:
    return cells.str.to_lowercase().is_in(list(UNSCORED))


def other_words(cells: pl.Series, words: dict[str, str]) -> list[str]:
    """The commonest cells that could be names of versions. A number could mean too many things."""
    counts = cells.drop_nulls().alias("cell").value_counts()
    common = counts.sort("count", "cell", descending=[True, False])["cell"]
    # Beside letters, any other word is a slip, not the name of a version.
    if _plain(common).is_in(["a", "b", "ab", "ba"]).any():
        return []
    usual = _plain(common).is_in(list(words)) | common.str.contains(r"^[-+]?[\d.,]+$")
    return common.filter(~usual & ~_unscored(common)).head(10).to_list()


def meanings(
    frame: pl.DataFrame, role: str, versions: Sequence[str], where: Callable[[int], str]
) -> pl.Series:
    """The `MEANING` of each row's verdict, label or order."""
    cells, words = frame[f"_{role}"], ORDER_WORDS if role == "order" else VERDICT_WORDS
    spellings = cells.drop_nulls().unique()
    usual = _plain(spellings).replace_strict(words, default=None, return_dtype=pl.String)
    found = usual.cast(MEANING).gather(cells.cast(pl.Enum(spellings)).to_physical())
    known = [name.lower() for name in versions]
    if spellings.str.to_lowercase().is_in(known).any():
        lower = cells.str.to_lowercase()
        names = {side: frame[f"_{side}"].cast(pl.String).str.to_lowercase() for side in "ab"}
        absent = lower.is_in(known) & (lower != names["a"]) & (lower != names["b"])
        if (absent & found.is_not_null()).any():
            # If A wins a row of B against C, then letters are sides, in every row.
            lower = pl.select(pl.when(found.is_null()).then(lower)).to_series()
        for side, name in names.items():
            named = pl.when((lower == name) & (name != side)).then(pl.lit(f"is_{side}", MEANING))
            found = pl.select(named.otherwise(found)).to_series()
    rest = (found.is_null() & cells.is_not_null()).arg_true()
    if (unknown := ~_unscored(cells.gather(rest))).any():
        row = rest[unknown.arg_true()[0]]
        expected = "AB, BA" if role == "order" else "A, B, tie, first, second"
        raise InputError(
            "{place}: the {role} {cells} is not {expected} or one of the two versions.\n"
            "If it means that there is none, leave the cell empty.",
            place=where(row),
            role=role,
            cells=UserText(cells[row]),
            expected=expected,
        )
    return found


def names_a_side(cells: pl.Series) -> bool:
    """Whether any verdict goes by a letter or a position, and not by a version's name."""
    found = _plain(cells.unique()).replace_strict(VERDICT_WORDS, default="tie")
    return bool((found != "tie").any())


# MERGED: Side-by-side verdicts: which of two versions won, and which was shown first.


TIE = ""
_A, _B = pl.col("_a"), pl.col("_b")
_TURNED = ["b", "is_b", "swapped"]


@dataclass(frozen=True, eq=False)
class Verdicts:
    """`frame` has the table's columns, and `_case`, `_a`, `_b`, `_winner` and `_first`.

    `_a` and `_b` are the row's versions. `_winner` is one of them, `TIE`, or null where there is
    no verdict; `_first` is null where the order is not known. `lettered` says that the first of
    `versions` is the old one, and `letters` how A and B were read, where that matters.

    Where the table names the versions in each row, those columns are an enum of `versions`.
    """

    frame: pl.DataFrame
    origin: Origin
    versions: tuple[str, ...]
    lettered: bool = False
    letters: str | None = None

    @property
    def roles(self) -> dict[str, str]:
        return dict(self.origin.input.columns)

    @property
    def shuffled(self) -> bool:
        """Whether the tool put each pair in a random order, and kept no record of it."""
        return self.origin.input.format == "AlpacaEval"

    def where(self, row: int) -> str:
        return self.origin.locate(self.frame["_row"][row])

    def between(self, old: str, new: str) -> "Verdicts":
        """The rows on two versions, with their names as text."""
        frame = self.frame.with_columns(pl.col("_a", "_b", "_winner", "_first").cast(pl.String))
        kept = frame.filter(_A.is_in([old, new]), _B.is_in([old, new]), _A != _B)
        return replace(self, frame=kept)


def read_verdicts(
    table: Table,
    names: Sequence[str | None] = (None, None),
    verdict_column: str | None = None,
    order_column: str | None = None,
    case_column: str | None = None,
    letters: str | None = None,
    *,
    taken: Sequence[str] = (),
    needs_cases: bool = True,
) -> Verdicts:
    """`names` are the old and the new version, as far as the user gave them.

    The columns that are `taken` hold no verdict of the judge. Unless it `needs_cases`, a table
    with no ids gets no `_case`.
    """
    if table.frame.is_empty():
        raise InputError(f"{table.name} has no rows of verdicts.")
    frame, roles = by_role(table, verdict_column, order_column, case_column, taken)
    source = Input(table.name, table.format, table.frame.height, roles, table.sha256)
    found = Verdicts(frame, Origin(source, lambda row: f"{table.name}, {table.locate(row)}"), ())
    for role in ("case", "a", "b"):
        if role in roles and (cells := frame[f"_{role}"]).null_count():
            place = found.where(cells.is_null().arg_true()[0])
            raise InputError(f"{place}: {roles[role]} is empty. Fill it in, or remove the row.")
    found = _with_sides(found) if "a" in roles else _with_versions(found, names)
    found = _with_winners(_with_order(found), "verdict", letters)
    if "case" in roles or not needs_cases:
        return found
    if frame.height == table.frame.height and found.frame["_first"].n_unique() > 1:
        raise InputError(
            "{}: a case judged in both orders must count once. Name the column that holds the "
            "case's id with {}.",
            table.name,
            Option("case_column"),
        )
    return replace(found, frame=found.frame.with_columns(_case=(pl.col("_row") + 1).cast(str)))


def relabelled(verdicts: Verdicts, cells: pl.Series, letters: str | None) -> Verdicts:
    """The same rows, with the winners that people's `cells` name in place of the judge's."""
    # Where one row of the table holds both orders, its label speaks of the first.
    label = pl.when(pl.col("_row").is_first_distinct()).then(trimmed(cells))
    frame = verdicts.frame.with_columns(_label=label)
    return _with_winners(replace(verdicts, frame=frame), "label", letters or verdicts.letters)


def _with_sides(found: Verdicts) -> Verdicts:
    """For a table that names both versions in each row. Letter case tells none apart."""
    sides = (found.frame[side].unique(maintain_order=True) for side in ("_a", "_b"))
    seen = list(dict.fromkeys(name for side in sides for name in side))
    first = {name.casefold(): name for name in reversed(seen)}
    meant = {name: first[name.casefold()] for name in seen}
    versions, names = tuple(dict.fromkeys(meant.values())), pl.col("_a", "_b")
    if len(versions) < len(seen):
        names = names.replace_strict(meant)
    frame = found.frame.with_columns(names.cast(pl.Enum([*versions, TIE])))
    # AlpacaEval's first side is its baseline.
    return replace(found, frame=frame, versions=versions, lettered=found.shuffled)


def _with_versions(found: Verdicts, names: Sequence[str | None]) -> Verdicts:
    """For a table of two versions, which go by the user's `names`, the cells', or A and B."""
    frame = found.frame
    spelt = other_words(frame["_order"], ORDER_WORDS)
    spelt += other_words(frame["_verdict"], VERDICT_WORDS)
    given = [name for name in names if name is not None and name.casefold() not in ("a", "b")]
    distinct = {name.casefold(): name for name in reversed([*given, *spelt])}
    versions = [distinct[n] for n in dict.fromkeys(n.casefold() for n in [*given, *spelt])][:2]
    lettered = len(versions) < 2 and not spelt
    if lettered:
        versions = [
            n if n and n in given else letter for n, letter in zip(names, "AB", strict=True)
        ]
    a, b = (*versions, "")[:2]
    frame = frame.with_columns(_a=pl.lit(a), _b=pl.lit(b))
    return replace(found, frame=frame, versions=tuple(versions), lettered=lettered)


def _with_order(found: Verdicts) -> Verdicts:
    """With `_first`, and the meaning of `_order`."""
    frame, roles = found.frame, found.roles
    order: pl.Series | pl.Expr
    if (
        "a" not in roles
        or key(roles["a"]) == "winner"
        or ("order" in roles and not _change_sides(frame))
    ):
        order = meanings(frame, "order", found.versions, found.where)
    else:
        order = pl.lit("is_a", MEANING)
    turned, known = pl.col("_order").is_in(_TURNED), pl.col("_order").is_not_null()
    frame = frame.with_columns(_order=order)
    frame = frame.with_columns(_first=pl.when(turned).then(_B).when(known).then(_A))
    return replace(found, frame=frame)


def _change_sides(frame: pl.DataFrame) -> bool:
    """Whether two versions appear both ways round, so that the sides are the order."""
    met = frame.select("_a", "_b").unique().filter(_A != _B)
    return not met.join(met, left_on=["_a", "_b"], right_on=["_b", "_a"], how="semi").is_empty()


def _with_winners(found: Verdicts, role: str, letters: str | None) -> Verdicts:
    """With the `_winner` that each row's verdict, or label, names."""
    frame, order = found.frame, found.frame["_order"]
    verdict = meanings(frame, role, found.versions, found.where)
    _refuse(
        verdict == "win",
        lambda row: Message(
            "{}: the {} {} does not say for which version. Write the winner: A (old), B (new) or "
            "its "
            "name.",
            found.where(row),
            role,
            UserText(frame[f"_{role}"][row]),
        ),
    )
    turned = order.is_in(_TURNED).fill_null(False)
    if not (turned.any() and verdict.is_in(["a", "b"]).any()):
        letters = None
    elif letters is None:
        letters = _letters(order, "a" in found.roles, found.origin.input.name)
    by_place = verdict.is_in(["first", "second", *(("a", "b") if letters == "positions" else ())])
    if order.count():
        _refuse(
            by_place & order.is_null(),
            lambda row: f"{found.where(row)}: the order is empty, so who won is unknown.",
        )
    a_wins = verdict.is_in(["a", "is_a", "first"]) != (turned & by_place)
    winner = pl.when(verdict == "tie").then(pl.lit(TIE, frame["_a"].dtype)).when(a_wins).then(_A)
    frame = frame.with_columns(_winner=winner.when(~a_wins).then(_B))
    return replace(found, frame=frame, letters=letters)


def _refuse(wrong: pl.Series, message: Callable[[int], str]) -> None:
    if wrong.any():
        raise InputError(message(wrong.arg_true()[0]))


def _letters(order: pl.Series, sided: bool, source: str) -> str:
    """Whether A and B stay with the versions when the order changes, or with the positions."""
    if order.is_in(["a", "b"]).any():
        return "versions"
    if order.is_in(["is_a", "is_b"]).any() and not sided:
        return "positions"
    raise InputError(
        "{}: in a swapped row, A could be the same version as ever, or the answer shown first. "
        "Say which, with {} or {}.",
        source,
        Option("letters", "versions"),
        Option("letters", "positions"),
    )
