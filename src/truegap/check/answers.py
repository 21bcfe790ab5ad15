"""Whether the failed answers to a case agree, and how close they are to its reference.

Only the words that answer the question are compared. Those of the question itself are left out, and
so are those that fill many cases' answers, such as "the answer is".
"""

from dataclasses import dataclass

import numpy as np
import polars as pl

from truegap.check.outcomes import CaseOutcomes, Flags, fails
from truegap.check.words import NUMBER, content_words, has_number
from truegap.core.matching import alternatives, normalised
from truegap.infer.categories import first_places
from truegap.infer.failures import NO_ERROR, is_failure_mark
from truegap.infer.hashes import is_hash
from truegap.infer.texts import canonical_references

# So many cases show how the versions fail where nothing is wrong with a case.
_SAMPLE = 2_000
# An answer of more characters holds some words of its reference by chance, and a reference of more
# words is one wording among many. Neither is compared word by word.
_LONGEST_ANSWER, _MOST_REFERENCE_WORDS = 400, 8
# A word is common if it is used in this share of the cases, and in at least so many.
_COMMON_SHARE, _COMMON_CASES = 0.1, 5
# A text that versions share in so many cases, and that is right in none, is a stock reply.
_STOCK_CASES = 3
# How an answer in normal form declines to answer, or reports that the call failed.
_NO_ANSWER = (
    r"^(?:(?:im|i am|we are) )?(?:sorry|afraid|unable|not able|not sure)\b|^(?:i )?apolog|^as ai\b"
    r"|\bi (?:can ?not|cant|wont|will not|dont|do not|couldnt|could not|am unable|must decline)\b"
    r"|\b(?:not enough|insufficient|no) (?:information|context)\b|^(?:api |internal )?error\b"
    r"|^(?:n a|na|nan|null|none|unknown|unanswerable|refus\w+|timeout|timed out|invalid)$"
    r"|^no (?:answer|response|output|idea)\b|\brate limit|^request (?:timed out|failed)"
)


