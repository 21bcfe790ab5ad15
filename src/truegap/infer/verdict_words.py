"""What a verdict, or the order of a pair, may be written as."""

from collections.abc import Callable, Sequence

import polars as pl

from truegap.errors import InputError, quoted
from truegap.spec.score_words import UNSCORED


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
            f"{where(row)}: the {role} {quoted(cells[row])} is not {expected} or one of the "
            "two versions.\nIf it means that there is none, leave the cell empty."
        )
    return found


def names_a_side(cells: pl.Series) -> bool:
    """Whether any verdict goes by a letter or a position, and not by a version's name."""
    found = _plain(cells.unique()).replace_strict(VERDICT_WORDS, default="tie")
    return bool((found != "tie").any())
