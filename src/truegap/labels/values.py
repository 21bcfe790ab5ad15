"""People's labels, beside the rows of a table of scores."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from math import ceil, sqrt

import polars as pl

from truegap.audit_file.store import Preference
from truegap.core.cells import to_numbers
from truegap.core.messages import InputError, Note, UserText
from truegap.core.names import UNSCORED, WORDS
from truegap.core.scores import Scores, answer_numbers
from truegap.core.spec import Scale
from truegap.render.blocks import Tone
from truegap.stats.sequential import level_after

# MERGED: People's labels, beside the rows of a table of scores.


@dataclass(frozen=True, eq=False)
class Draw:
    """How an audit's cases were picked.

    `strata` has `case`, `stratum`, `drawn` and `labelled` for every case that could have been
    drawn. Only those `labelled` count: other labels are no part of this sample. `identical`
    lists the cases that were skipped because both versions gave the same answer and evidence.
    `rows` are those of the scores that hold each case's picked answers.
    """

    strata: pl.DataFrame
    identical: pl.Series
    rows: pl.Series
    versions: tuple[str, ...]
    rounds: int
    budget: int | None = None

    @property
    def labelled(self) -> int:
        return int(self.strata["labelled"].sum())

    @property
    def drawn(self) -> int:
        return int(self.strata["drawn"].sum())

    def level(self, alpha: float) -> float:
        """A stricter level, for the looks that can be taken while the labels come in."""
        # Once every case is labelled, no further round can follow.
        if self.rounds <= 1 and self.budget is None and self.labelled >= self.strata.height:
            return alpha
        return level_after(alpha, self.rounds, self.labelled, self.drawn, self.budget)


@dataclass(frozen=True, eq=False)
class Labels:
    """A label for each row of the scores, on their scale; null if it has none or is `ambiguous`.

    `ratings` has what each `rater` gave each `answer`, where raters are known: a `value`, or null
    for ambiguous. An answer goes by the number of its first row.
    """

    values: pl.Series
    ambiguous: pl.Series
    source: str
    notes: tuple[Note, ...] = ()
    draws: tuple[Draw, ...] = ()
    ratings: pl.DataFrame | None = None
    # Those of the results that hold the labels.
    columns: tuple[str, ...] = ()
    # Whether each row is a pair of answers, and its label the new one's share of a win.
    preferences: bool = False

    def draw_of(self, *versions: str) -> Draw | None:
        """Of the draws that hold all of these versions, the latest that says most of them."""

        def doubt(draw: Draw) -> float:
            # Skipped identical answers add nothing to a gap, but could hide anything in a score.
            skipped = len(draw.identical) / (len(draw.identical) + draw.strata.height)
            return skipped + 2 / sqrt(max(draw.labelled, 1e-9))

        having = [draw for draw in reversed(self.draws) if set(versions) <= set(draw.versions)]
        return min(having, key=doubt, default=None)


def from_answers(scores: Scores, final: pl.DataFrame, source: str) -> Labels:
    """Give each row the `value` and `ambiguous` that `final` has for its `answer`."""
    rows = answer_numbers(scores).to_frame().join(final, "answer", "left", maintain_order="left")
    return Labels(rows["value"], rows["ambiguous"].fill_null(False), source)


# MERGED: Labels that follow their answers when the rows are grouped into other versions, as by
# date.


_PLACE = "_labelled_row"


@dataclass(frozen=True, eq=False)
class FollowingLabels:
    """`design` has each row's `stratum`, and whether its case was `drawn` and is `labelled`."""

    labels: Labels
    design: pl.DataFrame | None

    @classmethod
    def of(cls, scores: Scores, labels: Labels) -> "FollowingLabels":
        parts = [
            draw.strata.with_columns(version=pl.lit(name), draw=place)
            for place, name in enumerate(scores.versions)
            if (draw := labels.draw_of(name))
        ]
        if not parts:
            return cls(labels, None)
        strata = pl.concat(parts).with_columns(stratum=pl.struct("draw", "stratum").rank("dense"))
        keys = ["case", "version"]
        return cls(labels, scores.frame[keys].join(strata, keys, "left", maintain_order="left"))

    def on(self, scores: Scores) -> Labels:
        """The labels of a table that is made of some of the `numbered` rows."""
        rows, labels = scores.frame[_PLACE], self.labels
        return replace(
            labels,
            values=labels.values.gather(rows),
            ambiguous=labels.ambiguous.gather(rows),
            draws=tuple(self._draws(scores)),
            ratings=None,
        )

    def _draws(self, scores: Scores) -> Iterator[Draw]:
        """The part of a random draw that falls in a group is a random draw of that group."""
        if self.design is None:
            return
        draws = self.labels.draws
        rounds, drawn = max(one.rounds for one in draws), sum(one.drawn for one in draws)
        budget = sum(one.budget or 0 for one in draws)
        design = self.design[scores.frame[_PLACE]].with_columns(scores.frame["version"])
        design = design.with_row_index("row").drop_nulls("stratum")
        for (name,), own in design.group_by("version", maintain_order=True):
            strata = own.unique("case", keep="first", maintain_order=True)
            share = max(int(strata["drawn"].sum()), 1) / drawn
            yield Draw(
                strata.select("case", "stratum", "drawn", "labelled"),
                own["case"].clear(),
                own["row"],
                (name,),
                rounds,
                ceil(budget * share) or None,
            )


