"""Side-by-side verdicts: which of two versions won, and which was shown first."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import polars as pl

from truegap.errors import InputError, quoted
from truegap.formats.table import Table
from truegap.infer.verdict_columns import by_role, trimmed
from truegap.infer.verdict_words import MEANING, ORDER_WORDS, VERDICT_WORDS, meanings, other_words
from truegap.results.base import Input
from truegap.scores.table import Origin
from truegap.spec.roles import key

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
            f"{table.name}: a case judged in both orders must count once. Name the column "
            "that holds the case's id with --case-column."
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
        lambda row: (
            f"{found.where(row)}: the {role} {quoted(frame[f'_{role}'][row])} does not say for "
            "which version. Write the winner: A (old), B (new) or its name."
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
        f"{source}: in a swapped row, A could be the same version as ever, or the answer shown "
        "first. Say which, with --letters versions or --letters positions."
    )
