"""Finding every choice that a call leaves open, so that the user is asked only once.

A step stops at the first thing that it cannot decide. To find what would come after, the call is
tried again with an alternative taken provisionally, and so on until it runs or fails. The first
alternatives are tried first, then those that differ from them in one choice, and so on (limited
discrepancy search; Harvey and Ginsberg, 1995), within a budget that shrinks as the input grows.
Files are read again only after a choice about how to read them.
"""

import heapq
import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from math import prod
from typing import Any

from truegap.core.choices import MAX_COMMANDS, ChoiceNeeded, with_added
from truegap.core.messages import Alternative, Ambiguous, Choice, InputError, joined, listing
from truegap.core.scores import Scores
from truegap.formats.source import STDIN, is_path
from truegap.pipeline.read import Inputs

_MIN_TRIALS, _MAX_TRIALS = 6, 40
# Between those limits, the trials together go through about so many cells.
_CELL_BUDGET = 300_000
_BYTES_PER_CELL = 50
_MAX_FILES = 4


@dataclass(eq=False)
class Trial:
    """The call with some choices made provisionally, and how far it got.

    Attributes:
        options: The user's options with those of the alternatives that were picked.
        inputs: What was read, if it came to that.
        scores: The table that was made of it, if it came to that.
        error: What stopped it, if anything.
        picks: Each choice that was made, with the place of its alternative.
        pending: The choices that are known to come next.
        understood: What has been read so far, to show beside the questions.
    """

    options: Mapping[str, Any]
    inputs: Inputs | None = None
    scores: Scores | None = None
    error: InputError | None = None
    picks: tuple[tuple[Choice, int], ...] = ()
    pending: tuple[Choice, ...] = ()
    understood: dict[str, str] = field(default_factory=dict)

    @property
    def picked(self) -> list[Alternative]:
        return [choice.alternatives[place] for choice, place in self.picks]

    @property
    def places(self) -> list[int]:
        return [place for _, place in self.picks]


def gather(
    first: Trial, sources: Sequence[object], attempt: Callable[[Trial], None]
) -> tuple[ChoiceNeeded, Trial]:
    """Every open choice, and the trial that got furthest with the earliest alternatives.

    Args:
        first: The call as the user made it, which an `Ambiguous` stopped.
        sources: The call's sources.
        attempt: Takes a trial through the steps, and fills in its inputs and scores. It must write
            nothing.
    """
    assert isinstance(first.error, Ambiguous)
    first.pending, first.understood = _in_full(first.error.choices, first.options), _facts(first)
    # A pipe cannot be read again, and each trial of a lazy frame would be a query.
    can_try = not first.inputs.lazy_frames if first.inputs else can_be_read_again(sources)
    if not (can_try and first.pending[0].alternatives):
        return ChoiceNeeded(
            [_qualified(each, (), ()) for each in first.pending], first.understood
        ), first
    finished, unfinished = _search(first, _size(sources), attempt)
    working = sorted((trial for trial in finished if not trial.error), key=lambda t: t.places)
    problems = {trial.error.message for trial in finished if trial.error}
    common = problems.pop() if len(problems) == 1 and not working else None
    viable = finished if common else working
    choices = [
        _qualified(choice, viable, finished) for choice in _distinct([first, *viable, *unfinished])
    ]
    listed = all(choice.alternatives for choice in choices)
    few = listed and not unfinished and len(viable) <= MAX_COMMANDS
    witnesses = [trial for trial in (first, *viable) if trial.understood]
    # One trial cannot show which facts depend on its alternatives.
    if unfinished and len(viable) < 2:
        witnesses = [first]
    error = ChoiceNeeded(
        choices, _common_facts(witnesses), [trial.picked for trial in viable] if few else (), common
    )
    if working and len(choices) == 1:
        error.fix = first.error.fix
    return error, next(iter([*working, *finished, first])) if listed else first


def can_be_read_again(sources: Iterable[object]) -> bool:
    """Whether none of the `sources` is a pipe or an iterator."""
    for source in sources:
        if isinstance(source, Iterator):
            return False
        # `os.path` answers False for a name that is too long, where Path raises.
        if is_path(source) and not (os.path.isfile(source) or os.path.isdir(source)):  # noqa: PTH112, PTH113, SIM102
            if source == STDIN or os.path.exists(source):  # noqa: PTH110
                return False
    return True


