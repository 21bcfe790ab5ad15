"""The search for the columns that hold the case and the version.

A case's id tells rows apart within a version, and recurs across versions. A version is a source, or
a column with few values under each of which the cases recur. Columns with the usual names are tried
first and need less evidence, since versions may share few cases or none. Any other column can fill
a role by its structure alone, unless it is named for another, as a seed or a judge is.
"""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, reduce
from itertools import combinations
from typing import Any

import polars as pl

from truegap.core.cells import lenient_numbers
from truegap.core.messages import Ambiguous, Message, listing
from truegap.core.names import find_roles, folded, key, lower_by_name, rater_column
from truegap.infer.categories import describes_the_case
from truegap.infer.dates import ISO_DAY
from truegap.infer.structure import NEARLY_ALL, SOURCE, Counts, FrameCounts, Structure
from truegap.infer.versions import is_version_name, older

# Rows of one case that differ in such a column are meant to differ, and to be averaged.
ROUNDS = re.compile(
    r"(?:(?<![a-zA-Z])|(?=[A-Z][a-z]))"
    r"(?i:judge|grader|rater|annotator|review|labell?er|order|position|seed|sample|fold)"
)
# Rows that differ in such a column come from different systems.
SETTING = re.compile(
    r"(?i)[(]?(model|prompt|variant|version|provider|config|temperature|checkpoint|commit|branch"
    r"|step)([ _-]?(name|id|version|sha))?[)]?"
)
METRIC = re.compile(
    r"(metric|scorer|evaluator|measure|score|feedback|criteri(on|a)|dimension|aspect|rubric)"
    r"(name|key|type)?|variable|name|key|check|eval(name)?"
)
# The most columns that are tried for one role, and the most that are added to the case's.
_MOST_TRIED, _MOST_COMBINED = 8, 3
# A named id with more rows than this, and than it has values, is that of a group.
_MOST_REPEATS = 20
# How surely a column is the version, from the surest.
_TYPED, _NAMED, _ORDERED, _SETTING, _WORDS, _NUMBERS = range(6)


