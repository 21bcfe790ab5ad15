"""Grading again, by a lenient match against the reference, only where the texts leave no doubt.

An answer that contains its reference is usually right (Kamalloo, Dziri, Clarke and Rafiei 2023,
"Evaluating open-domain question answering in the era of large language models"). But a wordy answer
can contain it by luck, and a paraphrase does not contain it at all. Plain containment would
therefore accuse a fair grader whenever one version writes more. So the grader's mark stands unless
the texts contradict it, and for long references it always stands.
"""

import numpy as np
import polars as pl

from truegap.core.matching import holds_words, normalised_pairs, word_overlap
from truegap.infer.second_graders import agree
from truegap.stats.sample import Codes, Flags, Floats

# A reference with more words than this is prose, which has many right wordings.
_MAX_REFERENCE_WORDS = 12
# Longer texts are not read at all.
_MAX_REFERENCE_BYTES, _MAX_ANSWER_BYTES = 500, 2_000
# An answer of about one sentence has little room to mention the reference in passing.
_SHORT_ANSWER_WORDS = 25
# Each answer is also matched with this many other cases' references. If it has a chance p of
# matching any given one by luck, it counts with a chance p(1 - p)^20, which is under 2%.
_DECOYS = 20
# A reference that this share of the answers have is a class, such as "yes" or "B".
_CLASS_SHARE = 0.05
# A grader cannot read a version's wording if, exact matches apart, it passes at most this many of
# its answers for each one that matches.
_BLIND = 0.1
# In code and formulas, the marks that the normal form drops carry the meaning.
_OPERATORS = r"[<>=+*^{}\\]"
_NUMBER = r"-?[0-9.]*[0-9]"
_HEDGES = (
    *("or", "either", "neither", "not", "isnt", "wasnt", "never", "but", "however", "although"),
    *("than", "instead", "maybe", "perhaps", "possibly", "might", "could"),
)
# Two items of up to three words, each followed by a separator.
_LIST = r"[,;/\n] *(?:[^ ,;/\n]+ *){1,3}[,;/\n]"


def regraded(texts: pl.DataFrame, marks: Floats, versions: list[Codes]) -> Floats | None:
    """The grader's marks, overturned where an answer plainly does or does not match its reference.

    Args:
        texts: Each `answer`, with its `reference` and its `question`, as text.
        marks: The grader's mark for each, from 0 for the worst to 1 for the best.
        versions: The rows of each version.

    Returns:
        The new marks. None if the texts cannot be judged, or if the grader's marks have little to
        do with matching the reference, as those for tone or safety have.
    """
    facts = _facts(texts)
    if facts is None:
        return None
    flags: dict[str, Flags] = {
        name: _scattered(facts["row"], facts[name], len(marks)) for name in facts.columns[1:]
    }
    matches = np.where(flags["judged"], flags["matches"], np.nan)
    if not any(agree(marks[rows], matches[rows], named=True) for rows in versions):
        return None
    passed, failed = marks >= 0.5, marks < 0.5
    right = flags["exact"] | (flags["unhedged"] & flags["plain"])
    for rows in versions:
        reworded = rows[(flags["judged"] & ~flags["exact"])[rows]]
        if passed[reworded].sum() <= _BLIND * flags["matches"][reworded].sum():
            right[rows] |= flags["unhedged"][rows]
    wrong = passed & flags["names_another"]
    if wrong.any():
        suspects = texts.filter(wrong)
        wrong[wrong] = word_overlap(suspects["answer"], suspects["reference"]).to_numpy() == 0
    return np.where(failed & right, 1.0, np.where(wrong, 0.0, marks))


def _scattered(rows: pl.Series, values: pl.Series, size: int) -> Flags:
    flags = np.zeros(size, bool)
    flags[rows.to_numpy()] = values.to_numpy()
    return flags


