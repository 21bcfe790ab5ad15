"""Which version is the old one and which the new."""

import re
from calendar import month_abbr, month_name
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import polars as pl

from truegap.core.messages import Ambiguous, InputError, Message, Option, UserText, listing
from truegap.core.names import match_name
from truegap.core.scores import Scores
from truegap.core.spec import Inference
from truegap.core.vocabulary import OLD_AND_NEW, OLD_OR_NEW, UNSPACED, split_words, unaccented
from truegap.formats.source import stem_of
from truegap.infer.dates import date_column, dates_in, parse_dates

# Neutral words that may accompany those in the name of a version or of its file.
NEUTRAL_WORDS = {"model", "prompt", "agent", "system", "version", "run", "eval", "the"}
NEUTRAL_WORDS |= {"assistant", "bot", "result", "results", "scores"}
# Where one word ends and the next begins in camel case.
_HUMP = r"(?<=[a-z0-9])(?=[A-Z])"
_NUMBERED = r"(.*(\bv|_v|version|run|rev)[-_ ]?)\d{1,9}"
_DECIMAL = re.compile(r"(?<![\d.])(\d+)(?:\.(\d+))?(?![\d.])")
_NUMBER = re.compile(r"(\d+(?:[._]\d+)*)(?:[-._]?(dev|alpha|beta|rc|[ab](?=\d))\.?(\d*))?")
# A number counts versions after one of these words, and is a setting after one of the next.
_COUNTS = re.compile(
    r"v|ver|vers\w+|rev(ision)?|run|release|build|checkpoint|ckpt|step|epoch|iter(ation)?|prompt"
)
_SETTING = re.compile(
    r"[a-z]|temp\w*|top\w*|lr|rate|size|len(gth)?|seed|shots?|beams?|chunks?|tokens|rank|alpha|"
    r"threshold|depth|layers?|level|penalty|weight|scale|int|fp|sheet|tabelle|feuil|hoja|planilha"
)
# The version that a team already has, unless the other's name makes that word a model's size.
_IN_USE = {"base", "current", "existing", "prod", "production", "live", "legacy", "incumbent"}
_SIZES = {"tiny", "mini", "small", "medium", "large", "xl"}
_MONTHS = {name.lower(): n for n in range(1, 13) for name in (month_name[n], month_abbr[n])}


def typed_version_names(old: object, new: object) -> list[str | None]:
    """The names given as `old` and `new`, which from Python may be numbers or dates."""
    for name, value in ((Option("old"), old), (Option("new"), new)):
        if not isinstance(value, str) and hasattr(value, "__iter__"):
            kind = type(value).__name__
            raise InputError("{} names one version, and was given a {}.", name, kind)
    return [None if name is None else str(name) for name in (old, new)]


def find_version(name: str, versions: Sequence[str], flag: str) -> str:
    """The one of `versions` that the user means by `name`, in the option `flag`."""
    if (version := match_name(name, versions)) is None:
        template = "{} names {}, which is not a version. The versions are {}."
        raise InputError(template, flag, UserText(name), listing(versions, 20))
    return version


def choose_old_and_new(scores: Scores, old: str | None, new: str | None) -> tuple[str, str]:
    """The old and the new version. A wrong guess would reverse the verdict, so none is made."""
    if len(versions := scores.versions) == 1:
        raise InputError(
            "There is only one version, {}. Give a second file, or name the column that tells the "
            "versions apart with {}.",
            UserText(versions[0]),
            Option("version_column"),
        )
    first = None if old is None else find_version(old, versions, Option("old"))
    second = None if new is None else find_version(new, versions, Option("new"))
    if len(versions) == 2:
        if first is None and second is None:
            first = _old_version(scores)[0]
        other = dict(zip(versions, reversed(versions), strict=True))
        first, second = first or other.get(second or ""), second or other.get(first or "")
    if first is None or second is None:
        question = "Nothing says which version is old and which is new. The versions are {}."
        raise Ambiguous.order(Message(question, listing(versions, 20)), versions, first, second)
    if first == second:
        both = Option("old"), Option("new")
        raise InputError("{} and {} both name {}. Name two versions.", *both, UserText(first))
    return first, second


def explain_order(scores: Scores) -> Inference | None:
    """Which of two versions is inferred to be the old one, and why."""
    first, reason = _old_version(scores)
    return None if first is None else Inference("The old version", UserText(first), reason)