def numbered(scores: Scores) -> Scores:
    """The same table, in which each row remembers its place."""
    return replace(scores, frame=scores.frame.with_row_index(_PLACE))


# MERGED: What a person may write as a label, and how several people's labels become one.


AMBIGUOUS = (
    *("ambiguous", "a", "?", "unsure", "not sure", "unclear", "disputed", "unverifiable"),
    *("cannot verify", "can't verify", "cannot tell", "can't tell", "ambiguous or cannot verify"),
)
# Where a low score is good, "pass" could mean either end of the scale; these cannot.
_NEUTRAL = ("yes", "no", "y", "n", "true", "false")
_PREFERENCES = {"first": 0.0, "1": 0.0, "tie": 0.5, "t": 0.5, "second": 1.0, "2": 1.0}


def to_labels(
    cells: pl.Series, scale: Scale, where: Callable[[int], str], decimal_comma: bool = False
) -> pl.DataFrame:
    """For each cell its `value`, null if there is none, and whether it says `ambiguous`.

    >>> to_labels(pl.Series(["Pass", "?", None, "0"]), Scale(0, 1, True), str).rows()
    [(1.0, False), (None, True), (None, False), (0.0, False)]
    """
    if isinstance(scale, Preference):
        words = cells.cast(pl.String).str.strip_chars().str.to_lowercase()
        values = words.replace_strict(_PREFERENCES, default=None, return_dtype=pl.Float64)
        # "A" may well mean the first answer.
        unsure = words.is_in([word for word in AMBIGUOUS if word != "a"]).fill_null(False)
        return pl.DataFrame({"value": values, "ambiguous": unsure})
    ambiguous = pl.repeat(False, len(cells), eager=True)
    if not (cells.dtype.is_numeric() or cells.dtype in (pl.Boolean, pl.Null)):
        cells = cells.cast(pl.String)
        spellings = cells.drop_nulls().unique()
        words = spellings.str.strip_chars().str.to_lowercase().str.replace("’", "'")
        if (unsure := words.is_in(AMBIGUOUS)).any():
            ambiguous = cells.is_in(spellings.filter(unsure).implode()).fill_null(False)
            cells = cells.set(ambiguous, None)
        number = words.cast(pl.Float64, strict=False).fill_nan(None)
        known = words.is_in([*_fit_words(scale), *UNSCORED]) | words.str.contains(r"\d|^error")
        unfit = ~(known | unsure) | (number < scale.low) | (number > scale.high)
        if unfit.any():
            row = cells.is_in(spellings.filter(unfit).implode()).arg_true()[0]
            raise off_scale(where(row), cells[row], scale)
        if scale.pass_fail and not words.is_in(["c", "i"]).any() and (words == "p").any():
            cells = cells.replace(spellings.filter(words == "p"), "pass")
    values = to_numbers(cells, where, "label", decimal_comma)
    if (outside := (values < scale.low) | (values > scale.high)).any():
        row = outside.arg_true()[0]
        raise off_scale(where(row), cells[row], scale)
    return pl.DataFrame({"value": values, "ambiguous": ambiguous})


