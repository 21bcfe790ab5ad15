"""Find the records of cases in a decoded JSON document, by its structure.

A collection is a list, an object keyed by id, or a set of equally long columns. The records are the
collection with the surest scores, then the one with ids, and then the largest. If another could
also hold results (`_is_rival`), the user chooses. Collections nest in two ways: a few groups or
versions may each hold many cases, and each of many cases may hold a few answers. Either way there
is a row for each innermost record, which also gets the fields of what holds it.

The search has three parts:

1. `_collections` tries each way to read a value as a collection, and then looks within it.
2. `_within` joins like collections under sibling keys, and `find_records` takes the likeliest.
3. `_unnested` opens records that hold further records, if `_relation` finds those to be their
   cases or their answers, and not details such as steps and checks.
"""

import re
from bisect import bisect_right
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import accumulate, chain, islice
from typing import Any, Literal

from truegap.core.cells import is_result
from truegap.core.messages import Ambiguous, InputError, UserText, listing
from truegap.core.names import (
    find_roles,
    is_bookkeeping,
    is_expense,
    is_time,
    lower_by_name,
    words_of,
)
from truegap.formats.json_tables import (
    JsonPath,
    Records,
    are_pairs,
    from_columns,
    from_list,
    from_located,
    from_rows,
    from_verdicts,
    is_long,
)
from truegap.formats.records import describes_case, naming_field
from truegap.formats.shapes import (
    FEW,
    SAMPLE,
    Evidence,
    are_alike,
    are_measures,
    are_numbered,
    are_results,
    counts_cases,
    first_cells,
    is_pass_or_fail,
    like_members,
    names_case,
    names_role,
    score_evidence,
    share_cases,
)

# The words for what an eval has many of.
CASES = r"(test )?(case|sample|example|question|item|test|task|problem|instance|record|result)s?"
_MAX_DEPTH = 12


def find_records(document: Any, name: str, named: Sequence[str] = ()) -> Records | None:
    """The records of the cases in a `document`, or None if it is itself one record.

    `name` is the file's, and `named` are the columns that the user named, which are kept whole.

    >>> find_records({"by": "A", "v1": {"a": 1, "b": 0}, "v2": {"a": 1, "b": 1}}, "file").rows[0]
    {'version': 'v1', 'case': 'a', 'score': 1}
    """
    if isinstance(document, list):
        return _unnested(from_list(document, ()), named)
    if not (found := _collections(document, (), named)):
        emptied = (key for key in document if document[key] == [] and re.fullmatch(CASES, key))
        return next((from_list([], (key,)) for key in emptied if not names_case(document)), None)
    best, *others = found
    if (best.path and _is_one_record(document, best)) or (best.are_totals and best.kind == "keyed"):
        return None
    if rivals := [other for other in others if _is_rival(other, best)]:
        choices = [dotted(each.path) for each in (best, *rivals)]
        if all(choices):
            raise Ambiguous.among(f"{name} holds several lists of records", "records", choices)
    return best


def records_at(document: Any, path: str, name: str) -> Records:
    """The collection at the dotted `path` in the `document` of the file `name`."""
    value, steps, rest = document, list[str](), f"{path}."
    while rest and isinstance(value, dict):
        if not (keys := [key for key in value if rest.startswith(f"{key}.")]):
            break
        steps.append(max(keys, key=len))
        value, rest = value[steps[-1]], rest[len(steps[-1]) + 1 :]
    if not rest and isinstance(value, list):
        return from_list(value, tuple(steps))
    if not rest and (found := _collections(value, tuple(steps), ())):
        return found[0]
    found = _collections(document, (), ()) if isinstance(document, dict) else []
    paths = [dotted(part.path) for each in found for part in each.parts or [each] if part.path]
    template = "{} has no list of records at {}." + (" It has {}." if paths else "")
    raise InputError(template, name, UserText(path), *([listing(paths)] if paths else []))


