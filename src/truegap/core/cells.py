"""Cells to numbers: `PASS`, `yes`, `85%`, `0,85` and the words for "not graded"."""

from collections.abc import Callable, Mapping, Sequence

import polars as pl

from truegap.core.messages import InputError, Message, Option, UserText
from truegap.core.names import UNSCORED, WORDS

# Thousands set off by spaces or apostrophes.
_SPACED = r"^[-+]?\d{1,3}([\s']\d{3})+([.,]\d*)?$"
# Larger values would overflow when squared and summed.
_LARGEST = 1e50


def to_numbers(
    cells: pl.Series,
    where: Callable[[int], str],
    what: str = "score",
    decimal_comma: bool = False,
    unscored: Sequence[str] = (),
    words: Mapping[str, float] | None = None,
) -> pl.Series:
    """Floats, with null for "not graded". `where` names the place of a row in an error.

    `decimal_comma` says that the file's format settles a lone "1,234" as a decimal. `unscored` and
    `words`, in lower case, are the user's own ways to write "not graded" and scores.

    >>> to_numbers(pl.Series(["PASS", "85%", "0,5", "error"]), str).to_list()
    [1.0, 0.85, 0.5, None]
    """

    def refuse(cell: object, why: str) -> InputError:
        row = (cells == cell).arg_true()[0]
        return InputError(
            "{place}: the {what} {cell} {why}",
            place=where(row),
            what=what,
            cell=UserText(cell),
            why=why,
        )

    if not (cells.dtype.is_numeric() or cells.dtype in (pl.Boolean, pl.Null)):
        cells = cells.cast(pl.String)
    if unscored or words:
        own = _own_words(cells, unscored, words or {})
        rest = cells.set(own.is_not_null(), None)
        return own.fill_null(to_numbers(rest, where, what, decimal_comma)).fill_nan(None)
    numbers = cells.cast(pl.Float64, strict=False)
    if (
        cells.dtype == pl.String
        and (grouped := _thousands(cells, refuse, decimal_comma)) is not None
    ):
        return to_numbers(grouped, where, what, decimal_comma)
    if numbers.null_count() > cells.null_count():
        spellings = cells.drop_nulls().unique(maintain_order=True)
        meanings = _meanings(spellings, refuse, decimal_comma)
        numbers = cells.replace_strict(spellings, meanings, default=None, return_dtype=pl.Float64)
    if cells.dtype.is_integer() or cells.dtype == pl.Boolean:
        return numbers
    if all(abs(float(str(size or 0))) < _LARGEST for size in (numbers.sum(), numbers.max())):
        # No NaN, and nothing huge.
        return numbers
    numbers = numbers.fill_nan(None)
    if (huge := numbers.abs() > _LARGEST).any():
        raise refuse(cells.filter(huge)[0], "is not a usable number.")
    return numbers


def _own_words(cells: pl.Series, unscored: Sequence[str], words: Mapping[str, float]) -> pl.Series:
    """What the user says that a cell means: NaN for "not graded", and null where nothing."""
    meanings = {**words, **dict.fromkeys(unscored, float("nan"))}
    text = cells.cast(pl.String).str.strip_chars().str.to_lowercase()
    own = text.replace_strict(meanings, default=None, return_dtype=pl.Float64)
    # -1 is also -1.0 and -1,00.
    numbers = text.str.replace(",", ".", literal=True).cast(pl.Float64, strict=False)
    keys = pl.Series(list(meanings)).cast(pl.Float64, strict=False)
    pairs = zip(keys, meanings.values(), strict=True)
    if numeric := {number: meaning for number, meaning in pairs if number is not None}:
        own = own.fill_null(numbers.replace_strict(numeric, default=None, return_dtype=pl.Float64))
    return own


def _thousands(
    cells: pl.Series, refuse: Callable[[object, str], InputError], decimal_comma: bool
) -> pl.Series | None:
    """The cells without their marks, if "1.500" or "1,500" stands beside the likes of "950".

    As a decimal it would be far below the whole numbers; as thousands it is just above them.
    """
    if not cells.head(200).str.contains(r"^\s*\d{2,3}\s*$|\d[.,]\d{3}\s*$").any():
        return None
    if cells.head(200).str.contains(r"[.,](\d{1,2}|\d{4,})\s*$|^\s*0[.,]").any():
        return None
    for mark in ".,":
        marked = cells.filter(cells.str.contains(mark, literal=True)).str.strip_chars()
        pattern = rf"^[1-9]\d{{0,2}}([{mark}]\d{{3}})+$"
        if marked.is_empty() or not marked.str.contains(pattern).all():
            continue
        whole = cells.filter(~cells.str.contains("[.,]")).str.strip_chars()
        typical = whole.cast(pl.Float64, strict=False).median()
        before = marked.str.extract(r"^(\d+)").cast(pl.Float64).median()
        if typical is None or float(str(typical)) <= max(100, 10 * float(str(before))):
            continue
        if decimal_comma != (mark == "."):
            raise refuse(
                cells.filter(cells.str.contains(mark, literal=True))[0],
                Message(
                    "stands beside whole numbers such as {}, so its {} could mark thousands or "
                    "decimals. Write thousands with no mark.",
                    whole[0],
                    UserText(mark),
                ),
            )
        return cells.str.replace_all(mark, "", literal=True)
    return None


