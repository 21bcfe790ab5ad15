"""People's labels: what a rater may write, how raters are combined, and the matched result."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from math import ceil, sqrt

import polars as pl

from truegap.audit_file.store import Preference
from truegap.core.cells import normalized_text, to_numbers
from truegap.core.messages import InputError, Message, Note, UserText
from truegap.core.names import UNSCORED
from truegap.core.scores import Scores, answer_numbers
from truegap.core.spec import Scale
from truegap.core.vocabulary import WORDS
from truegap.render.blocks import Tone
from truegap.stats.sequential import audit_alpha

_ORIGINAL_ROW = "_labelled_row"
# The ways to write that a preference is ambiguous. For a single answer, "a" says so too.
AMBIGUOUS_PREFERENCE = (
    *("ambiguous", "?", "unsure", "not sure", "unclear", "disputed", "unverifiable"),
    *("cannot verify", "can't verify", "cannot tell", "can't tell", "ambiguous or cannot verify"),
)
_AMBIGUOUS = (*AMBIGUOUS_PREFERENCE, "a")
# A fraction is not taken, since its denominator need not be the top of the grader's scale.
_NUMBER_OR_ERROR = r"^[^\pL/]*\d(e[-+]?\d+)?[^\pL/]*$|^error"
# Where a low score is good, "pass" could mean either end of the scale; these cannot.
_NEUTRAL = ("yes", "no", "y", "n", "true", "false")
_PREFERENCES = {"first": 0.0, "1": 0.0, "tie": 0.5, "t": 0.5, "second": 1.0, "2": 1.0}


@dataclass(frozen=True, eq=False)
class Draw:
    """The stratified random sample of cases that an audit file records.

    Attributes:
        strata: The `case`, its `stratum`, and whether it is `drawn` and `labelled`, for every case
            that could have been drawn. The label of a case that is not marked `labelled` here is no
            part of this sample.
        identical: The cases that were skipped because both versions gave the same answer.
        rows: The rows of the scores that hold the answers picked to stand for each case.
        versions: The versions that were drawn together.
        rounds: How many times cases were drawn.
        budget: The most cases that will ever be drawn, if that was fixed in advance.
        signals: The columns of the further graders whose disagreement made the strata.
    """

    strata: pl.DataFrame
    identical: pl.Series
    rows: pl.Series
    versions: tuple[str, ...]
    rounds: int
    budget: int | None = None
    signals: tuple[str, ...] = ()

    @property
    def labelled(self) -> int:
        """The number of labelled cases."""
        return int(self.strata["labelled"].sum())

    @property
    def drawn(self) -> int:
        """The number of drawn cases."""
        return int(self.strata["drawn"].sum())

    def adjusted_alpha(self, alpha: float) -> float:
        """The significance level `alpha`, adjusted for interim analyses as the labels come in."""
        available = self.strata.height
        return audit_alpha(alpha, self.rounds, self.labelled, self.drawn, self.budget, available)


@dataclass(frozen=True, eq=False)
class Labels:
    """A label for each row of a table of scores.

    Attributes:
        values: Each row's label, on the scale of the scores; null if it has none or is ambiguous.
        ambiguous: Whether people could not tell, or could not agree.
        source: Where the labels came from, for use in a sentence.
        notes: Caveats from matching them.
        draws: How the cases were sampled, if an audit file records it.
        ratings: The `value` that each `rater` gave each `answer`, where raters are known. A null
            value is ambiguous, and an answer goes by the number of its first row.
        columns: The columns of the results that hold the labels.
        preferences: Whether each row is a pair of answers, whose label is the new one's share of a
            win.
    """

    values: pl.Series
    ambiguous: pl.Series
    source: str
    notes: tuple[Note, ...] = ()
    draws: tuple[Draw, ...] = ()
    ratings: pl.DataFrame | None = None
    columns: tuple[str, ...] = ()
    preferences: bool = False

    @classmethod
    def from_answers(cls, scores: Scores, final: pl.DataFrame, source: str) -> "Labels":
        """Give each row of `scores` the `value` and `ambiguous` that `final` has for its answer."""
        answers = answer_numbers(scores).to_frame()
        rows = answers.join(final, "answer", "left", maintain_order="left")
        return cls(rows["value"], rows["ambiguous"].fill_null(False), source)

    def draw_of(self, *versions: str) -> Draw | None:
        """The most precise draw that includes all of `versions`; of equal ones, the latest."""

        def rough_width(draw: Draw) -> float:
            # Skipped identical answers add nothing to a gap, but could hide anything in a score.
            skipped = len(draw.identical) / (len(draw.identical) + draw.strata.height)
            return skipped + 2 / sqrt(max(draw.labelled, 1e-9))

        candidates = [draw for draw in reversed(self.draws) if set(versions) <= set(draw.versions)]
        return min(candidates, key=rough_width, default=None)


@dataclass(frozen=True, eq=False)
class FollowingLabels:
    """Labels that follow their answers when the rows are regrouped into other versions, as by date.

    Attributes:
        labels: The labels of the original rows.
        design: Each original row's `stratum`, and whether its case is `drawn` and `labelled`. None
            if no audit file records that.
    """

    labels: Labels
    design: pl.DataFrame | None

    @classmethod
    def of(cls, scores: Scores, labels: Labels) -> "FollowingLabels":
        """The `labels` of the original `scores`, ready to follow their rows."""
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
        """The labels of `scores`, a table that is made of some of the `with_row_numbers` rows."""
        rows, labels = scores.frame[_ORIGINAL_ROW], self.labels
        return replace(
            labels,
            values=labels.values.gather(rows),
            ambiguous=labels.ambiguous.gather(rows),
            draws=tuple(self._draws(scores)),
            ratings=None,
        )

    def _draws(self, scores: Scores) -> Iterator[Draw]:
        """The part of a random sample that falls in a group is a random sample of that group."""
        if self.design is None:
            return
        draws = self.labels.draws
        rounds, drawn = max(draw.rounds for draw in draws), sum(draw.drawn for draw in draws)
        budget = sum(draw.budget or 0 for draw in draws)
        design = self.design[scores.frame[_ORIGINAL_ROW]].with_columns(scores.frame["version"])
        design = design.with_row_index("row").drop_nulls("stratum")
        for (name,), group in design.group_by("version", maintain_order=True):
            strata = group.unique("case", keep="first", maintain_order=True)
            in_group = max(int(strata["drawn"].sum()), 1)
            yield Draw(
                strata=strata.select("case", "stratum", "drawn", "labelled"),
                identical=group["case"].clear(),
                rows=group["row"],
                versions=(name,),
                rounds=rounds,
                budget=ceil(budget * in_group / drawn) or None,
                signals=draws[-1].signals,
            )


def with_row_numbers(scores: Scores) -> Scores:
    """The same table with each row's number, by which `FollowingLabels` finds its label."""
    return replace(scores, frame=scores.frame.with_row_index(_ORIGINAL_ROW))


