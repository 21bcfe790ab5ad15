"""Whether a column is about the case or about the answer.

Two runs of the same cases show which, since a case's topic stays the same and its outcome need not.
Names decide only where that cannot be checked, as in one run or in sampled traffic.
"""

import numpy as np
import polars as pl

from truegap.core.names import has_word, words_of
from truegap.stats.sample import Codes, Floats

GRADER = r"(?:judge|judging|grader|grading|scorer|scoring|evaluator|verifier)"
# What the system was given, and what was expected of it.
GIVEN = r"inputs?|questions?|prompts?|instruction|doc(ument)?|source|task|ticket|issue|vars"
EXPECTED = r"gold(en)?|expect(s|ed)?|ref(erence)?s?|truths?|gt|ideal|target|canonical|true"
_CATEGORY = (
    r"(sub)?(topic|category|subject|domain|intent|task)s?|categories|difficulty|dataset|suite"
    r"|subset|split|language|lang|locale"
)
_KIND = r"type|class|level|tags?"
# What was asked, by whom and from where.
_OF_THE_CASE = (
    rf"{_CATEGORY}|(sub)?(theme|area|skill|scenario|genre|usecase)s?|case|complexity|question|query"
    r"|request|input|ticket|issue|inquiry|country|region|market|user|customer|client|tenant|account"
    r"|segment|cohort|audience|persona|plan|tier|industry|vertical|department|product|brand|feature"
    r"|channel|platform|device|surface|site|source"
)
_NEUTRAL = (
    rf"{_KIND}|kind|group|line|name|id|code|main|primary|sub|use|is|new|traffic|support|meta"
    r"|metadata|attributes|properties|vars|\d+"
)
_OF_THE_ANSWER = (
    r"answer(ed)?|response|output|finish|stop|exit|status|outcome|result|resolution|verdict|reason"
    r"|feedback|thumbs|rating|grade|judge|human|sentiment|escalat\w*|hand(off|over)|fallback"
    r"|refus\w*|error|fail\w*|timeout|truncated|retry|retries|flagged|blocked"
)


def count_distinct(rows: pl.DataFrame, *columns: str) -> int:
    """The number of combinations of values in the `columns`. An empty cell is a value."""
    return rows.select(columns).hash_rows().n_unique()


def first_places(hashes: pl.Series) -> Codes:
    """For each row, the place of the first row with its hash. This is far quicker than a join.

    >>> first_places(pl.Series([9, 2**60, 8, 9], dtype=pl.UInt64)).tolist()
    [0, 1, 2, 0]
    """
    # Each hash's place stands in for its last bits, so one plain sort puts nearly all in order.
    keys, bits = hashes.to_numpy(), len(hashes).bit_length()
    packed = np.sort(keys >> bits << bits | np.arange(len(keys), dtype=np.uint64))
    order = packed.view(np.int64) & (2**bits - 1)
    mended = np.argsort(keys := keys[order], kind="stable")
    order, keys = order[mended], keys[mended]
    starts, places = keys != np.r_[~keys[:1], keys[:-1]], np.empty(len(keys), np.intp)
    places[order] = order[starts][starts.cumsum() - 1]
    return places


def group_means(groups: Codes, values: Floats) -> Floats:
    """For each row, the mean of its group's values that are not NaN."""
    known = ~np.isnan(values)
    with np.errstate(invalid="ignore"):
        means = np.bincount(groups, np.where(known, values, 0)) / np.bincount(groups, known)
    return means[groups]


def names_a_category(column: str) -> bool:
    """Whether a column is named like a fixed set of kinds, such as topics or languages."""
    return has_word(f"{_CATEGORY}|{_KIND}", words_of(column))


def describes_the_case(column: str) -> bool:
    """Whether a column's name says that it was settled before the answer was made.

    >>> [describes_the_case(name) for name in ("Topic", "user_type", "failure_category", "bucket")]
    [True, True, False, False]
    """
    words = _telling_words(column)
    return bool(words) and all(has_word(_OF_THE_CASE, [word]) for word in words)


def describes_the_answer(column: str) -> bool:
    """Whether a column's name says that it is an outcome. As in English, the last word decides.

    >>> [describes_the_answer(name) for name in ("error_type", "finish_reason", "output_format")]
    [True, True, False]
    """
    return has_word(_OF_THE_ANSWER, _telling_words(column)[-1:])


def _telling_words(column: str) -> list[str]:
    return [word for word in words_of(column) if not has_word(_NEUTRAL, [word])]