def are_single_cases(documents: Sequence[dict[str, Any]], count: int) -> bool:
    """Whether `documents`, the first of `count` files, are each of one case and not of a run."""
    if count <= SAMPLE and all(map(counts_cases, documents)):
        return False
    for document in documents[:3]:
        for inner in _collections(document, (), ())[:1]:
            if not inner.path and not inner.parts:
                keys = inner.taken or document
                if are_numbered(keys) or len(keys) >= min(count, SAMPLE):
                    return False
            elif _relation(documents, count, inner) == "cases":
                return False
    return True


def nests_records(rows: Sequence[Any], named: Sequence[str]) -> bool:
    """Whether the first `rows` of a list are pairs, or hold records that need their own rows."""
    return are_pairs(rows) or _nested_in(rows, len(rows), named) is not None


def dotted(path: JsonPath) -> str:
    """A `path` as the user types it."""
    return ".".join(map(str, path))


def _collections(value: Any, path: JsonPath, named: Sequence[str]) -> list[Records]:
    """The collections within `value`, the likeliest to be the cases first."""
    if isinstance(value, list):
        first: Any = next((item for item in value if item is not None), [])
        if isinstance(first, dict):
            is_chat = {"role", "content"} <= first.keys()
            return [] if is_chat else [_unnested(from_list(value, path), named)]
        return [from_list(value, path)] if are_results(value) or are_pairs(value) else []
    if not isinstance(value, dict) or len(path) > _MAX_DEPTH:
        return []
    own = from_rows(value, path) or from_verdicts(value, path) or from_columns(value, path)
    own = own or _keyed_by_case(value, path, named)
    found = _within(value, path, named, own.taken or () if own else ())
    return _likeliest_first([*found, own] if own else found)


def _within(
    value: dict[str, Any], path: JsonPath, named: Sequence[str], skipped: Any = ()
) -> list[Records]:
    """The collections under the keys of `value`. Those that are alike are joined into one."""
    by_key = {
        key: found
        for key, item in value.items()
        if key not in skipped and isinstance(item, list | dict)
        if (found := _collections(item, (*path, key), named))
    }
    everything = list(chain.from_iterable(by_key.values()))
    if any(is_result(item) for item in value.values() if not isinstance(item, list | dict)):
        # Beside other numbers, a few bare ones are settings or parts of a score.
        everything = [each for each in everything if not _is_handful(each)]
    if not (ranked := _likeliest_first(everything)):
        return []
    best = ranked[0]
    siblings = {key: found[0] for key, found in by_key.items() if _is_sibling(found[0], best)}
    if len(siblings) < 2:
        return ranked
    rest = [each for each in ranked if each not in siblings.values()]
    return [_joined(siblings, value, path), *rest]


def _likeliest_first(found: list[Records]) -> list[Records]:
    return sorted(found, key=lambda each: (each.rank, len(each.rows)), reverse=True)


def _is_handful(records: Records) -> bool:
    """Whether a collection is under five bare numbers, and nothing says that they are of cases."""
    keys = [row.get("case", "") for row in records.rows[:SAMPLE]]
    is_plain = (
        are_numbered(keys) if records.kind == "keyed" else records.evidence > Evidence.BY_VALUE
    )
    return records.kind != "list" and records.fields == {"score"} and len(keys) < 5 and not is_plain


def _is_rival(other: Records, best: Records) -> bool:
    """Whether only the user can say which of two collections holds the cases."""
    if other.are_totals or _is_excerpt(other, best) or (not best.evidence and len(best.rows) < FEW):
        return False
    size, sample = len(other.rows), other.rows[:SAMPLE]
    has_verdicts = size > FEW and any(
        all(is_pass_or_fail(row.get(name, "?")) for row in sample) and score_evidence([{name: 1}])
        for name in other.fields
    )
    if other.evidence == Evidence.BY_NAME and other.has_ids:
        return True
    if other.rank == best.rank:
        return 2 * size > len(best.rows) or has_verdicts
    holder = dotted(other.path[-1:]) if other.fields == {"score"} else ""
    if not other.evidence or is_expense(holder) or is_bookkeeping(holder):
        return False
    # The name of a field outranks neither verdicts, nor ids, nor as many numbers.
    if size > 2 * len(best.rows):
        return has_verdicts or (other.kind != "scores" and (other.has_ids or not best.has_ids))
    if 2 * size > len(best.rows):
        return size > FEW or other.has_ids
    return has_verdicts or (size > FEW and other.has_ids and not best.has_ids)


