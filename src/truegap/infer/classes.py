"""A classifier's classes, however each is spelled: `Spam` and `spam`, or `1`, `1.0` and `yes`."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import polars as pl

from truegap.errors import InputError, listing, quoted
from truegap.render.blocks import Note
from truegap.scores.table import Scores
from truegap.spec.score_words import UNSCORED
from truegap.units import counted

_TRUE = "1 true t yes y positive pos pass wahr vrai verdadero vero waar verdadeiro"
_FALSE = "0 false f no n negative neg fail falsch faux falso onwaar"
_BOOLEANS = dict.fromkeys(_TRUE.split(), "1") | dict.fromkeys(_FALSE.split(), "0")
# What programs write for an empty cell. Other words, such as "none", can name a class.
_EMPTY = ["", "nan", "null", "<na>", "#n/a"]


@dataclass(frozen=True, eq=False)
class Classes:
    """`names` maps the key of each true class to its name. `boolean` ones have keys 0 and 1."""

    names: dict[str, str]
    boolean: bool

    @classmethod
    def of(cls, truth: pl.Series, predictions: pl.Series) -> "Classes":
        """From the distinct spellings in each column."""
        said = set(_keys(predictions).filter(_keys(predictions).is_in(list(UNSCORED))))
        seen = pl.DataFrame({"key": _keys(truth), "name": truth.str.strip_chars()}).drop_nulls()
        # "N/A" among the truths is a class only if it can also be predicted.
        unknown = {"n/a", "na", "-", "–", "—"} - said
        seen = seen.filter(~pl.col("key").is_in(list(unknown)))
        boolean = bool(seen["key"].is_in(list(_BOOLEANS)).all())
        if boolean:
            seen = seen.with_columns(pl.col("key").replace(_BOOLEANS))
        names = dict(seen.group_by("key").agg(pl.col("name").min()).sort("key").iter_rows())
        return cls({"0": "0", "1": "1"} | names if boolean else names, boolean)

    def keys(self, spellings: pl.Series) -> pl.Series:
        """The key of each spelling; null for one that means no answer."""
        keys = _keys(spellings)
        if self.boolean:
            keys = keys.replace(_BOOLEANS)
        return keys.set(keys.is_in(list(UNSCORED.difference(self.names))).fill_null(False), None)


def with_classes(
    scores: Scores, said: pl.Series, meant: pl.Series, positive: object, columns: tuple[str, str]
) -> Scores:
    """The table with the classes of the cells `said` and `meant`, from these two `columns`.

    It gains `_truth`; `_prediction`, in the same set of classes, or else `_confidence`; `_right`,
    where the prediction is the truth; and `_positive`, the class to find, if that is known.
    """
    meant = meant.cast(pl.String)
    # Turning a million confidences into text would take longer than all the rest.
    fractions = said.dtype.is_float() and said.head(1000).n_unique() > 100
    said = said.fill_nan(None) if fractions else said.cast(pl.String)
    spelled = pl.Series([], dtype=pl.String) if fractions else said.unique().drop_nulls()
    truths = meant.unique().drop_nulls()
    classes = Classes.of(truths, spelled)
    guesses = pl.DataFrame({"cell": spelled, "key": classes.keys(spelled)}).drop_nulls()
    guesses = guesses.with_columns(number=_numbers(guesses["cell"]))
    strays = guesses.filter(~pl.col("key").is_in(list(classes.names)))
    numeric = guesses["number"].null_count() == 0
    # Three numbers that are no class are too many to be slips.
    confidences = fractions or (len(classes.names) == 2 and strays["number"].count() >= 3)
    confidences = confidences or (numeric and bool((strays["number"] % 1 != 0).any()))
    names = classes.names
    if not confidences:
        names = names | {key: key for key in strays["key"].sort()}
    kinds = pl.Enum(list(dict.fromkeys(names.values())))

    def of_class(cells: pl.Series, spellings: pl.Series, among: dict[str, str]) -> pl.Series:
        own = classes.keys(spellings).replace_strict(among, default=None, return_dtype=kinds)
        return cells.replace_strict(spellings, own, default=None, return_dtype=kinds)

    frame = scores.frame.with_columns(_truth=of_class(meant, truths, classes.names))
    if confidences and not numeric:
        word = guesses.filter(pl.col("number").is_null())["cell"].min()
        raise InputError(
            f"{scores.where((said == word).arg_true()[0])}: the prediction {quoted(word)} is not "
            "a number, as the others are. If there is no prediction, leave the cell empty."
        )
    if confidences:
        frame = frame.with_columns(
            _confidence=said.cast(pl.Float64) if fractions else _numbers(said)
        )
    else:
        frame = frame.with_columns(_prediction=of_class(said, spelled, names))
    if (name := _positive(classes, positive, columns[1])) is not None:
        frame = frame.with_columns(_positive=pl.lit(name, kinds))
    frame, notes = _with_truths(frame, columns[1])
    right = pl.lit(None) if confidences else pl.col("_prediction") == pl.col("_truth")
    frame = frame.with_columns(_right=right.cast(pl.Float64))
    if not confidences and strays.height:
        notes += _strays(frame, classes, columns)
    return replace(scores, frame=frame, notes=(*scores.notes, *notes))


def _positive(classes: Classes, typed: object, column: str) -> str | None:
    if typed is None:
        return classes.names.get("1") if len(classes.names) <= 2 else None
    if (name := classes.names.get(classes.keys(pl.Series([str(typed)]))[0])) is None:
        raise InputError(
            f"--positive is {quoted(typed)}, which is no class in {quoted(column)}. The classes "
            f"are {listing(classes.names.values(), 20)}."
        )
    return name


def _with_truths(frame: pl.DataFrame, column: str) -> tuple[pl.DataFrame, list[Note]]:
    """The rows that have a truth. One version's rows may carry it for all, unless it varies."""
    truth, notes = pl.col("_truth"), []
    known = frame.select("case", truth.to_physical()).drop_nulls()
    extra = known.hash_rows().n_unique() - known["case"].hash().n_unique()
    if extra:
        differing = known.unique().filter(pl.col("case").is_duplicated())["case"].n_unique()
        message = (
            f"{quoted(column)} is not the same in all answers to {counted(differing, 'case')}, so "
            "each answer is judged by its own. If the truth was relabelled, rescore the older run."
        )
        notes.append(Note("truth_differs", message))
    elif known.height < frame.height:
        frame = frame.with_columns(truth.fill_null(truth.drop_nulls().first().over("case")))
    if lacking := frame["_truth"].null_count():
        kept = frame.drop_nulls("_truth")
        if empty := set(frame["version"].unique()).difference(kept["version"].unique()):
            raise InputError(f"No answer of {listing(sorted(empty))} has a {quoted(column)}.")
        message = f"Left out {counted(lacking, 'answer')} with no {quoted(column)} to judge by."
        return kept, [*notes, Note("no_truth", message)]
    return frame, notes