@dataclass(frozen=True)
class LabelChoice:
    """A label that a rater can pick with a `key`. A `value` of None is ambiguous."""

    name: str
    value: float | None
    key: str
    tone: Tone = "plain"


def choices(scale: Scale) -> list[LabelChoice]:
    """The labels to offer. On a `scale` too long for a key each, the rater types a number."""
    offered = []
    if isinstance(scale, Preference):
        offered = [
            LabelChoice("first", 0.0, "1"),
            LabelChoice("tie", 0.5, "t"),
            LabelChoice("second", 1.0, "2"),
        ]
    elif scale.pass_fail and scale.lower_is_better:
        offered = [LabelChoice("yes", 1.0, "y", "bad"), LabelChoice("no", 0.0, "n", "good")]
    elif scale.bounds == (0, 1) and not scale.lower_is_better:
        between = [] if scale.pass_fail else [LabelChoice("partial", 0.5, "h")]
        offered = [
            LabelChoice("pass", 1.0, "p", "good"),
            *between,
            LabelChoice("fail", 0.0, "f", "bad"),
        ]
    elif 0 <= scale.low < scale.high - 1 <= 9 and not (scale.low % 1 or scale.high % 1):
        steps = range(int(scale.low), int(scale.high) + 1)
        offered = [LabelChoice(str(n), float(n), "t" if n == 10 else str(n)) for n in steps]
    return [*offered, LabelChoice("ambiguous", None, "a", "unsure")]


def label_name(value: float | None, scale: Scale) -> str:
    """The word for the label `value` on `scale`, or else its number.

    >>> label_name(1, Scale(0, 1, True)), label_name(2.5, Scale(1, 5))
    ('pass', '2.5')
    """
    names = {choice.value: choice.name for choice in choices(scale)}
    return names.get(value) or f"{value:.3g}"