@dataclass(frozen=True, eq=False)
class KeySearch:
    """The search in one or more sources.

    Attributes:
        counts: The rows of all the sources.
        columns: The columns that they share, and that have no other use.
        case: The case's columns, if the user or the format has said.
        version: The version's column, likewise.
        question: The question's column, likewise.
        typed: The versions that the user named.
        compares: Whether the analysis needs two versions.
    """

    counts: Counts
    columns: Sequence[str]
    case: tuple[str, ...] = ()
    version: str | None = None
    question: str | None = None
    typed: Sequence[str] = ()
    compares: bool = False

    def structure(self) -> Structure:
        """The best structure that the columns allow.

        Raises:
            Ambiguous: If several columns could be the version, and divide the rows differently.
        """
        found = self._by_names_alone() or self._across_versions() or self._within_versions()
        if len(found.rival_versions) > 1:
            versions = found.rival_versions
            question = Message("More than one column could be the version: {}.", listing(versions))
            raise Ambiguous(question, "version_column", versions)
        return found

    def _across_versions(self) -> Structure | None:
        """The structure in which cases recur across versions, if there is one."""
        for cases in self._candidates():
            readings = (self._with_further_columns(self._with_version(each)) for each in cases)
            if found := _best(list(filter(self._recurs, readings))):
                return self._with_question(found)
        return None

    def _within_versions(self) -> Structure:
        """The structure where there is one version, or where each ran on its own cases."""
        counts = self.counts.sample(None)
        typed = [name for name in self.columns if self._holds_typed(name, counts)]
        named = typed or find_roles(self.columns, ()).get("version", [])
        version = _version_among([self.version] if self.version else named, counts)
        for cases in self._candidates():
            readings = (self._with_further_columns(replace(each, **version)) for each in cases)
            if found := _best([each for each in readings if self._identifies_alone(each)]):
                return self._with_question(found)
        return Structure(self.counts, **version)

    @property
    def sources(self) -> int:
        return len(self.counts.names)

    def _by_names_alone(self) -> Structure | None:
        """The named id and version, if no other column could be either, or counting is costly."""
        ids, versions = [*self.case] or self._named("case"), self._named("version")
        versions = [self.version] if self.version else versions
        if len(ids) != 1 or len(versions) + (self.sources > 1) != 1:
            return None
        others = {self._roles.get(name) for name in self.columns if name not in (*ids, *versions)}
        if isinstance(self.counts, FrameCounts) and others & {None, "case", "question", "version"}:
            return None
        return replace(self._with_case(ids[0]), version=next(iter(versions), None))

    @cached_property
    def _roles(self) -> dict[str, str]:
        """Each column's role by its name. One called "repetition" that holds fractions has none."""
        roles = {name: role for name in self.columns for role in find_roles([name], ())}
        if self.question:
            roles = {name: roles[name] for name in roles if roles[name] != "question"}
            roles[self.question] = "question"
        if rater := rater_column(self.columns):
            roles[rater] = "repeat"
        counters = [name for name in roles if roles[name] == "repeat"]
        fractions = [name for name in counters if has_fractions(self.counts.cells(name))]
        return {name: role for name, role in roles.items() if name not in fractions}

    def _named(self, *roles: str) -> list[str]:
        return [name for name, role in self._roles.items() if role in roles]

    def _is_named(self, found: Structure) -> bool:
        return bool(self.case) or found.case[-1] in self._roles

    def _with_case(self, *case: str) -> Structure:
        rounds = tuple(self._named("repeat", "judge_run", "turn"))
        return Structure(self.counts, case, self.version, rounds=rounds)

    # The case

    def _candidates(self) -> Iterator[Iterable[Structure]]:
        """The columns to try as the case, in groups: named ids, questions, and then any others."""
        if self.case:
            yield [self._with_case(*self.case)]
            return
        yield (self._with_case(c) for c in self._named("case") if len(self.counts.cells(c)))
        # Each turn of a conversation has a question of its own.
        if not self._named("turn"):
            yield map(self._with_case, self._named("question"))
        yield map(self._with_case, [*self._unnamed_ids, *self._named("question")])

    @cached_property
    def _unnamed_ids(self) -> list[str]:
        """The columns with no role that could be ids: those with the most values."""
        unique, repeating = Counter[str](), Counter[str]()
        for name in (name for name in self.columns if name not in self._roles):
            cells = self.counts.cells(name)
            # An index with no header gives only the order of the rows.
            is_index = name == "column 1" and is_row_number(cells)
            if not (is_index or has_fractions(cells) or _is_verdict(cells)):
                size = cells.n_unique()
                (repeating if size < NEARLY_ALL * len(cells) else unique)[name] = size
        # Ids repeat in one table of several versions, where many other columns never do.
        most = 2 * _MOST_TRIED
        return [name for sizes in (unique, repeating) for name, _ in sizes.most_common(most)]

    def _recurs(self, found: Structure) -> bool:
        """Whether the case recurs across versions, and tells the rows of each apart."""
        counts, answers = found.counts, found.per_version(*found.case)
        repeats, cases = counts.rows / answers, counts.step * counts.distinct(*found.case)
        if self._is_named(found):
            is_group = repeats > max(cases, _MOST_REPEATS) and not self.case
            return found.recurring() > 0 and (not is_group or found.told_apart >= NEARLY_ALL)
        if not _shares_cases(found) or cases < 3:
            return False
        # Repeats need no number, but a topic with many rows must not pass for a case.
        cells = counts.cells(found.case[-1])
        is_even, is_text = repeats.is_integer() and _is_numbered(cells), _is_text(cells)
        is_id = (is_even or is_text) if 4 * repeats <= cases else (is_even and is_text)
        return is_id or found.told_apart >= NEARLY_ALL

    def _identifies_alone(self, found: Structure) -> bool:
        """Whether a column is an id, although no other version shows it."""
        cells = self.counts.cells(found.case[-1])
        if self._is_named(found) or found.told_apart < 1 or len(found.case) > 1:
            return self._is_named(found)
        if found.per_version(*found.case) < found.counts.rows:
            # Numbered questions on each of some documents would look just like numbered repeats.
            return _is_prose(cells) or any(name in self._roles for name in found.rounds)
        # A text that never comes again may as well be the answer.
        is_id = _is_numbered(cells) and len(cells) > 5 and not _is_prose(cells)
        return found.per_version() == 1 and (is_id or key(found.case[0]) == "prompt")

    def _with_question(self, found: Structure) -> Structure:
        """With the text that is the case's id, or that shows its numbers to be mere positions."""
        cells = self.counts.cells(found.case[-1])
        if found.question or self._named("question") or len(found.case) > 1:
            return found
        if _is_prose(cells) or SETTING.fullmatch(found.case[0]):
            return replace(found, question=found.case[0])
        for name in self._unnamed_ids if _is_numbered(cells) and found.recurring() else ():
            texts, other = self.counts.cells(name), replace(found, case=(name,))
            # The sample at hand rules out most columns, before one is drawn for this one.
            is_varied = 4 * texts.n_unique() >= len(texts) and _is_text(texts)
            if is_varied and found.pairs_otherwise([name]) and _contradicts(other, found):
                return replace(found, question=name)
        return found

    # The version

    def _with_version(self, found: Structure) -> Structure:
        """With the column under whose values the cases recur, or one that labels a source."""
        if found.version:
            return found
        counts, cases, named = found.counts, found.per_version(*found.case), self._named("version")
        labels = [name for name in named if found.per_version(name) == self.sources]
        columns = [] if cases == counts.rows else self.columns if self.sources == 1 else named
        if any(map(_has_surest_name, labels)) and not self.compares:
            # Beside the name of their one version, runs are repeats unless there must be two.
            columns = [name for name in columns if _has_surest_name(name) or name not in named]
        ranks = {}
        for name in columns:
            times = found.per_version(*found.case, name) / cases
            if times > 1 and (rank := self._version_rank(name, counts)) is not None:
                values = found.per_version(name) / self.sources
                is_few = times >= 1.5 and values <= min(counts.step * cases, 2 * times)
                if rank <= _NAMED or (is_few and (rank == _ORDERED or self._divides(found, name))):
                    ranks[name] = rank
        labels.sort(key=lambda name: (-counts.distinct(name), not _has_surest_name(name)))
        surest = [name for name in ranks if ranks[name] == min(ranks.values())]
        return replace(found, **_version_among(surest or labels[:1], counts))

    def _version_rank(self, name: str, counts: Counts) -> int | None:
        """How surely a column's name and values make it the version; None if they rule it out."""
        if (role := self._roles.get(name)) not in (None, "version", "date", "case"):
            return None
        if self._holds_typed(name, counts):
            return _TYPED
        if role == "version" and _has_surest_name(name):
            return _NAMED
        values = counts.values(name)
        if role == "date" or _is_numeric(values) or _are_dates(values):
            # These number the rounds of one version, unless there must be two.
            is_needed = role == "version" or (self.compares and not ROUNDS.search(name))
            return _NUMBERS if is_needed and self.sources == 1 else None
        if role == "version" or (_are_ordered(values) and not ROUNDS.search(name)):
            return _ORDERED
        if ROUNDS.search(name) or describes_the_case(name) or names_metrics(name, values):
            return None
        return _SETTING if SETTING.fullmatch(name) else _WORDS

    def _holds_typed(self, name: str, counts: Counts) -> bool:
        if len(self.typed) < 2 or self.sources > 1 or self._roles.get(name) == "score":
            return False
        return set(map(folded, self.typed)) <= set(map(folded, counts.values(name)))

    def _divides(self, found: Structure, name: str) -> bool:
        """Whether a column divides each case's rows by design, as an outcome of them does not."""
        counts, divided = found.counts, replace(found, version=name)
        is_text, ids = _is_text(counts.values(name)), self._named("case", "question")
        grid = counts.distinct(*found.case) * counts.distinct(name)
        filled = counts.distinct(*found.case, name) / grid
        # Documents that each have the same kinds of question look like cases under versions.
        if not self._is_named(found) and any(counts.distinct(each) == counts.rows for each in ids):
            return self.compares and divided.told_apart == filled == 1
        if self._with_further_columns(divided).told_apart == 1:
            return is_text or filled >= NEARLY_ALL
        return is_text and filled == 1

    # Further columns in which one case's rows differ

    def _with_further_columns(self, found: Structure) -> Structure:
        """With a role for the fewest further columns that tell all the rows apart, if any do."""
        known = (*found.case, *found.rounds)
        if (answers := found.per_version(*known)) == found.counts.rows or self._named("turn"):
            return found
        free = [
            name
            for name in self.columns
            if self._roles.get(name) in (None, "case", "version", "date")
            and found.per_version(*known, name) > answers
            and _is_planned(found, name, self._is_named(found))
        ]
        # A finer column comes first, since it shows the rows to be of different cases.
        free.sort(key=lambda name: not _is_finer(found, name))
        for size in range(1, _MOST_COMBINED + 1):
            for names in combinations(free[:_MOST_TRIED], size):
                if found.per_version(*known, *names) == found.counts.rows:
                    return reduce(self._with_role, names, found)
        return found

    def _with_role(self, found: Structure, name: str) -> Structure:
        """With a role for a column in which one case's rows differ, by the first rule that fits."""
        values, ids = found.counts.values(name), found.counts.cells(found.case[-1])
        as_round = replace(found, rounds=(*found.rounds, name))
        as_setting = replace(found, settings=(*found.settings, name))
        role, questions = self._roles.get(name), self._named("question")
        # A run, a date, a seed or a judge marks repeats, as does an id that the user overruled.
        is_run = role in ("date", "version") and not SETTING.fullmatch(name)
        if is_run or _are_dates(values) or ROUNDS.search(name) or (self.case and role == "case"):
            return as_round
        # A question or a finer id marks different cases.
        if _is_finer(found, name):
            if _is_prose(values) and not questions:
                return replace(found, question=name)
            return as_round if questions or self.case else replace(found, case=(name,))
        if SETTING.fullmatch(name) or values.str.contains(r"(?i)(^|[\W_])v\d").all():
            return as_setting
        if names_metrics(name, values):
            return replace(as_setting, measure=name)
        if not (describes_the_case(name) or (_outnumbers_cases(found, name) and _is_text(values))):
            is_grid = found.fills_grid(name)
            is_counter = is_grid or (self._is_named(found) and _is_numeric(values))
            if (is_counter and _is_numbered(values)) or not found.keeps(name):
                return as_round
            if has_fractions(values) or (_are_ordered(values) and not _is_numbered(values)):
                return as_setting
            # Numbers start again in each block of rows, whereas an answer's metrics stand together.
            if is_grid and (not _is_numbered(ids) or _alternates(found.counts.cells(name), ids)):
                return replace(as_setting, measure=name)
        # What is left is a group in which the ids start again. Questions may tell its cases apart.
        cases = found.per_version(*found.case)
        if any(found.per_version(*found.case, each) > cases for each in questions):
            return as_round
        return as_setting if questions else replace(found, case=(name, *found.case))