def _is_sibling(other: Records, best: Records) -> bool:
    """Whether two collections hold the same kind of record, as versions or suites do."""
    if other is best:
        return True
    same_kind = (other.kind, len(other.path)) == (best.kind, len(best.path))
    ours, theirs = (each.fields for each in (other, best))
    has_scores = other.evidence == best.evidence or not theirs - ours
    is_like = are_alike(ours, theirs) and has_scores and other.are_totals == best.are_totals
    return same_kind and is_like and not _is_excerpt(other, best)


def _is_excerpt(other: Records, best: Records) -> bool:
    """Whether a collection only repeats some of another's records, as a list of failures does."""
    common = sorted(other.rows[0].keys() & best.rows[0].keys())
    if len(other.rows) >= len(best.rows) or len(common) < 2:
        return False
    ours, theirs = (
        {str([row.get(name) for name in common]) for row in each.rows} for each in (other, best)
    )
    return ours <= theirs and 2 * len(theirs) > len(best.rows) and not _is_suite(other, common)


def _is_suite(records: Records, fields: Sequence[str]) -> bool:
    """Whether the `fields` only count the records and give verdicts, so may agree by chance."""
    if records.path and lower_by_name(str(records.path[-1])) is not None:
        return False
    columns = [[str(row.get(name)) for row in records.rows] for name in fields]
    counts = [[str(n + start) for n in range(len(records.rows))] for start in (0, 1)]
    others = [cells for cells in columns if cells not in counts]
    return len(others) < len(columns) and all(map(is_pass_or_fail, chain.from_iterable(others)))


def _joined(siblings: dict[str, Records], holder: dict[str, Any], path: JsonPath) -> Records:
    """Sibling collections as one. Their keys are versions or metrics if the cases recur."""
    first, second, *_ = parts = tuple(siblings.values())
    recur = share_cases(first.rows, second.rows) is not False
    role = "version" if recur and not names_role(first.fields, "version") else "group"
    role = "metric" if recur and are_measures(siblings) else role
    rows: list[Any] = []
    for key, part in siblings.items():
        beside = holder[key] if len(part.path) > len(path) + 1 else {}
        dates = find_roles([name for name in beside if isinstance(beside[name], str)], ())
        own = part.rows
        if shared := {name: beside[name] for name in dates.get("date", ())}:
            own = [shared | row for row in own]
        if role == "metric" and part.kind == "scores":
            own = [{"case": str(index + 1), **row} for index, row in enumerate(own)]
        rows += (_with_key(role, key, row) for row in own)
    starts = list(accumulate((len(part.rows) for part in parts), initial=0))

    def path_of(row: int) -> JsonPath:
        place = bisect_right(starts, row) - 1
        return parts[place].path_of(row - starts[place])

    may_be_groups = role == "version" and not names_role(first.fields, "question")
    return Records(rows, path, path_of, first.kind, parts, frozenset(siblings), may_be_groups)


