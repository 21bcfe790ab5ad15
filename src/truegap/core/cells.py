"""Convert cells to numbers: `PASS`, `yes`, `85%`, `0,85` and the words for "not graded".

The whole column decides what an ambiguous cell such as "1,234" means. If it cannot, the cell is
refused.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl

from truegap.core.messages import InputError, Message, Option, UserText
from truegap.core.names import UNSCORED, WORDS

# A number whose thousands are separated by spaces or apostrophes.
_SPACED_THOUSANDS = r"^[-+]?\d{1,3}([\s']\d{3})+([.,]\d*)?$"
# Larger values would overflow when squared and summed.
SAMPLE_SIZE = 2000
_GOLDEN_RATIO = (5**0.5 - 1) / 2
_LARGEST = 1e50


class NotANumber(InputError):
    """A cell that is neither a number nor a known word.

    Attributes:
        row: The index of the first such cell in its column.
    """

    row: int


@dataclass(frozen=True)
class _Refusals:
    """Makes the errors for one column. Each names the first row that holds the offending cell."""

    cells: pl.Series
    where: Callable[[int], str]
    what: str

    def of(self, cell: object, problem: str) -> InputError:
        place = self.where(self._row_of(cell))
        return InputError("{}: the {} {} {}", place, self.what, UserText(cell), problem)

    def not_a_number(self, cell: str) -> NotANumber:
        problem = Message(
            "is not a number, pass or fail.\n"
            'If it means "not graded", leave the cell empty or name it with {}. To give words '
            "their scores, use {}.",
            Option("unscored"),
            Option("map", "WORD=SCORE"),
        )
        error = NotANumber(self.of(cell, problem).message)
        error.row = self._row_of(cell)
        return error

    def _row_of(self, cell: object) -> int:
        return int((self.cells == cell).arg_true()[0])


def to_numbers(
    cells: pl.Series,
    where: Callable[[int], str],
    what: str = "score",
    decimal_comma: bool = False,
    unscored: Sequence[str] = (),
    words: Mapping[str, float] | None = None,
) -> pl.Series:
    """Convert a column to floats.

    Args:
        cells: The column, of any type.
        where: Gives the place of a row, for an error.
        what: What an error calls a cell.
        decimal_comma: Whether the file's format implies that "1,234" has a decimal comma.
        unscored: The user's values for "not graded", in lower case.
        words: The user's scores for words, in lower case.

    Returns:
        The numbers, with null for "not graded".

    Raises:
        NotANumber: If a cell is neither a number nor a known word.
        InputError: If a cell is ambiguous, or does not fit the rest of the column.

    >>> to_numbers(pl.Series(["PASS", "85%", "0,5", "error"]), str).to_list()
    [1.0, 0.85, 0.5, None]
    """
    if not (cells.dtype.is_numeric() or cells.dtype in (pl.Boolean, pl.Null)):
        cells = cells.cast(pl.String)
    refusals = _Refusals(cells, where, what)
    if unscored or words:
        mapped = _apply_user_values(cells, unscored, words or {})
        rest = cells.set(mapped.is_not_null(), None)
        return mapped.fill_null(to_numbers(rest, where, what, decimal_comma)).fill_nan(None)
    if cells.dtype == pl.String and (mark := _thousands_separator(cells, refusals, decimal_comma)):
        return to_numbers(cells.str.replace_all(mark, "", literal=True), where, what, decimal_comma)
    numbers = cells.cast(pl.Float64, strict=False)
    if numbers.null_count() > cells.null_count():
        distinct = cells.drop_nulls().unique(maintain_order=True)
        values = _parse_text(distinct, refusals, decimal_comma)
        numbers = cells.replace_strict(distinct, values, default=None, return_dtype=pl.Float64)
    if cells.dtype.is_integer() or cells.dtype == pl.Boolean:
        return numbers
    if all(abs(float(str(size or 0))) < _LARGEST for size in (numbers.sum(), numbers.max())):
        # The column has no NaN and nothing huge, so it needs no closer look.
        return numbers
    numbers = numbers.fill_nan(None)
    if (is_huge := numbers.abs() > _LARGEST).any():
        raise refusals.of(cells.filter(is_huge)[0], "is not a usable number.")
    return numbers


def lenient_numbers(
    cells: pl.Series, decimal_comma: bool = False, words: Mapping[str, float] | None = None
) -> pl.Series:
    """As `to_numbers`, but a cell that cannot be read is null, like an empty or unscored one.

    >>> lenient_numbers(pl.Series(["PASS", "0,5", "error", "It was raining."])).to_list()
    [1.0, 0.5, None, None]
    """
    if not (cells.dtype.is_nested() or cells.dtype.is_temporal()):
        try:
            return to_numbers(cells, str, decimal_comma=decimal_comma, words=words)
        except InputError:
            text = normalized_text(cells)
            digits = text.str.strip_chars(" %").str.replace(",", ".", literal=True)
            known = {**WORDS, **(words or {})}
            numbers = text.replace_strict(known, default=None, return_dtype=pl.Float64)
            return numbers.fill_null(digits.cast(pl.Float64, strict=False)).fill_nan(None)
    return pl.Series(cells.name, dtype=pl.Float64).extend_constant(None, len(cells))


def is_unscored(cells: pl.Series) -> pl.Series:
    """For each cell, whether it is empty or says "not graded"."""
    if cells.dtype.is_nested():
        return cells.is_null()
    text = normalized_text(cells)
    return (text.is_in(list(UNSCORED)) | text.str.contains(r"^error\s*:")).fill_null(True)


def sampled(cells: pl.Series, size: int = SAMPLE_SIZE) -> pl.Series:
    """At most `size` of the `cells`, from the same positions in any column of this length.

    The positions step by the golden ratio, so they cannot fall in with a cycle in the rows.
    """
    if len(cells) <= size:
        return cells
    return cells.gather((np.arange(size) * _GOLDEN_RATIO % 1 * len(cells)).astype(np.int64))


def normalized_text(cells: pl.Series) -> pl.Series:
    """The cells as trimmed, lower-case text."""
    return cells.cast(pl.String).str.strip_chars().str.to_lowercase()


def _apply_user_values(
    cells: pl.Series, unscored: Sequence[str], words: Mapping[str, float]
) -> pl.Series:
    """The value that the user gave each cell: NaN for "not graded", and null if they gave none."""
    values = {**words, **dict.fromkeys(unscored, float("nan"))}
    text = normalized_text(cells)
    mapped = text.replace_strict(values, default=None, return_dtype=pl.Float64)
    # A value for -1 also applies to -1.0 and -1,00.
    numeric_keys = pl.Series(list(values)).cast(pl.Float64, strict=False)
    pairs = zip(numeric_keys, values.values(), strict=True)
    if by_number := {number: value for number, value in pairs if number is not None}:
        numbers = text.str.replace(",", ".", literal=True).cast(pl.Float64, strict=False)
        return mapped.fill_null(
            numbers.replace_strict(by_number, default=None, return_dtype=pl.Float64)
        )
    return mapped


def _thousands_separator(cells: pl.Series, refusals: _Refusals, decimal_comma: bool) -> str | None:
    """The point or comma in cells such as "1.500", if they stand beside the likes of "950".

    As decimals they would be far below the whole numbers, and as thousands they are just above.
    """
    if not cells.head(200).str.contains(r"^\s*\d{2,3}\s*$|\d[.,]\d{3}\s*$").any():
        return None
    if cells.head(200).str.contains(r"[.,](\d{1,2}|\d{4,})\s*$|^\s*0[.,]").any():
        return None
    for mark in ".,":
        marked = cells.filter(cells.str.contains(mark, literal=True))
        stripped = marked.str.strip_chars()
        grouped = rf"^[1-9]\d{{0,2}}([{mark}]\d{{3}})+$"
        if marked.is_empty() or not stripped.str.contains(grouped).all():
            continue
        whole = cells.filter(~cells.str.contains("[.,]")).str.strip_chars()
        typical = whole.cast(pl.Float64, strict=False).median()
        as_decimal = stripped.str.extract(r"^(\d+)").cast(pl.Float64).median()
        if typical is None or float(str(typical)) <= max(100, 10 * float(str(as_decimal))):
            continue
        if decimal_comma != (mark == "."):
            problem = Message(
                "stands beside whole numbers such as {}, so its {} could mark thousands or "
                "decimals. Write thousands with no mark.",
                whole[0],
                UserText(mark),
            )
            raise refusals.of(marked[0], problem)
        return mark
    return None


def _parse_text(cells: pl.Series, refusals: _Refusals, decimal_comma: bool) -> pl.Series:
    """Convert the distinct cells of a column that holds more than plain numbers."""
    text = cells.str.strip_chars().str.to_lowercase().str.replace("−", "-", literal=True)
    words = text.replace_strict({**WORDS, **_letter_p(text)}, default=None, return_dtype=pl.Float64)
    is_percent = text.str.ends_with("%")
    digits = text.str.replace_all(r"^[$€£]\s*|\s*[%$€£]$", "")
    is_spaced = digits.str.contains(_SPACED_THOUSANDS)
    digits = digits.str.replace_all(r"[\s']", "").zip_with(is_spaced, digits)
    numbers = _parse_digits(digits, cells, refusals, decimal_comma)
    if (is_unknown := words.is_null() & numbers.is_null() & ~is_unscored(text)).any():
        if (cell := cells.filter(is_unknown)[0]).strip().lower() != "p":
            raise refusals.not_a_number(cell)
        advice = Option("map", "P=1")
        raise refusals.of(
            cell, Message('could mean "pass" or "partial". Say which, with {}.', advice)
        )
    above_one = cells.filter((numbers.fill_nan(None).abs() > 1) & ~is_percent)
    if len(above_one) and is_percent.any():
        raise refusals.of(above_one[0], "has no % sign, while others do. Write them all one way.")
    if len(above_one) and words.is_not_null().any():
        raise refusals.of(
            cells.filter(words.is_not_null())[0],
            f"stands beside numbers such as {above_one[0]}. Write them all one way.",
        )
    return (numbers / 100).zip_with(is_percent, numbers).fill_null(words)


def _letter_p(text: pl.Series) -> dict[str, float]:
    """P means "partial" beside C and I, and "pass" beside F. Otherwise it has no value."""
    beside_c_or_i, beside_f = text.is_in(["c", "i"]).any(), (text == "f").any()
    return {} if beside_c_or_i == beside_f else {"p": 0.5 if beside_c_or_i else 1.0}


def _parse_digits(
    text: pl.Series, cells: pl.Series, refusals: _Refusals, decimal_comma: bool
) -> pl.Series:
    """Convert numbers with either decimal mark. `cells` are the originals, for errors."""
    grouped_by_commas = text.str.contains(r"^[-+]?[1-9]\d{0,2}(,\d{3})+(\.\d*)?$")
    grouped_by_points = text.str.contains(r"^[-+]?[1-9]\d{0,2}(\.\d{3})+(,\d*)?$")
    ambiguous = grouped_by_commas & text.str.contains(r"^[^,.]*,\d{3}$")
    # Whether some cell shows that the decimal mark is a comma, and likewise for a point.
    has_comma = (text.str.contains(r"^[-+]?[\d.]*,\d+(e[-+]?\d+)?$") & ~grouped_by_commas).any()
    has_point = (text.str.contains(r"^[-+]?[\d,]*\.\d+$") & ~grouped_by_points).any()
    has_point = has_point or (grouped_by_commas & ~ambiguous).any()
    if ambiguous.any() and has_comma == has_point and (has_point or not decimal_comma):
        raise refusals.of(
            cells.filter(ambiguous)[0],
            "could have a decimal comma or a thousands separator. Write it with a point, or none.",
        )
    if (has_comma or ambiguous.any()) and not has_point:
        text = text.str.replace_all(".", "", literal=True).zip_with(grouped_by_points, text)
        if (only_point := grouped_by_points & ~cells.str.contains(",")).any():
            raise refusals.of(
                cells.filter(only_point)[0], "has a point, while others have a decimal comma."
            )
    else:
        text = text.str.replace_all(",", "", literal=True).zip_with(grouped_by_commas, text)
    return text.str.replace(",", ".", literal=True).cast(pl.Float64, strict=False)