def names_metrics(column: str, values: pl.Series) -> bool:
    """Whether a column's name, or most of its distinct `values`, name metrics."""
    if METRIC.fullmatch(key(column)):
        return True
    short = 1 < len(values) <= 30 and not (values.str.len_chars() > 40).any()
    return short and 2 * sum(lower_by_name(value) is not None for value in values) > len(values)


def is_row_number(cells: pl.Series) -> bool:
    """Whether the cells count up by one, from 0 or 1."""
    numbers = cells.cast(pl.String).cast(pl.Int64, strict=False)
    counts_up = len(cells) > 5 and not numbers.has_nulls() and (numbers.diff() == 1).all()
    return bool(counts_up) and numbers[0] in (0, 1)


def _best(readings: Sequence[Structure]) -> Structure | None:
    """The reading that pairs the most rows, with any rivals that are as good."""
    if len(readings) < 2:
        return next(iter(readings), None)
    kept = [each for each in readings if not any(_contradicts(other, each) for other in readings)]
    fits = {each: _fit(each) for each in kept}
    best, *rest = sorted(kept, key=lambda each: (fits[each], _complexity(each)))
    tied = [each for each in rest if fits[each] == fits[best]]
    rivals = (",".join(each.case) for each in tied if each.pairs_otherwise(best.case))
    return replace(best, rival_cases=tuple(rivals))