def allowed_labels(scale: Scale) -> str:
    """What to write in a label's cell.

    >>> allowed_labels(Scale(1, 5))
    'a number from 1 to 5, or ambiguous'
    """
    if isinstance(scale, Preference):
        return "first, second, tie or ambiguous"
    if not scale.pass_fail:
        return f"a number from {scale.low:g} to {scale.high:g}, or ambiguous"
    return "yes, no or ambiguous" if scale.lower_is_better else "pass, fail or ambiguous"


def vote(ratings: pl.DataFrame, binary: bool) -> pl.DataFrame:
    """Each `answer`'s label from its raters' `value`s, in which null says ambiguous.

    More than half must agree on pass or fail. Ratings are averaged, if more than half gave one.
    """
    value, raters = pl.col("value"), pl.len()
    final: pl.Expr
    if binary:
        passes, fails = (value == 1).sum(), (value == 0).sum()
        final = pl.when(2 * passes > raters).then(1.0).when(2 * fails > raters).then(0.0)
    else:
        final = pl.when(2 * value.count() > raters).then(value.mean().round_sig_figs(13))
    votes = ratings.group_by("answer").agg(final.alias("value"), split=value.n_unique() > 1)
    return votes.with_columns(ambiguous=value.is_null())


def is_binary(values: pl.Series, scale: Scale) -> bool:
    """Whether labels say only pass or fail."""
    return scale.bounds == (0, 1) and bool(values.drop_nulls().is_in([0.0, 1.0]).all())


def _fit_words(scale: Scale) -> tuple[str, ...]:
    if scale.bounds != (0, 1):
        return ()
    return _NEUTRAL if scale.lower_is_better else (*WORDS, "p")


def off_scale(place: str, cell: object, scale: Scale) -> InputError:
    what = (
        "a preference" if isinstance(scale, Preference) else f"on the scale of the scores ({scale})"
    )
    return InputError(
        "{place}: the label {cell} is not {what}. Write {allowed_labels}.",
        place=place,
        cell=UserText(cell),
        what=what,
        allowed_labels=allowed_labels(scale),
    )


@dataclass(frozen=True)
class Choice:
    """A label that a rater can pick with a `key`. A `value` of None is ambiguous."""

    name: str
    value: float | None
    key: str
    tone: Tone = "plain"


def choices(scale: Scale) -> list[Choice]:
    """The labels to offer. On a scale too long for a key each, the rater types a number."""
    found = []
    if isinstance(scale, Preference):
        found = [Choice("first", 0.0, "1"), Choice("tie", 0.5, "t"), Choice("second", 1.0, "2")]
    elif scale.pass_fail and scale.lower_is_better:
        found = [Choice("yes", 1.0, "y", "bad"), Choice("no", 0.0, "n", "good")]
    elif scale.bounds == (0, 1) and not scale.lower_is_better:
        between = [] if scale.pass_fail else [Choice("partial", 0.5, "h")]
        found = [Choice("pass", 1.0, "p", "good"), *between, Choice("fail", 0.0, "f", "bad")]
    elif 0 <= scale.low < scale.high - 1 <= 9 and not (scale.low % 1 or scale.high % 1):
        steps = range(int(scale.low), int(scale.high) + 1)
        found = [Choice(str(step), float(step), "t" if step == 10 else str(step)) for step in steps]
    return [*found, Choice("ambiguous", None, "a", "unsure")]


def label_name(value: float | None, scale: Scale) -> str:
    """
    >>> label_name(1, Scale(0, 1, True)), label_name(2.5, Scale(1, 5))
    ('pass', '2.5')
    """
    return next((one.name for one in choices(scale) if one.value == value), "") or f"{value:.3g}"


def fits(value: float | None, scale: Scale) -> bool:
    """Whether one rater can give this label."""
    if value is None:
        return True
    if isinstance(scale, Preference):
        return value in _PREFERENCES.values()
    return value in (0, 1) if scale.pass_fail else scale.low <= value <= scale.high