def _strays(frame: pl.DataFrame, classes: Classes, columns: tuple[str, str]) -> Iterator[Note]:
    """Predictions that are never the truth. If a version has no other kind, it is a misspelling."""
    said = frame.select("version", "_prediction").drop_nulls()
    said = said.with_columns(stray=~pl.col("_prediction").is_in(list(classes.names.values())))
    for version, wholly in (
        said.group_by("version").agg(pl.col("stray").all()).sort("version").rows()
    ):
        if wholly:
            own = said.filter(version=version)["_prediction"].unique().sort()
            raise InputError(
                f"No {quoted(columns[0])} of {version} ({listing(own, 4)}) is a class in "
                f"{quoted(columns[1])} ({listing(classes.names.values(), 4)}). Write the classes "
                "the same way in both."
            )
    if (strays := said.filter("stray")).height:
        versions = strays["version"].unique().sort()
        yield Note(
            "unknown_classes",
            f"{counted(strays.height, 'prediction')} of {listing(versions, 3)} named no class in "
            f"{quoted(columns[1])}. Such a prediction is never right, and adds no class to a "
            "macro-F1.",
        )


def _numbers(cells: pl.Series) -> pl.Series:
    """Each cell as a number, or null."""
    plain = cells.str.strip_chars().str.replace(r"^([-+]?\d+),(\d+)$", "$1.$2")
    return plain.cast(pl.Float64, strict=False).fill_nan(None)


def _keys(spellings: pl.Series) -> pl.Series:
    """
    >>> _keys(pl.Series([" Spam.", "+1.00", "2,0", "1.10", "NaN"])).to_list()
    ['spam', '1', '2', '1.10', None]
    """
    keys = spellings.str.normalize("NFKC").str.strip_chars().str.to_lowercase()
    keys = keys.str.replace(r"(\w)\.$", "$1")
    keys = keys.str.replace(r"^\+?(-?\d+)(?:[.,]0{1,2}|\.0+)?$", "$1")
    return keys.set(keys.is_in(_EMPTY).fill_null(False), None)
