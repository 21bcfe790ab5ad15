"""The user's cases: an id for each that stays the same from run to run, and a random order.

Ids, digests and the order are all recorded in results files, so a change to how any of them is
computed would make a resumed run pay for its answers again.
"""

import json
from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from hashlib import sha256
from typing import Any

from truegap.core.messages import InputError, UserText

# The name of a case's field, or a function of the case.
CaseKey = str | Callable[[Any], object]
_ID_NAMES = ("case", "id", "case_id")
_LONGEST_ID = 80


@dataclass(frozen=True, eq=False)
class EvalCase:
    """One of the user's cases.

    Attributes:
        id: Its name in the results file.
        value: What the user's functions are called with.
        digest: A hash of `value`, to notice a change. None if the value has no stable form.
        cluster: The name of its cluster, if cases come in clusters.
    """

    id: str
    value: Any
    digest: str | None
    cluster: str | None


def identify_cases(cases: Any, case_id: CaseKey | None, cluster: CaseKey | None) -> list[EvalCase]:
    """Give each case its id, digest and cluster. The arguments are those of `run_until_clear`.

    Raises:
        InputError: If there are no cases, if an id is missing or repeated, or if only some cases
            have a cluster.
    """
    if hasattr(cases, "columns"):
        from truegap.formats.frames import to_records

        cases = to_records(cases, "cases")
    if isinstance(cases, str | bytes) or not isinstance(cases, Iterable):
        raise InputError(
            f"cases is a {type(cases).__name__}. Give a list of cases, a mapping from id to case, "
            "or a data frame."
        )
    entries = cases.items() if hasattr(cases, "items") else ((None, value) for value in cases)
    identified = [_identify(key, value, case_id, cluster) for key, value in entries]
    if not identified:
        raise InputError("There are no cases to run.")
    [(name, times)] = Counter(case.id for case in identified).most_common(1)
    if times > 1:
        raise InputError(
            "Case {} appears {} times. Copies are not fresh evidence: keep one, or give different "
            "cases different ids.",
            UserText(name),
            times,
        )
    if len({case.cluster is None for case in identified}) > 1:
        alone = next(case for case in identified if case.cluster is None)
        raise InputError("Case {} has no cluster. Give it one of its own.", UserText(alone.id))
    return identified


def shuffled(cases: Iterable[EvalCase], seed: int) -> list[EvalCase]:
    """The cases in a random order for this `seed`, which adding or removing some does not alter."""
    return sorted(cases, key=lambda case: _hash(f"{seed}:{case.id}"))


def _identify(
    key: object, value: Any, case_id: CaseKey | None, cluster: CaseKey | None
) -> EvalCase:
    digest = _digest(value)
    if case_id is not None:
        key = _required_field(value, case_id, "case_id")
    elif key is None and isinstance(value, str | int):
        key = value
    elif key is None:
        key = next(
            (field for name in _ID_NAMES if (field := _field(value, name)) is not None), None
        )
    name = digest if key is None else str(key)
    if name is None:
        raise InputError(
            f"A {type(value).__name__} has no id by which to find its score again. Give case_id=, "
            "or a mapping from id to case."
        )
    if not 0 < len(name) <= _LONGEST_ID or name != name.strip() or not name.isprintable():
        name = _hash(name)
    group = _field(value, "cluster") if cluster is None else None
    if cluster not in (None, "none"):
        group = _required_field(value, cluster, "cluster")
    return EvalCase(name, value, digest, None if group is None else str(group))


def _field(value: Any, name: str) -> object:
    return value.get(name) if isinstance(value, Mapping) else getattr(value, name, None)


def _required_field(value: Any, key: Any, keyword: str) -> object:
    if (field := key(value) if callable(key) else _field(value, key)) is None:
        raise InputError("{}= finds nothing in the case {}.", keyword, UserText(value))
    return field


def _digest(value: object) -> str | None:
    """A hash of the value, or None if another process could not compute the same one."""

    def serialisable(part: Any) -> object:
        if isinstance(part, set | frozenset):
            return sorted(map(str, part))
        if hasattr(part, "tolist"):
            return part.tolist()
        if " at 0x" in (text := repr(part)):
            return vars(part)
        return text

    try:
        return _hash(json.dumps(value, default=serialisable, sort_keys=True))
    except (TypeError, ValueError, RecursionError):
        return None


def _hash(text: str) -> str:
    return sha256(text.encode(errors="backslashreplace")).hexdigest()[:16]