def _keyed_by_case(value: dict[str, Any], path: JsonPath, named: Sequence[str]) -> Records | None:
    """The members of an object as records, if their keys are the ids of cases."""
    if not (members := like_members(value)):
        return None
    first = next((item for item in members.values() if item), None)
    if isinstance(first, list | dict) and _holds_cases(members, first, path):
        return None
    lists = [item for item in first_cells(members) if isinstance(item, list) and item]
    if len({isinstance(item[0], dict) for item in lists}) > 1 and not are_numbered(members):
        # A list of names beside a list of records are two fields, and not two cases.
        return None
    if not any(isinstance(item, list) for item in members.values()):
        cases, rows = list(members), [_with_key("case", *member) for member in members.items()]
        records = Records(rows, path, lambda row: (*path, cases[row]), "keyed")
        return replace(_unnested(records, named), taken=frozenset(members))
    located: list[tuple[JsonPath, Any]] = []
    for case, item in members.items():
        if isinstance(item, list) and item:
            for index, answer in enumerate(item):
                record = answer if isinstance(answer, dict) else {"score": answer, "repeat": index}
                located.append(((*path, case, index), _with_key("case", case, record)))
        else:
            located.append(((*path, case), _with_key("case", case, None if item == [] else item)))
    return replace(_unnested(from_located(located, path, "keyed"), named), taken=frozenset(members))


def _holds_cases(members: dict[str, Any], first: Any, path: JsonPath) -> bool:
    """Whether the `members` of an object, such as its `first`, are groups or versions.

    They are if they hold more than there are of them, since an eval has more cases than versions.
    """
    count, is_series = len(members), len(members) >= 5 and are_numbered(members)
    if isinstance(first, dict):
        first = dict(islice(first.items(), 4 * max(count, SAMPLE)))
    if not (found := _collections(first, (*path, ""), ())):
        return False
    inner = found[0]
    if inner.kind == "scores" and isinstance(first, list):
        lengths = (len(item or ()) for item in members.values() if not isinstance(item, str))
        return is_long(max(lengths), members)
    if inner.kind == "keyed" and len(inner.path) == len(path) + 1:
        has_own_fields = len(inner.taken or ()) < len(first) < SAMPLE
        if has_own_fields and names_role(first, "score"):
            return False
        mappings = (item for item in first_cells(members) if isinstance(item, dict))
        keys = {key for item in mappings for key in islice(item, 4 * max(count, SAMPLE))}
        return count <= len(keys) and (not is_series or are_numbered(keys) or len(keys) > 2 * FEW)
    outer = [item for item in first_cells(members) if isinstance(item, dict)]
    is_listed = isinstance(first, list) and names_role(inner.fields, "case") and not is_series
    return is_listed or _relation(outer, count, inner, is_series) == "cases"


def _is_one_record(document: dict[str, Any], inner: Records) -> bool:
    """Whether a `document` is one case or one summary, of which the `inner` records are details."""
    scalars = {key: item for key, item in document.items() if not first_cells(item)}
    own, size = score_evidence([document]), len(inner.rows)
    if names_case(inner.fields):
        return names_case(document) and own == Evidence.BY_NAME and not inner.evidence
    if names_case(document) and own == Evidence.BY_NAME:
        return not inner.evidence or size <= FEW
    if inner.kind == "keyed" and size <= SAMPLE and score_evidence([scalars]) == Evidence.BY_NAME:
        # Rates under a few words, beside the overall rate, are those of categories.
        keys = [row["case"] for row in inner.rows]
        cells = (cell for row in inner.rows for name, cell in row.items() if name != "case")
        is_said = re.search(rf"({CASES}|scores)$", " ".join(words_of(str(inner.path[-1]))))
        are_words = not are_numbered(keys) and all(len(words_of(key)) <= 3 for key in keys)
        if are_words and not is_said and any(re.match(r"0\.\d*[1-9]", str(cell)) for cell in cells):
            return True
    return not inner.evidence and size < FEW and own > Evidence.NONE