def _facts(texts: pl.DataFrame) -> pl.DataFrame | None:
    """For each `row` that can be `judged`, how its answer stands to the reference.

    Of an answer that `matches` leniently, the match may be `exact`. It is `unhedged` if the answer
    offers no other candidate, and `plain` if the answer also has no room to hold it by luck. An
    answer that `names_another` case's reference, and not its own, is plainly wrong.
    """
    answer, reference = pl.col("answer"), pl.col("reference")
    readable = texts.with_row_index("row").filter(
        answer.str.len_bytes() <= _MAX_ANSWER_BYTES,
        reference.str.len_bytes() <= _MAX_REFERENCE_BYTES,
        ~reference.str.contains(_OPERATORS),
    )
    if readable.is_empty():
        return None
    pairs = normalised_pairs(readable["answer"], readable["reference"])
    pairs = pairs.filter(_words(reference) <= _MAX_REFERENCE_WORDS).unique(maintain_order=True)
    if pairs.is_empty():
        return None
    source = readable[pairs["row"]]
    pairs = pairs.with_columns(
        row=source["row"],
        question=source["question"].str.to_lowercase(),
        lists=source["answer"].str.contains(_LIST),
        is_class=pl.len().over(reference) > _CLASS_SHARE * pairs["row"].n_unique(),
    )
    numbers, own_numbers = (text.str.extract_all(_NUMBER) for text in (answer, reference))
    is_number = reference.str.contains(f"^{_NUMBER}$")
    is_short = _words(answer) <= _SHORT_ANSWER_WORDS
    holds, is_part = holds_words(answer, reference), holds_words(reference, answer)
    hedges = pl.col("lists") | (_hedges(answer) > _hedges(reference))
    # Of several numbers, the last is the answer, as in the usual grading of GSM8K.
    concludes = ~is_number | (numbers.list.last() == reference).fill_null(False)
    as_many_numbers = numbers.list.len() == own_numbers.list.len()
    is_given = pl.col("question").str.contains(reference, literal=True) | pl.col("is_class")
    by_alternative = pairs.select(
        "row",
        "answer",
        "reference",
        "is_class",
        matches=holds | is_part,
        exact=answer == reference,
        unhedged=(holds & ~hedges & concludes)
        | (is_part & (2 * _words(answer) >= _words(reference))),
        plain=is_short & ~is_given & (as_many_numbers | ~is_number),
        asserts=is_short & ~hedges & as_many_numbers,
    )
    rows = by_alternative.group_by("row", maintain_order=True).agg(
        answer.first(),
        pl.col("matches", "exact", "unhedged", "is_class").any(),
        plain=(pl.col("unhedged") & pl.col("plain")).any(),
        asserts=pl.col("asserts").all(),
        own=reference,
    )
    known = pairs["reference"].unique().sort()
    # The commonest references come first, so that a small set of classes is tried in full.
    counts = pairs.group_by(reference).len()
    decoys = counts.sort(-pl.col("len").cast(int), reference.hash())["reference"].head(_DECOYS)
    own = pl.col("own").list.join(" ")
    lucky = pl.any_horizontal(
        holds_words(answer, pl.lit(decoy)) & ~holds_words(own, pl.lit(decoy)) for decoy in decoys
    )
    holds_another = pl.format(" {} ", answer).str.contains_any((" " + known + " ").to_list())
    another = answer.is_in(known.implode()) | (holds_another & ~pl.col("is_class"))
    return rows.select(
        "row",
        "matches",
        "exact",
        "plain",
        judged=pl.lit(True),
        unhedged=pl.col("unhedged") & ~lucky,
        names_another=~pl.col("matches") & pl.col("asserts") & another,
    )


def _words(text: pl.Expr) -> pl.Expr:
    return text.str.count_matches(" ", literal=True) + 1


def _hedges(text: pl.Expr) -> pl.Expr:
    padded = [f" {word} " for word in _HEDGES]
    return pl.format(" {} ", text).str.extract_many(padded, overlapping=True).list.len()
