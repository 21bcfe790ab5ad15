"""The commands that some results support, as shell text that is ready to copy."""

import shlex
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace

import polars as pl

from truegap.core.messages import InputError
from truegap.core.names import ROLES, key
from truegap.core.scores import Scores
from truegap.describe.export import written_name
from truegap.describe.resolve import DescribeSpec
from truegap.estimate.study import Study
from truegap.infer.verdicts import Verdicts
from truegap.infer.versions import choose

_MAX_SLICES = 30


@dataclass(frozen=True)
class Suggestion:
    """A `question` about the results, and the shell `command` that answers it."""

    question: str
    command: str


def commands_for_scores(study: Study, spec: DescribeSpec) -> Iterator[Suggestion]:
    """The commands that can be run on the `study`'s scores, with the `spec`'s paths and flags."""
    scores, exported = study.scores, spec.out is not None

    def suggestion(question: str, command: str, *flags: str) -> Suggestion:
        several_metrics = command in ("compare", "score") and "--labels" not in flags
        arguments = spec.arguments if several_metrics else spec.one_metric_arguments
        return Suggestion(question, shlex.join(["truegap", *command.split(), *arguments, *flags]))

    scored = [name for name, cases in study.cases.items() if cases.frame["score"].count()]
    if not scored:
        return
    main, pair, unpaired = "score", list[str](), list[str]()
    if len(scored) > 1:
        main = "compare"
        old, new, pair = _old_and_new(scores, scored, exported)
        unpaired = [] if _share_cases(study, old, new) else ["--unpaired"]
        yield suggestion(f"Is {new} better than {old}?", main, *pair, *unpaired)
        if scores.unpairable:
            question = "Or are they the same cases, reworded?"
            yield suggestion(question, main, *pair, "--pair-by", "id")
    yield suggestion("How good is each version?" if len(scored) > 1 else "How good is it?", "score")
    if column := _slice_column(scores, exported):
        yield suggestion(f"And in each {column}?", main, *pair, *unpaired, "--by", column)
    if len(scored) > 2:
        yield suggestion("Which version is best?", "rank", *unpaired)
    if "date" in scores.frame and scores.text("date").n_unique() > 2:
        yield suggestion("What changed over time?", "history", *unpaired)
    if labels := next((name for name in scores.columns if "human" in key(name)), None):
        question = f"What if the grader is corrected by the labels in {labels}?"
        yield suggestion(question, main, *pair, *unpaired, "--labels", labels)
    elif "answer" in scores.frame and not unpaired:
        yield suggestion("Can the grader be trusted?", "audit draw", *pair)


def commands_for_verdicts(verdicts: Verdicts, spec: DescribeSpec) -> Iterator[Suggestion]:
    """The commands that can be run on `verdicts` between pairs, with the `spec`'s paths."""
    old, new, *others = verdicts.versions
    pair = [] if verdicts.lettered else ["--old", old, "--new", new]
    command = shlex.join(["truegap", "side-by-side", *spec.arguments, *pair])
    yield Suggestion(f"Does {new} win against {old}?", command)
    if others:
        yield Suggestion("Which version is best?", shlex.join(["truegap", "rank", *spec.arguments]))


def _old_and_new(scores: Scores, scored: list[str], exported: bool) -> tuple[str, str, list[str]]:
    """The versions to compare, and the flags that name them unless `compare` would infer them."""
    old, new = scored[0], scored[-1]
    with suppress(InputError):
        old, new = choose(scores, None, None)
        # The tidy table does not record which version came first.
        if not exported or choose(replace(scores, ordered=False), None, None) == (old, new):
            return old, new, []
    return old, new, ["--old", old, "--new", new]


def _share_cases(study: Study, old: str, new: str) -> bool:
    try:
        return study.pair(old, new).scored().size > 0
    except InputError:
        return False


def _slice_column(scores: Scores, exported: bool) -> str | None:
    """The first column that has a few different words, and only one for each case."""
    most = min(_MAX_SLICES, scores.frame["case"].n_unique() // 3)
    for name in sorted(scores.columns, key=lambda name: name != "task"):
        column = scores.find(name)
        if column is None or column in ROLES or (exported and written_name(name) != name):
            continue
        values = scores.text(column)
        if values.null_count() or not 1 < values.hash().n_unique() <= most:
            continue
        is_text = values.cast(pl.Float64, strict=False).is_null().all()
        pairs = pl.DataFrame({"case": scores.frame["case"], "value": values}).unique()
        if is_text and not pairs["case"].is_duplicated().any():
            return name
    return None