def _relation(
    outer: Sequence[dict[str, Any]], count: int, inner: Records, has_ids: bool = False
) -> Literal["cases", "answers", "details"]:
    """What the records in one of `count` siblings are to it.

    They are its cases if it is a suite or a run, and its answers if it is a case that leaves the
    scores to them. Otherwise they are details, which stay in its row.

    Args:
        outer: The first of the siblings.
        count: The number of siblings.
        inner: The records in one of them.
        has_ids: Whether the siblings stand under the ids of cases.
    """
    holder = str(inner.path[-1]) if inner.path else ""
    label = naming_field(inner.rows[:SAMPLE]) if inner.kind == "list" else None
    is_metrics = label and are_measures([row[label] for row in inner.rows[:SAMPLE]])
    if not inner.evidence or inner.are_totals or is_metrics or describes_case(f"{holder}."):
        return "details"
    size, scalars = len(inner.rows), list(map(_bare_fields, outer))
    own = score_evidence(outer if inner.kind == "list" else scalars)
    outer_ids = has_ids or names_case(set(chain.from_iterable(outer)))
    inner_ids = names_case(inner.fields)
    if inner.kind == "scores":
        is_many = size > max(count, FEW) and not outer_ids and inner.evidence > Evidence.BY_VALUE
        return (
            "cases"
            if is_many
            else "answers"
            if inner.evidence > max(own, Evidence.BY_VALUE)
            else "details"
        )
    # Cases outnumber their groups. So may the checks of a case, but that has a score of its own.
    is_more = size > count and (size > FEW or inner_ids or own < Evidence.BY_NAME)
    if inner.kind == "keyed":
        keys = [row["case"] for row in inner.rows[:SAMPLE]]
        is_many = size > FEW or (are_numbered(keys) and own < Evidence.BY_NAME)
        return "cases" if is_more and is_many and not outer_ids else "details"
    are_tries = names_role(inner.fields, "version", "repeat") and not inner_ids and size <= SAMPLE
    # A case passes or fails, whereas a group more often has a rate.
    has_verdict = score_evidence(
        {name: cell for name, cell in row.items() if isinstance(cell, bool)} for row in scalars
    )
    is_said = _is_called_cases(inner) and not has_verdict
    outranks = inner_ids and (is_said or (size > FEW and not has_verdict))
    if is_more and not are_tries and (not outer_ids or outranks):
        return "cases"
    if not outer_ids and ((inner_ids and (is_said or not own)) or _are_suites(outer, inner)):
        return "cases"
    is_plain = all(map(is_result, inner.rows[0].values()))
    return "answers" if inner.evidence > own and (are_tries or is_plain or not own) else "details"


def _are_suites(outer: Sequence[dict[str, Any]], inner: Records) -> bool:
    """Whether records with a score of their own are nevertheless groups, as Jest's suites are.

    The checks of cases have the same few names each time. The cases of suites have names that do
    not recur, and are called cases or have their own question or duration.
    """
    lists = [_at(row, inner.path[-1:]) for row in outer]
    rows = [row for held in lists for row in first_cells(held) if isinstance(row, dict)]
    if len(outer) < 2 or not rows or names_role(outer[0], "answer", "reference"):
        return False
    is_named = any(
        len({str(row.get(name)) for row in rows}) == len(rows)
        for name in rows[0]
        if names_role([name], "case", "question") or words_of(name)[-1:] in (["name"], ["title"])
    )
    is_run = any(map(is_time, inner.fields)) or names_role(inner.fields, "question")
    is_step = re.search(r"(?i)step|turn|call|span", str(inner.path[-1]))
    return is_named and (_is_called_cases(inner) or is_run) and not is_step


def _is_called_cases(records: Records) -> bool:
    return bool(re.fullmatch(CASES, " ".join(words_of(dotted(records.path[-1:])))))


def _at(value: Any, steps: JsonPath) -> Any:
    """What lies within `value` at these keys, if anything does."""
    for step in steps:
        value = value.get(step) if isinstance(value, dict) else None
    return value


def _bare_fields(record: dict[str, Any]) -> dict[str, Any]:
    return {name: item for name, item in record.items() if not isinstance(item, list | dict)}