def _contradicts(text: Structure, number: Structure) -> bool:
    """Whether a text tells the rows apart, and recurs under other numbers."""
    first, second = (each.whole.cells(each.case[-1]) for each in (text, number))
    is_number = _is_numeric(second) or _is_numbered(second)
    # Of two numberings, only one such as `q17` outweighs a bare one.
    if not (is_number and _is_text(first)) or (_is_numbered(first) and not _is_numeric(second)):
        return False
    return (
        _shares_cases(text) and text.told_apart >= NEARLY_ALL and text.pairs_otherwise(number.case)
    )


def _shares_cases(found: Structure) -> bool:
    """Whether a quarter of the answers are to a case that an earlier version answered too."""
    return 4 * found.recurring() >= found.per_version(*found.case)


def _fit(found: Structure) -> tuple[float, ...]:
    """A key that sorts the better of two readings first. Readings that tie in it are rivals."""
    cells, further = found.counts.cells(found.case[-1]), (*found.rounds, *found.settings)
    paired = found.recurring(*further) / found.per_version(*found.case, *further)
    # Repeats with no number pair as a whole, and so give way to a good id for each row.
    paired *= 1 if found.told_apart >= NEARLY_ALL else 0.8
    may_be_score = _is_numeric(cells) and not _is_numbered(cells) and len("".join(cells[:1])) < 4
    digits = 9 if found.counts.step == 1 else 1
    shares = (-round(share, digits) for share in (paired, found.told_apart))
    return *shares, not _has_surest_name(found.case[-1]), 2 * may_be_score + is_row_number(cells)


