"""Grades in words: `good`, `Partially correct`, `not relevant`, `✅ Pass`.

A grade is one good or bad word, with an optional negation and degree. Decoration and neutral nouns
are dropped, and any other word makes the cell free text. A grade has a level, which only orders it:
the levels in a column are then spaced evenly from 0 to 1.
"""

import re
from collections.abc import Collection, Mapping
from functools import lru_cache
from typing import NamedTuple

from truegap.core.names import polarity_of_grade
from truegap.core.vocabulary import JUDGING, WORDS, split_words, unaccented, with_phrases, words_for


def _levels(english: Mapping[float, str]) -> dict[str, float]:
    """The level of each word. The first at a level brings its translations, if it has any."""
    rows = ((level, text.split()) for level, text in english.items())
    return {word: level for level, words in rows for word in (*words, *words_for(words[0]))}


# A plainly good word is at 1, and a plainly bad one at -1. A rubric's words for one end of it, such
# as "poor" and "bad", have different levels, so that no change between them is lost.
_END = 0.8
_PARTLY = 0.4
_LEVELS = _levels(
    {
        2.2: "perfect outstanding exceptional",
        2.0: "excellent",
        1.7: "great",
        1.0: "good approved accepted",
        0.9: "satisfactory",
        _END: "acceptable ok okay adequate",
        0.1: "fair",
        0.0: "average neutral mixed borderline mediocre",
        -_END: "poor inadequate unsatisfactory",
        -1.0: "bad rejected unacceptable",
        -2.0: "terrible awful",
    }
)
# Each multiplies the level of the word that it stands beside.
_DEGREES = _levels(
    {
        0.2: "slightly barely",
        _PARTLY: "partly partial partially somewhat minor",
        0.5: "moderately fairly",
        0.7: "mostly largely",
        1.2: "fully full completely totally entirely exact",
        1.5: "very highly major",
        1.8: "extremely severe",
    }
)
_NEGATIONS = {"not", *words_for("not")}
_NEUTRAL = {"answer", "response", "output", "result", "quality", "is", "was", *words_for("answer")}
_CORRECTNESS = words_for("correct", "incorrect") - {"c", "i"}
_MARKS = {**dict.fromkeys("✓✔✅☑👍🟢", 1.0), **dict.fromkeys("✗✘✖❌👎🔴", -1.0)}
_NO_ATTEMPT = re.compile(
    r"refus(al|ed)|abstain(ed)?|abstention|declined|not[ _]attempted|no[ _]answer|unanswered"
)
_NEEDS_WORK = re.compile(r"needs?[ _-](edit(s|ing)?|work|changes?|revisions?|improvement|fix(es)?)")
_MOST_WORDS = 5


class Grade(NamedTuple):
    """A grade's level, the word that it is built on, and whether that word is good or bad itself.

    "Yes" is not: whether it is good depends on the question.
    """

    level: float
    head: str
    judges: bool


@lru_cache(maxsize=1000)
def grade_of(text: str) -> Grade | None:
    """The grade that a lower-case cell gives, if it is one.

    >>> [grade_of(text).level for text in ("very helpful", "partially correct", "not relevant")]
    [1.5, 0.4, -1.0]
    >>> grade_of("the correct answer is paris")
    """
    words = with_phrases(split_words(unaccented(text).replace("not at all", "not")))
    if len(words) > _MOST_WORDS or "?" in text or any(map(str.isdigit, text)):
        return None
    kept = [word for word in words if word not in _NEUTRAL]
    negated = len(kept) > 1 and kept[0] in _NEGATIONS
    degrees = [_DEGREES[word] for word in kept[negated:] if word in _DEGREES]
    heads = [word for word in kept[negated:] if word not in _DEGREES]
    if degrees and not heads and not negated:
        return Grade(degrees[0], "", False)
    if len(heads) == 1 and len(degrees) < 2 and (grade := _head(heads[0], len(kept) > 1)):
        level = grade.level * (degrees[0] if degrees else 1)
        if not negated:
            return grade._replace(level=level)
        # "Not very good" and "not bad" lie between the ends.
        return grade._replace(level=-level / (5 if degrees or grade.head == "bad" else 1))
    if (level := _MARKS.get(text[:1], 0.0)) and len(words) <= 2:
        return Grade(level, "pass", text[0] in "👍👎" or bool(words))
    return None


def _head(word: str, modified: bool) -> Grade | None:
    if word in _LEVELS:
        return Grade(_LEVELS[word], "bad" if word == "bad" else "good", True)
    if word in WORDS:
        # A letter is a grade only by itself: "Answer C" is a choice.
        if modified and len(word) == 1 and word.isascii():
            return None
        return Grade(2 * WORDS[word] - 1, word, word in JUDGING)
    sign = polarity_of_grade(word, modified)
    return Grade(float(sign), word, True) if sign else None


def grades_among(texts: Collection[str]) -> dict[str, Grade]:
    """The grades among a column's distinct cells, or none if they do not make up one scale.

    >>> list(grades_among(["correct", "refusal", "meh"])), grades_among(["helpful", "honest"])
    (['correct', 'refusal'], {})
    """
    grades = {text: grade for text in texts if (grade := grade_of(text))}
    if any(grade.head in _CORRECTNESS for grade in grades.values()):
        # An answer that was not given is not correct. On any other scale it may be good or bad.
        unanswered = filter(_NO_ATTEMPT.fullmatch, texts)
        grades |= dict.fromkeys(unanswered, Grade(-1.0, "incorrect", True))
    if middle := list(filter(_NEEDS_WORK.fullmatch, texts)):
        # Alone, "accept" and "reject" may be what the system decided. Here they are a review's.
        ends = {"accept": 1.0, "approve": 1.0, "reject": -1.0}
        levels = {text: ends[text] for text in texts if text in ends}
        if levels:
            levels |= dict.fromkeys(middle, 0.0)
        grades |= {text: Grade(level, "good", True) for text, level in levels.items()}
    qualities = [grade for grade in grades.values() if grade.head not in (*WORDS, "good", "")]
    good = {grade.head for grade in qualities if grade.level == 1}
    bad = {grade.head for grade in qualities if grade.level < 0}
    # Several good words are criteria, and bad words with no good one are kinds of fault. Beside
    # "toxic", "no" and "none" may be the good end.
    has_good_end = any(grade.level > 0 for grade in grades.values())
    has_no = any(grade.level < 0 and not grade.judges for grade in grades.values())
    if len(good) > 1 or (bad and not has_good_end and (len(bad) > 1 or has_no or "none" in texts)):
        return {}
    return grades


def spaced_evenly(grades: Mapping[str, Grade]) -> dict[str, float]:
    """Each grade's score, from 0 for the worst to 1 for the best. An unused end keeps its place.

    >>> spaced_evenly(grades_among(["good", "ok"]))
    {'good': 1.0, 'ok': 0.5}
    """
    seen = {grade.level for grade in grades.values()}
    missing_ends = [end for end in (-1.0, 1.0) if not any(level * end >= _END for level in seen)]
    levels = sorted([*seen, *missing_ends])
    best_first = sorted(grades, key=lambda text: -grades[text].level)
    return {text: levels.index(grades[text].level) / (len(levels) - 1) for text in best_first}