def _nested_in(
    rows: Sequence[Any], count: int, named: Sequence[str], has_ids: bool = False
) -> tuple[JsonPath, bool] | None:
    """Where each of `count` `rows` holds further records, and whether those are the cases."""
    outer = [row for row in rows[:SAMPLE] if isinstance(row, dict)]
    found = [each for row in outer[:5] for each in _within(row, (), ())[:1]]
    if not found:
        return None
    inner, *others = _likeliest_first(found)
    if any(name.startswith(f"{dotted(inner.path)}.") for name in named):
        return None
    if (relation := _relation(outer, count, inner, has_ids)) != "answers":
        return (inner.path, True) if relation == "cases" else None
    label = naming_field(inner.rows[:SAMPLE])
    if label and not names_role([label], "version", "repeat"):
        # Names that recur in every case are those of its metrics, and become columns.
        names = {row.get(label) for row in inner.rows[:SAMPLE]}
        if any(row.get(label) in tuple(names) for other in others for row in other.rows):
            return None
        if not (has_ids or names_case(outer[0])):
            return inner.path, True
    return (inner.path, False) if len(inner.rows) > 1 and not inner.parts else None


def _unnested(records: Records, named: Sequence[str]) -> Records:
    """The `records`, or those that they hold if they are groups of cases or cases with answers."""
    has_ids = records.kind == "keyed"
    if not (nested := _nested_in(records.rows, len(records.rows), named, has_ids)):
        return records
    steps, are_groups = nested
    prefix = str(records.path[-1]) if records.path else "group"
    located: list[tuple[JsonPath, Any]] = []
    for index, row in enumerate(records.rows):
        place = records.path_of(index)
        found = _collections(_at(row, steps), (*place, *steps), named)[:1]
        fields = (
            _without(row, steps) if steps else {k: v for k, v in row.items() if not first_cells(v)}
        )
        if are_groups:
            fields = dict(_group_fields(fields, prefix, index))
        elif not found:
            located.append((place, fields))
        for inner in found:
            for position, record in enumerate(inner.rows):
                if not are_groups:
                    record = dict(_answer_fields(record, fields, str(steps[-1])))
                hidden = {
                    f"{prefix}.{name}": fields[name] for name in fields.keys() & record.keys()
                }
                located.append((inner.path_of(position), fields | hidden | record))
    return from_located(located, records.path, "list" if are_groups else records.kind)


def _without(row: dict[str, Any], steps: JsonPath) -> dict[str, Any]:
    """A copy of the `row` without what lies at these keys."""
    rest = dict(row)
    held = rest.pop(str(steps[0]), None)
    return (
        rest | {str(steps[0]): _without(held, steps[1:])}
        if steps[1:] and isinstance(held, dict)
        else rest
    )


def _group_fields(fields: dict[str, Any], prefix: str, index: int) -> Iterator[tuple[str, Any]]:
    """What a group passes on to its cases: not its totals, and its id under another name."""
    kept = {
        name: item
        for name, item in fields.items()
        if not isinstance(item, list) and score_evidence([{name: item}]) < Evidence.BY_NAME
        if not counts_cases({name: item}) and name != "total"
    }
    for name, item in kept.items():
        yield f"{prefix}.{name}" if names_role([name], "case", "question") else name, item
    if not kept:
        yield prefix, str(index + 1)


def _answer_fields(
    answer: dict[str, Any], case: dict[str, Any], prefix: str
) -> Iterator[tuple[str, Any]]:
    """An answer's fields, with its own id, and any that its case has too, under another name."""
    for name, item in answer.items():
        yield f"{prefix}.{name}" if name in case or names_role([name], "case") else name, item


def _with_key(role: str, key: str, record: Any) -> dict[str, Any]:
    """Add the `key` that a record stood under as its field `role`, without overwriting a field."""
    if not isinstance(record, dict):
        return {role: key, "score": record}
    if record.get(role, key) != key:
        return {f"{role} (2)": key, **record}
    return {role: key, **record}