def _search(
    first: Trial, size: int, attempt: Callable[[Trial], None]
) -> tuple[list[Trial], list[Trial]]:
    """The trials that ran or failed for good, and those that the budget left untried."""
    queue: list[tuple[int, int, list[int], Trial]] = [(0, 0, [], first)]
    finished: list[Trial] = []
    made = 0
    while queue and made < max(_MIN_TRIALS, min(_MAX_TRIALS, _CELL_BUDGET // max(size, 1))):
        trial = heapq.heappop(queue)[-1]
        if not trial.pending:
            made += 1
            _try(trial, attempt)
            if trial.inputs:
                size = max(size, sum(prod(table.frame.shape) for table in trial.inputs.tables))
            if not trial.pending:
                finished.append(trial)
                continue
        choice, *rest = trial.pending
        for place, alternative in enumerate(choice.alternatives):
            child = Trial(
                with_added(trial.options, alternative.options),
                trial.inputs,
                picks=(*trial.picks, (choice, place)),
                pending=tuple(rest),
            )
            places = child.places
            heapq.heappush(queue, (sum(map(bool, places)), sum(places), places, child))
    return finished, [entry[-1] for entry in queue]


def _try(trial: Trial, attempt: Callable[[Trial], None]) -> None:
    try:
        attempt(trial)
    except InputError as error:
        trial.error = error.with_traceback(None)
        choices = _in_full(error.choices, trial.options)
        # A question that comes back was not settled, and one with no alternative cannot be.
        asked = {choice.question for choice, _ in trial.picks}
        if all(choice.alternatives and choice.question not in asked for choice in choices):
            trial.pending = choices
    trial.understood, trial.scores = _facts(trial), None


def _in_full(choices: Iterable[Choice], options: Mapping[str, Any]) -> tuple[Choice, ...]:
    """The choices, with each keyword at its whole value.

    A flag replaces a setting, and a keyword cannot be given twice. So an alternative that adds a
    value to an option must repeat those that the call has.
    """

    def in_full(alternative: Alternative) -> Alternative:
        whole = with_added(options, alternative.options)
        repeated = (alternative.options.keys() & options.keys()) - {"metrics"}
        return replace(
            alternative, options={**alternative.options, **{name: whole[name] for name in repeated}}
        )

    def to_try(choice: Choice) -> Iterable[Alternative]:
        return [Alternative("", choice.stand_in)] if choice.stand_in else choice.alternatives

    return tuple(replace(each, alternatives=tuple(map(in_full, to_try(each)))) for each in choices)


def _key(choice: Choice) -> tuple[object, ...]:
    """What makes a choice the same one in two trials."""
    return choice.code, choice.question, *(each.label for each in choice.alternatives)


def _distinct(trials: Iterable[Trial]) -> list[Choice]:
    choices: dict[object, Choice] = {}
    for trial in trials:
        for choice in (*(choice for choice, _ in trial.picks), *trial.pending):
            choices.setdefault(_key(choice), choice)
    return list(choices.values())


def _places_of(trials: Iterable[Trial], choice: Choice) -> Iterator[tuple[int, Trial]]:
    """The trials that made this choice, each with the place of its alternative."""
    key = _key(choice)
    return ((place, trial) for trial in trials for made, place in trial.picks if _key(made) == key)


def _qualified(choice: Choice, viable: Sequence[Trial], finished: Sequence[Trial]) -> Choice:
    """The choice, with the earlier alternatives that lead to it, and those of its own that fail."""
    reached = {trial: place for place, trial in _places_of(viable, choice)}
    alternatives = list(choice.alternatives)
    for place, trial in reversed(list(_places_of(finished, choice))):
        # An alternative is at fault only if it failed as the last one picked. Old and new fail
        # together, when they name one version.
        at_fault = _key(trial.picks[-1][0]) == _key(choice) and choice.code not in ("old", "new")
        if trial.error and at_fault and place not in reached.values():
            alternatives[place] = replace(alternatives[place], problem=trial.error.message)
    when: list[Mapping[str, Any]] = []
    for earlier in _distinct(reached):
        if _key(earlier) == _key(choice):
            break
        made = list(_places_of(viable, earlier))
        leading = sorted({place for place, trial in made if trial in reached})
        if any(place not in leading for place, _ in made):
            when = [earlier.alternatives[place].options for place in leading]
    return replace(
        choice, alternatives=() if choice.stand_in else tuple(alternatives), when=tuple(when)
    )


def _size(sources: Iterable[object]) -> int:
    """Roughly how many cells it costs to read the files."""
    files = (source for source in sources if is_path(source) and os.path.isfile(source))  # noqa: PTH113
    return sum(map(os.path.getsize, files)) // _BYTES_PER_CELL


def _facts(trial: Trial) -> dict[str, str]:
    """What a trial made of the sources."""
    if not (trial.inputs and (tables := trial.inputs.tables)):
        return {}
    names = list(dict.fromkeys(table.name for table in tables))
    more = f" and {len(names) - _MAX_FILES:,} more" if len(names) > _MAX_FILES else ""
    facts = {
        "files": ", ".join(names[:_MAX_FILES]) + more,
        "format": ", ".join(dict.fromkeys(table.format for table in tables)),
    }
    if (scores := trial.scores) is None:
        return facts

    def columns(role: str) -> str:
        found = (source.columns.get(role) for source in scores.inputs)
        return joined(dict.fromkeys(listing(each.split(", ")) for each in found if each), " or ")

    return facts | {
        "cases": f"{scores.frame['case'].n_unique():,}" if scores.keyed != "none" else "",
        "case column": columns("case"),
        "versions": listing(sorted(scores.versions)),
        "version column": columns("version"),
        "scores": listing(sorted(metric.name for metric in scores.metrics)),
    }


def _common_facts(trials: Sequence[Trial]) -> dict[str, str]:
    """The facts on which the trials that got that far all agree."""
    values: dict[str, set[str]] = {}
    for trial in trials:
        for name, value in trial.understood.items():
            values.setdefault(name, set()).add(value)
    return {name: value for name, (value, *others) in values.items() if value and not others}