@dataclass(frozen=True, eq=False)
class FailedAnswers:
    """The failed answers to the cases that at least half the versions fail, and to a sample.

    Attributes:
        votes: One row for each version that fails such a case with a real answer: the `case`, the
            `version`, the `row` of that answer, a `key` that equal answers share, how many versions
            are `agreeing` on it, its `closeness` to the reference from 0 to 1, and whether the case
            is `in_sample`.
        has_answers: Whether the results hold answers at all. If not, all failures count as equal.
        has_closeness: Whether there are references, and words to compare with them.
    """

    votes: pl.DataFrame
    has_answers: bool
    has_closeness: bool

    @classmethod
    def of(cls, outcomes: CaseOutcomes) -> "FailedAnswers":
        """Compare the failed answers. Of a version's repeats, its most frequent answer counts."""
        cases = len(outcomes.ids)
        in_sample = np.arange(cases) % (cases // _SAMPLE + 1) == 0
        rows = _failed_rows(outcomes, in_sample | (2 * outcomes.failed >= outcomes.scored))
        sample = _with_texts(outcomes, outcomes.rows.filter(in_sample[outcomes.rows["case"]]))
        has_answers = bool((sample["answer"].str.strip_chars() != "").any())
        if has_answers:
            rows = _compared(_still_failing(_with_texts(outcomes, rows), outcomes), sample)
        else:
            rows = rows.with_columns(key=pl.lit(0, pl.UInt64), closeness=0.0)
        votes = rows.filter(~_failed_calls(outcomes.scores.frame, rows["row"]))
        votes = votes.drop_nulls("key").select("case", "version", "row", "key", "closeness")
        if outcomes.results.height < outcomes.rows.height:
            votes = votes.sort(pl.len().over("case", "version", "key"), "closeness", "key")
            votes = votes.unique(["case", "version"], keep="last")
        votes = votes.with_columns(agreeing=pl.len().over("case", "key").cast(pl.Int64))
        votes = votes.with_columns(in_sample=in_sample[votes["case"]])
        references = sample["reference"].filter(~is_hash(sample["reference"]))
        return cls(votes, has_answers, has_answers and references.count() > 0)


def _failed_rows(outcomes: CaseOutcomes, cases: Flags) -> pl.DataFrame:
    """The failed answers to these `cases`, of the versions that fail them on average."""
    rows = outcomes.rows.filter(cases[outcomes.rows["case"]]).filter(fails(pl.col("quality")))
    if outcomes.results.height == outcomes.rows.height:
        return rows
    failing = outcomes.results.filter(fails(pl.col("quality")))
    return rows.join(failing, ["case", "version"], how="semi")


def _with_texts(outcomes: CaseOutcomes, rows: pl.DataFrame) -> pl.DataFrame:
    roles = ("question", "reference", "answer")
    return rows.with_columns(outcomes.texts(role, rows["row"]) for role in roles)


def _still_failing(rows: pl.DataFrame, outcomes: CaseOutcomes) -> pl.DataFrame:
    """The `rows`, less those of earlier runs whose reference has been corrected since."""
    if not outcomes.scores.ordered or not rows["reference"].count():
        return rows
    latest = outcomes.rows.group_by("case").agg(pl.col("row").get(pl.col("version").arg_max()))
    rows_now = rows["case"].replace_strict(latest["case"], latest["row"])
    now = outcomes.texts("reference", rows_now)
    edited = (rows["reference"] != now).arg_true()
    before, after = (canonical_references(each[edited]) for each in (rows["reference"], now))
    return rows.filter(~pl.int_range(pl.len()).is_in(edited.filter(before != after).implode()))


def _failed_calls(frame: pl.DataFrame, rows: pl.Series) -> pl.Series:
    """Whether each of these `rows` has an empty answer, or a report of an error."""
    failed = pl.repeat(False, len(rows), eager=True)
    for name in filter(is_failure_mark, frame.columns):
        cells = frame[name].gather(rows)
        failed |= cells.fill_null(False) if cells.dtype == pl.Boolean else cells.is_not_null()
    if "error" in frame and not frame["error"].dtype.is_nested():
        errors = frame["error"].gather(rows).cast(pl.String).str.strip_chars().str.to_lowercase()
        failed |= ~errors.is_in(NO_ERROR).fill_null(True)
    return failed


def _normal_forms(texts: pl.Series) -> pl.Series:
    """Each text in normal form, as far as it is compared. A hash stays as it is."""
    firsts = first_places(texts.hash())
    is_first = firsts == np.arange(len(texts))
    distinct = texts.filter(is_first)
    forms = normalised(distinct.str.slice(0, _LONGEST_ANSWER))
    forms = forms.zip_with(~is_hash(distinct), distinct)
    # An answer such as "+" has no words, and is still an answer.
    forms = forms.fill_null(distinct.str.strip_chars()).replace("", None)
    return forms.gather(is_first.cumsum()[firsts] - 1)


def _reference_forms(rows: pl.DataFrame) -> pl.DataFrame:
    """Each distinct `reference`, beside the normal `form` of each of its alternatives."""
    distinct = rows["reference"].drop_nulls().unique()
    listed = pl.DataFrame({"reference": distinct, "form": alternatives(distinct)}).explode("form")
    return listed.with_columns(form=_normal_forms(listed["form"])).drop_nulls()


def _common_words(forms: pl.DataFrame) -> pl.Series:
    """The words of the `form`s that many a `case` has."""
    words = forms.select("case", word=pl.col("form").str.split(" ")).explode("word").unique()
    least = max(_COMMON_CASES, _COMMON_SHARE * forms["case"].n_unique())
    return words.group_by("word").len().filter(pl.col("len") >= least)["word"].drop_nulls()


def _compared(rows: pl.DataFrame, sample: pl.DataFrame) -> pl.DataFrame:
    """The failed `rows`, each with its `key` and its `closeness`. A refusal has no key."""
    sample = sample.with_columns(form=_normal_forms(sample["answer"]))
    sample_references = sample.select("case", "reference").unique()
    sample_references = sample_references.join(_reference_forms(sample), "reference")
    common = _common_words(sample)
    # A class, such as "B", and a number are answers however common they are.
    is_answer = common.is_in(sample_references["form"].implode()) | common.str.contains(NUMBER)
    filler = common.filter(~is_answer)

    rows = rows.with_columns(text=rows.select("case", "reference", "answer").hash_rows())
    texts = rows.unique("text")
    texts = texts.with_columns(
        form=_normal_forms(texts["answer"]), asked=_normal_forms(texts["question"])
    ).with_columns(pl.col("asked").fill_null("").str.split(" "))
    words = content_words(pl.col("form")).list.filter(~pl.element().is_in(filler.implode()))
    is_short = pl.col("answer").str.len_chars() <= _LONGEST_ANSWER
    own = pl.when(is_short).then(words.list.set_difference("asked"))
    texts = texts.with_columns(words=own)
    # An answer with no word of its own is compared whole, and a long one exactly.
    whole = pl.when(is_short).then("form").otherwise("answer")
    key = pl.col("words").list.join(" ").replace("", None).fill_null(whole)
    texts = texts.with_columns(key=key.hash())

    references = _reference_forms(texts)
    closeness = _closeness(texts, references, pl.concat([filler, _common_words(sample_references)]))
    rows = rows.select("case", "version", "row", "text").join(
        texts.select("text", "form", "key").join(closeness, "text", how="left"), "text"
    )
    classes = pl.concat([references["form"], sample_references["form"]]).unique()
    right = sample.filter(~fails(pl.col("quality")))["form"].unique()
    key = pl.when(~_is_no_answer(rows, classes, right)).then("key")
    return rows.with_columns(pl.col("closeness").fill_null(0.0), key=key)


def _closeness(texts: pl.DataFrame, references: pl.DataFrame, common: pl.Series) -> pl.DataFrame:
    """For each `text`, the overlap coefficient of its words with its reference's best alternative.

    That is 1 if either holds all the words of the other. It is 0 if they give different numbers.
    """
    expected = content_words(pl.col("form"))
    references = references.filter(expected.list.len() <= _MOST_REFERENCE_WORDS).select(
        "reference", expected=expected.list.filter(~pl.element().is_in(common.implode()))
    )
    given, expected = pl.col("words"), pl.col("expected")
    pairs = texts.select("text", "reference", "words", "asked").join(references, "reference")
    pairs = pairs.with_columns(expected.list.set_difference("asked"))
    pairs = pairs.with_columns(shared=given.list.set_intersection(expected).list.len())
    conflict = has_number(given.list.set_difference(expected))
    conflict &= has_number(expected.list.set_difference(given))
    overlap = pl.col("shared") / pl.min_horizontal(given.list.len(), expected.list.len())
    close = pairs.filter(pl.col("shared") > 0).filter(~conflict)
    return close.select("text", closeness=overlap).group_by("text").max()


def _is_no_answer(rows: pl.DataFrame, classes: pl.Series, right: pl.Series) -> pl.Series:
    """Whether each row's `form` is empty, a refusal, an error or a stock reply.

    None of the `classes`, which are references, is such a reply. A text that is `right` somewhere
    is no stock reply, and neither is a letter or a number.
    """
    form = pl.col("form")
    repeated = rows.filter(rows.select("form", "case").hash_rows().is_duplicated())
    shared = repeated.select("form", "case").unique()
    stock = shared.group_by("form").len().filter(pl.col("len") >= _STOCK_CASES)
    stock = stock.filter(~form.is_in(right.implode()), ~form.str.contains(r"^(.{1,3}|[-\d. ]+)$"))
    declines = form.is_in(stock["form"].implode()) | form.str.contains(_NO_ANSWER)
    return rows.select((declines & ~form.is_in(classes.implode())).fill_null(True)).to_series()