def allowed_labels(scale: Scale) -> str:
    """What may be written as a label on `scale`, in words.

    >>> allowed_labels(Scale(1, 5))
    'a number from 1 to 5, or ambiguous'
    """
    if isinstance(scale, Preference):
        return "first, second, tie or ambiguous"
    if not scale.pass_fail:
        return f"a number from {scale.low:g} to {scale.high:g}, or ambiguous"
    return "yes, no or ambiguous" if scale.lower_is_better else "pass, fail or ambiguous"


def is_valid_label(value: float | None, scale: Scale) -> bool:
    """Whether a single rater can give the label `value` on `scale`. None is ambiguous."""
    if value is None:
        return True
    if isinstance(scale, Preference):
        return value in _PREFERENCES.values()
    return value in (0, 1) if scale.pass_fail else scale.low <= value <= scale.high


def to_labels(
    cells: pl.Series, scale: Scale, where: Callable[[int], str], decimal_comma: bool = False
) -> pl.DataFrame:
    """Parse what people wrote: each cell's `value`, or null, and whether it says `ambiguous`.

    A label that is not on the `scale` is an error, at the place that `where` gives for its row.
    `decimal_comma` says whether the file's format makes "1,234" a decimal.

    >>> to_labels(pl.Series(["Pass", "?", None, "0"]), Scale(0, 1, True), str).rows()
    [(1.0, False), (None, True), (None, False), (0.0, False)]
    """
    if isinstance(scale, Preference):
        words = normalized_text(cells)
        values = words.replace_strict(_PREFERENCES, default=None, return_dtype=pl.Float64)
        unsure = words.is_in(AMBIGUOUS_PREFERENCE).fill_null(False)
        return pl.DataFrame({"value": values, "ambiguous": unsure})
    ambiguous = pl.repeat(False, len(cells), eager=True)
    if not (cells.dtype.is_numeric() or cells.dtype in (pl.Boolean, pl.Null)):
        cells = cells.cast(pl.String)
        spellings = cells.drop_nulls().unique()
        words = spellings.str.strip_chars().str.to_lowercase().str.replace("’", "'")
        if (unsure := words.is_in(_AMBIGUOUS)).any():
            ambiguous = cells.is_in(spellings.filter(unsure).implode()).fill_null(False)
            cells = cells.set(ambiguous, None)
        number = words.cast(pl.Float64, strict=False).fill_nan(None)
        known = words.is_in([*_words_on(scale), *UNSCORED]) | words.str.contains(_NUMBER_OR_ERROR)
        invalid = ~(known | unsure) | (number < scale.low) | (number > scale.high)
        if invalid.any():
            row = cells.is_in(spellings.filter(invalid).implode()).arg_true()[0]
            raise off_scale_error(where(row), cells[row], scale)
        # Beside C and I, for correct and incorrect, P would be "partial".
        if scale.pass_fail and not words.is_in(["c", "i"]).any() and (words == "p").any():
            cells = cells.replace(spellings.filter(words == "p"), "pass")
    values = to_numbers(cells, where, "label", decimal_comma)
    if (outside := (values < scale.low) | (values > scale.high)).any():
        row = outside.arg_true()[0]
        raise off_scale_error(where(row), cells[row], scale)
    return pl.DataFrame({"value": values, "ambiguous": ambiguous})


def _words_on(scale: Scale) -> tuple[str, ...]:
    if scale.bounds != (0, 1):
        return ()
    return _NEUTRAL if scale.lower_is_better else (*WORDS, "p")


def off_scale_error(place: str, cell: object, scale: Scale) -> InputError:
    """The error for a `cell` at `place` that is not a label on `scale`."""
    is_preference = isinstance(scale, Preference)
    expected = "a preference" if is_preference else f"on the scale of the scores ({scale})"
    problem = Message("{}: the label {} is not {}", place, UserText(cell), expected)
    return InputError("{}. Write {}.", problem, allowed_labels(scale))


def is_binary(values: pl.Series, scale: Scale) -> bool:
    """Whether the labels in `values`, on `scale`, say only pass or fail."""
    return scale.bounds == (0, 1) and bool(values.drop_nulls().is_in([0.0, 1.0]).all())


def vote(ratings: pl.DataFrame, binary: bool) -> pl.DataFrame:
    """Combine `ratings`, each an `answer` and a `value` (null if ambiguous), into one per answer.

    A majority must agree on `binary` labels. Others are averaged, if a majority of the raters gave
    one. Each `answer` gets its `value`, whether it is `ambiguous`, and whether raters `split` on
    it.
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