def _meanings(
    spellings: pl.Series, refuse: Callable[[object, str], InputError], decimal_comma: bool
) -> pl.Series:
    text = spellings.str.strip_chars().str.to_lowercase().str.replace("−", "-", literal=True)
    words = text.replace_strict({**WORDS, **_letter_p(text)}, default=None, return_dtype=pl.Float64)
    percent = text.str.ends_with("%")
    digits = text.str.replace_all(r"^[$€£]\s*|\s*[%$€£]$", "")
    digits = digits.str.replace_all(r"[\s']", "").zip_with(digits.str.contains(_SPACED), digits)
    numbers = _digits(digits, spellings, refuse, decimal_comma)
    unscored = text.is_in(list(UNSCORED)) | text.str.contains(r"^error\s*:")
    if (unknown := words.is_null() & numbers.is_null() & ~unscored).any():
        if (cell := spellings.filter(unknown)[0]).strip().lower() == "p":
            raise refuse(
                cell,
                Message(
                    'could mean "pass" or "partial". Say which, with {}.', Option("map", "P=1")
                ),
            )
        raise refuse(
            cell,
            Message(
                "is not a number, pass or fail.\n"
                'If it means "not graded", leave the cell empty or name it with {}. To give words '
                "their scores, use {}.",
                Option("unscored"),
                Option("map", "WORD=SCORE"),
            ),
        )
    large = (numbers.fill_nan(None).abs() > 1) & ~percent
    if large.any() and percent.any():
        raise refuse(
            spellings.filter(large)[0], "has no % sign, while others do. Write them all one way."
        )
    if large.any() and words.is_not_null().any():
        raise refuse(
            spellings.filter(words.is_not_null())[0],
            f"stands beside numbers such as {spellings.filter(large)[0]}. Write them all one way.",
        )
    return (numbers / 100).zip_with(percent, numbers).fill_null(words)


def _letter_p(text: pl.Series) -> dict[str, float]:
    """P is "partial" beside C and I, and "pass" beside F."""
    graded, passed = text.is_in(["c", "i"]).any(), (text == "f").any()
    return {} if graded == passed else {"p": 0.5 if graded else 1.0}


def _digits(
    text: pl.Series,
    spellings: pl.Series,
    refuse: Callable[[object, str], InputError],
    decimal_comma: bool,
) -> pl.Series:
    """Numbers with either decimal mark; the whole column decides what "1,234" means."""
    comma_groups = text.str.contains(r"^[-+]?[1-9]\d{0,2}(,\d{3})+(\.\d*)?$")
    point_groups = text.str.contains(r"^[-+]?[1-9]\d{0,2}(\.\d{3})+(,\d*)?$")
    unsure = comma_groups & text.str.contains(r"^[^,.]*,\d{3}$")
    commas = (text.str.contains(r"^[-+]?[\d.]*,\d+(e[-+]?\d+)?$") & ~comma_groups).any()
    points = (text.str.contains(r"^[-+]?[\d,]*\.\d+$") & ~point_groups).any()
    points = points or (comma_groups & ~unsure).any()
    if unsure.any() and (commas == points) and not (decimal_comma and not points):
        raise refuse(
            spellings.filter(unsure)[0],
            "could have a decimal comma or a thousands separator. Write it with a point, or none.",
        )
    if (commas and not points) or (unsure.any() and not points):
        text = text.str.replace_all(".", "", literal=True).zip_with(point_groups, text)
        if (lone := point_groups & ~spellings.str.contains(",")).any():
            raise refuse(
                spellings.filter(lone)[0], "has a point, while others have a decimal comma."
            )
    else:
        text = text.str.replace_all(",", "", literal=True).zip_with(comma_groups, text)
    return text.str.replace(",", ".", literal=True).cast(pl.Float64, strict=False)