def _old_version(scores: Scores) -> tuple[str | None, str]:
    """The old one of two versions, if their order, their names or their dates say, and why."""
    earlier, later = scores.versions
    if not scores.ordered:
        column = str(scores.inputs[0].columns.get("version", ""))
        first = older(earlier, later, column)
        if first == earlier or (first and not _reads_otherwise(earlier, later)):
            return first, "the names say so"
        if first := _run_earlier(scores):
            return first, "all its dates are earlier"
        is_hinted = _sounds_earlier(f"{column} {earlier}", f"{column} {later}")
        return earlier if is_hinted else None, "it comes first, and its name suggests so"
    paths = [Path(source.name) for source in scores.inputs]
    for names in ([earlier, later], list(map(stem_of, paths)), [str(p.parent) for p in paths]):
        if len(names) == 2 and (first := older(names[0], names[1])):
            # A shell puts new.csv before old.csv, and 1.10 before 1.9. Any other order was typed.
            plain = all(re.fullmatch(_NUMBERED, n.lower()) for n in names) or _by_words(*names)
            if first == names[0] or not (plain or names == sorted(names)):
                break
            question = Message(
                "The order and the names disagree on which version is old: {} comes first, but {} "
                "sounds older.",
                *map(UserText, names),
            )
            raise Ambiguous.order(question, scores.versions)
    return earlier, "it comes first"


def _reads_otherwise(earlier: str, later: str) -> bool:
    """Whether numbers that go down from one version to the next could as well be going up.

    They could as decimals, in 1.9 and a 1.10 written 1.1 or in 0.85 and 0.9, and as days in a year.
    """
    for (a, minor_a), (b, minor_b) in zip(*map(_DECIMAL.findall, (earlier, later)), strict=False):
        if a == b and minor_a and len(minor_b) == 1 and minor_a[-1] != "0":
            return int(minor_a) - int(minor_b) > 20 or (len(minor_a) == 1 and minor_b == "1")
        if len(a) == len(b) == 4 and b < "0400" and "1000" < a < "1232":
            return True
    return False


def _sounds_earlier(left: str, right: str) -> bool:
    """Whether one name hints that it is the older, which is enough if the rows' order agrees.

    >>> [_sounds_earlier(*names.split()) for names in ("r41 r42", "March June", "base rag")]
    [True, True, True]
    >>> [_sounds_earlier(*names.split()) for names in ("k3 k5", "7b 70b", "base large")]
    [False, False, False]
    """
    a, b = (re.findall(r"\d+(?:\.\d+)*[a-z%]*|[^\W\d_]+", name.lower()) for name in (left, right))
    if (at := next((at for at, (x, y) in enumerate(zip(a, b, strict=False)) if x != y), -1)) < 0:
        return False
    if a[at] in _IN_USE:
        return a[at + 1 :] == b[len(b) - len(a[at + 1 :]) :] and not _SIZES & {*b}
    before = "".join(a[at - 1 : at])
    if a[at + 1 :] != b[at + 1 :] or (_SETTING.fullmatch(before) and before not in "qr"):
        return False
    if re.fullmatch(r"20\d\d", before) or (before.startswith("rev") and len(a[at] + b[at]) == 2):
        return bool(a[at] < b[at])
    if {a[at], b[at]} <= _MONTHS.keys():
        return _MONTHS[a[at]] < _MONTHS[b[at]]
    if not re.fullmatch(r"[\d.]+", a[at] + b[at]) or {"shot", "bit"} & {*a[at + 1 :]}:
        return False
    low, high = (_natural(number, None, None)[0] for number in (a[at], b[at]))
    # Sizes, ranks and widths go up by doubling.
    return low < high and high[0] > 0 and (high[0] - low[0] <= 1 or high[0] < 2 * low[0])


def _run_earlier(scores: Scores) -> str | None:
    """The one of two versions whose rows are all from days before any of the other's."""
    # In a folder, the day on which each model's log was written says nothing of its age.
    column = date_column(scores.frame) if len(scores.origins) == 1 else None
    if not column or (dates := scores.text(column)).has_nulls():
        return None
    with suppress(InputError):
        spellings = dates.unique().to_list()
        days = dates.replace_strict(spellings, [date.day for date in parse_dates(spellings, str)])
        spans = scores.frame.select("version", start=days, end=days).group_by("version")
        a, b = spans.agg(pl.min("start"), pl.max("end")).sort("start").rows()
        return a[0] if a[2] < b[1] else None
    return None


def older(left: str, right: str, column: str = "") -> str | None:
    """The older of two versions, where their names leave no doubt. `column` holds the names.

    >>> older("v1.10", "v1.9"), older("candidate", "Baseline"), older("gpt-4", "claude-3")
    ('v1.9', 'Baseline', None)
    >>> older("bert-base", "bert-large"), older("llama-7b", "llama-70b"), older("0.2", "0.7")
    (None, None, None)
    """
    if first := _by_words(left, right):
        return first
    a, b = (_NUMBER.split(f"{column} {name}".lower()) for name in _dates_numbered(left, right))
    if a[::4] != b[::4]:
        return None
    firsts = set()
    for at in range(1, len(a), 4):
        x, y = _natural(*a[at : at + 3]), _natural(*b[at : at + 3])
        if x != y:
            is_age = _is_age(a[at - 1], min(x, y)[0], max(x, y)[0], a[at + 3])
            firsts.add((left if x < y else right) if is_age else None)
    return firsts.pop() if len(firsts) == 1 else None