def _complexity(found: Structure) -> tuple[float, ...]:
    """A key that sorts the simpler of two readings first."""
    # With numbered repeats, an id that is new in each of them is the answer's.
    cases = found.counts.distinct(*found.case) / found.counts.rows
    is_prose = _is_prose(found.counts.cells(found.case[-1]))
    return len(found.case) + bool(found.question), cases, is_prose


def _version_among(columns: Sequence[str], counts: Counts) -> dict[str, Any]:
    """The one of these columns that determines the others, as a run does its model; or all."""
    if len(columns) < 2:
        return {"version": next(iter(columns), None)}
    every = counts.distinct(SOURCE, *columns)
    if finest := [name for name in columns if counts.distinct(SOURCE, name) == every]:
        return {"version": min(finest, key=lambda name: not _are_ordered(counts.values(name)))}
    return {"version": columns[0], "rival_versions": tuple(columns)}


def _is_planned(found: Structure, name: str, has_named_id: bool) -> bool:
    """Whether a column's values were set before the answers were, to fill a grid or to recur."""
    cells = found.counts.cells(name)
    if _is_finer(found, name):
        # Under a sure id, any other code that never comes again is that of a repeat.
        is_case = _is_prose(cells) or (_is_text(cells) and not _has_surest_name(found.case[-1]))
        return is_case and found.recurring() > 0 and found.keeps(name)
    if not has_named_id and _outnumbers_cases(found, name):
        return False
    if found.fills_grid(name):
        return True
    if not (_is_text(cells) or (_is_numbered(cells) and not _is_verdict(cells))):
        return False
    return found.keeps(name) if found.recurring() else describes_the_case(name)


def _outnumbers_cases(found: Structure, name: str) -> bool:
    return found.counts.distinct(name) > found.counts.step * found.counts.distinct(*found.case)


def _is_finer(found: Structure, name: str) -> bool:
    """Whether each of a column's values stands under only one of several cases."""
    distinct = found.counts.distinct
    return distinct(name) == distinct(name, *found.case) and distinct(*found.case) > 1


def _has_surest_name(name: str) -> bool:
    """Whether a name is one of the surest for the case or the version, as "index" is not."""
    # Beside these two, `find_roles` keeps only names that are as sure as they are.
    roles = find_roles([name, "case", "version"], ())
    return name in (*roles["case"], *roles["version"])


def _alternates(cells: pl.Series, cases: pl.Series) -> bool:
    """Whether a column often changes from one row to the next, while the case stays the same."""
    cells, cases = cells.head(len(cases)), cases.head(len(cells))
    return 5 * int(((cells != cells.shift()) & (cases == cases.shift())).sum()) > len(cells)


def _are_ordered(values: pl.Series) -> bool:
    """Whether the values are named as versions are, such as `before` or `1.4.0`."""
    return len(values) > 1 and (
        any(map(is_version_name, values[:20])) or older(values[0], values[1]) is not None
    )


def _are_dates(values: pl.Series) -> bool:
    return values.str.contains(ISO_DAY).all()


def _is_numbered(cells: pl.Series) -> bool:
    """Whether the cells differ only in a whole number that leaves few gaps, as `q1` and `q2` do."""
    parts = cells.unique().str.extract_groups(r"^(\D*)([0-9]{1,9})(\D*)$").struct.unnest()
    if parts.is_empty() or parts["2"].has_nulls() or parts.n_unique(["1", "3"]) > 1:
        return False
    numbers = parts["2"].cast(pl.Int64).to_numpy()
    return bool(numbers.max() - numbers.min() < 2 * len(numbers))


def _is_numeric(cells: pl.Series) -> bool:
    return not cells.cast(pl.Float64, strict=False).has_nulls()


def has_fractions(cells: pl.Series) -> bool:
    """Whether many cells are numbers that are not whole."""
    fractions = cells.cast(pl.String).str.contains(r"^-?\d*[.,]\d*[1-9]\d*%?$")
    return 4 * int(fractions.sum()) > len(cells)


def _is_verdict(cells: pl.Series) -> bool:
    """Whether the cells are words that grade, or zeros and ones."""
    values = cells.unique()
    if len(values) > 12 or _is_numeric(values):
        return set(values) <= {"0", "1"}
    return 2 * lenient_numbers(values).count() > len(values)


def _is_text(cells: pl.Series) -> bool:
    return not (_is_numeric(cells) or has_fractions(cells) or _is_verdict(cells))


def _is_prose(cells: pl.Series) -> bool:
    """Whether most cells have several words, or are long in a script that needs no spaces."""
    return 2 * int(cells.str.contains(r"\s.*\s|[^\x00-\x{2dff}]{6}").sum()) > len(cells)