def _dates_numbered(*names: str) -> Sequence[str]:
    """The names with the date in each, however it is written, as the number of a revision."""
    with suppress(InputError, IndexError):
        dates = [dates_in(name)[-1] for name in names]
        days = (re.escape(re.sub(r" \d\d:.*", "", date)) for date in dates)
        return [
            re.sub(rf"(?i){day}([-_t ]?\d\d([-_:.h]?\d\d)+)?", f" rev{moment.seconds:.0f} ", name)
            for name, day, moment in zip(names, days, parse_dates(dates, str), strict=True)
        ]
    # A date whose day and month cannot be told apart must not pass for a release.
    return [re.sub(r"\d\d\.\d\d\.\d\d|\.20\d\d\b", r"\g<0>x", name) for name in names]


def _natural(digits: str, stage: str | None, count: str | None) -> tuple[list[int], str, int]:
    """What sorts a number such as 1.10 or 2.0-rc1. A release comes after all of its stages."""
    parts = [int(part) for part in re.split("[._]", digits)]
    return parts, {"dev": "", None: "z"}.get(stage, stage or ""), int(count or 0)


def _is_age(before: str, low: list[int], high: list[int], after: str) -> bool:
    """Whether two numbers, between this text, count versions and are no size or setting.

    After any other word they must look like releases, and after none, follow one another.
    """
    word = "".join(re.findall(r"[^\W_]+", unaccented(before))[-1:])
    if re.match(r"[a-z%]|[-_ ](shot|bit)", after):
        return False
    if _COUNTS.fullmatch(word) or _SETTING.fullmatch(word):
        return bool(_COUNTS.fullmatch(word))
    return len(low) > 2 or (not word and low[0] > 0 and high[0] - low[0] <= 1)


def _words(name: str) -> set[str]:
    text = " ".join(split_words(unaccented(name).lower()))
    return set(re.findall(r"[旧舊新]|[前后後]\b|[^\s\d旧舊新前后後]+", text))


def _by_words(left: str, right: str) -> str | None:
    """The older of two names by words such as "old" and "new"."""
    a, b = _words(left), _words(right)
    # Unless one name says "old" and the other "new", that word must be their only difference.
    opposed = (ages for pair in OLD_AND_NEW if all(ages := (_age(a, [pair]), _age(b, [pair]))))
    first, second = next(opposed, (_unopposed_age(a, b), _unopposed_age(b, a)))
    return None if first == second else left if first < second else right


def is_version_name(name: str) -> bool:
    """Whether a name clearly denotes a version, as "baseline", "v2" and "1.4.0" do."""
    numbered = re.fullmatch(rf"{_NUMBERED}(\.\d+)*|\d\d?\.\d\d?\.\d\d?", name.lower())
    return bool(numbered or _age(_words(name) & OLD_OR_NEW))


def without_marker(column: str, marker: Sequence[str]) -> str | None:
    """A column's name without the words that mark a version, or None if it lacks them.

    >>> [without_marker(name, ["old"]) for name in ("F1 (old)", "oldStatus", "a_old_b", "gold")]
    ['F1', 'Status', 'a_b', None]
    """
    words = r"[\W_]*".join(map(re.escape, marker))
    edge = rf"{_HUMP}|(?={UNSPACED})|(?<={UNSPACED})"
    found = re.search(rf"(?:(?<![^\W_])|{edge})(?i:{words})(?:(?![^\W_])|{edge})[)\]）]?", column)
    if not found:
        return None
    before = column[: found.start()].rstrip(" _-./:([（")
    after = column[found.end() :].lstrip(" _-./:")
    return "_".join(filter(None, (before, after)))


def _age(words: set[str], pairs: Sequence[Sequence[frozenset[str]]] = OLD_AND_NEW) -> int:
    """-1 if the words say "old", 1 if they say "new", and 0 for both or neither."""
    return any(words & new for _, new in pairs) - any(words & old for old, _ in pairs)


def _unopposed_age(words: set[str], other_words: set[str]) -> int:
    # In "bert-base", "base" is the size of a model and does not mean the baseline.
    sized = "base" in words and (words - NEUTRAL_WORDS != {"base"} or other_words & _SIZES)
    own = words - other_words
    return 0 if sized or own - NEUTRAL_WORDS - OLD_OR_NEW else _age(own)
