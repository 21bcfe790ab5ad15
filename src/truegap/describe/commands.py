"""The commands that these results support, ready to copy."""

import shlex
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import polars as pl

from truegap.core.messages import InputError
from truegap.core.names import ROLES, key
from truegap.core.options import flag_words, toml_key, toml_value
from truegap.core.scores import Scores
from truegap.core.spec import Metric, scale_option
from truegap.describe.export import written_name
from truegap.estimate.study import Study
from truegap.infer.inference import Inference, Options
from truegap.infer.metric_settings import Told, told_of
from truegap.infer.metrics import find_metric
from truegap.infer.versions import choose


@dataclass(frozen=True)
class Suggestion:
    question: str
    command: str


# MERGED: The commands that these results support, ready to copy.


_MOST_SLICES = 30


def words_for(options: Mapping[str, Any]) -> list[str]:
    """
    >>> words_for({"where": ["a=1", "b=2"], "lower_is_better": False, "scale": (1, 5)})
    ['--where', 'a=1', '--where', 'b=2', '--higher-is-better', '--scale', '1 to 5']
    """
    words = []
    for option, value in options.items():
        if isinstance(value, bool):
            words.append("--lower-is-better" if value else "--higher-is-better")
        elif option == "scale" and isinstance(value, tuple):
            words += ["--scale", " to ".join(map(str, value))]
        elif option != "metrics":
            words += flag_words(option, value)
    return words


def read_back(scores: Scores, assumed: Mapping[str, Any], chosen: bool) -> dict[str, Any]:
    """The options that say what a tidy table cannot: a scale that was given, and its good end."""
    options = dict(assumed)
    scale, name = scores.scale, "score" if chosen else scores.metric.name
    if not scores.first_decides:
        return options
    try:
        inferred = find_metric(scores.frame["score"], name, Told(), scores.where)[0].scale
    except InputError:
        inferred = None
    if inferred is None or inferred.bounds != scale.bounds:
        options["scale"] = scale_option(*scale.bounds)
    if scale.lower_is_better not in (None, inferred and inferred.lower_is_better):
        options["lower_is_better"] = scale.lower_is_better
    return options


def suggestions(
    study: Study, paths: list[str], options: Mapping[str, Any], exported: bool = False
) -> Iterator[Suggestion]:
    """`exported` says that `paths` is the tidy table, which keeps no order of versions."""
    scores = study.scores

    def suggestion(question: str, command: str, *flags: str) -> Suggestion:
        own = dict(options)
        if scores.others and (command not in ("compare", "score") or "--labels" in flags):
            own["metric"] = scores.metric.name
        words = ["truegap", *command.split(), *paths, *words_for(own), *flags]
        return Suggestion(question, shlex.join(words))

    scored = [name for name, cases in study.cases.items() if cases.frame["score"].count()]
    if not scored:
        return
    main, apart = "score", []
    pair: list[str] = []
    if len(scored) > 1:
        main = "compare"
        old, new, pair = _old_and_new(scores, scored, exported)
        apart = [] if _share_cases(study, old, new) else ["--unpaired"]
        yield suggestion(f"Is {new} better than {old}?", main, *pair, *apart)
        if scores.unpairable:
            question = "Or are they the same cases, reworded?"
            yield suggestion(question, main, *pair, "--pair-by", "id")
    yield suggestion("How good is each version?" if len(scored) > 1 else "How good is it?", "score")
    if column := _slice(scores, exported):
        yield suggestion(f"And in each {column}?", main, *pair, *apart, "--by", column)
    if len(scored) > 2:
        yield suggestion("Which version is best?", "rank", *apart)
    if "date" in scores.frame and scores.text("date").n_unique() > 2:
        yield suggestion("What changed over time?", "history", *apart)
    if labels := next((name for name in scores.columns if "human" in key(name)), None):
        question = f"What if the grader is corrected by the labels in {labels}?"
        yield suggestion(question, main, *pair, *apart, "--labels", labels)
    elif "answer" in scores.frame and not apart:
        yield suggestion("Can the grader be trusted?", "audit draw", *pair)


def _old_and_new(scores: Scores, scored: list[str], exported: bool) -> tuple[str, str, list[str]]:
    """The versions to compare, and the flags that name them unless they go without saying."""
    old, new = scored[0], scored[-1]
    for reading in (scores, replace(scores, ordered=False))[: 1 + exported]:
        try:
            found = choose(reading, None, None)
        except InputError:
            break
        if reading is not scores and found != (old, new):
            break
        old, new = found
    else:
        return old, new, []
    return old, new, ["--old", old, "--new", new]


def _share_cases(study: Study, old: str, new: str) -> bool:
    try:
        return study.pair(old, new).scored().size > 0
    except InputError:
        return False


def _slice(scores: Scores, exported: bool) -> str | None:
    """The first column that puts the cases into a few groups."""
    most = min(_MOST_SLICES, scores.frame["case"].n_unique() // 3)
    for name in sorted(scores.columns, key=lambda name: name != "task"):
        column = scores.find(name)
        if column is None or column in ROLES or (exported and written_name(name) != name):
            continue
        values = scores.text(column)
        if values.null_count() or not 1 < values.hash().n_unique() <= most:
            continue
        words = values.cast(pl.Float64, strict=False).is_null().all()
        pairs = pl.DataFrame({"case": scores.frame["case"], "value": values}).unique()
        if words and not pairs["case"].is_duplicated().any():
            return name
    return None


# MERGED: The settings that would say outright what was inferred.


# These belong to a metric, and are written under its name.
_OF_A_METRIC = ("metrics", "scale", "lower_is_better", "unscored", "map")


def pinned(scores: Scores, readings: Sequence[Inference], given: Options) -> str:
    """A `[tool.truegap]` block. What the files differ in, such as a column's name, is left open."""
    pins = defaultdict(set)
    for reading in readings:
        for option, value in reading.pin.items():
            if option not in _OF_A_METRIC:
                pins[option].add(value)
    shared = {option: value for option, value in given.items() if option not in _OF_A_METRIC}
    shared = {option: own.pop() for option, own in pins.items() if len(own) == 1} | shared
    if "metric" in shared and scores.others:
        shared["metric"] = [metric.name for metric in scores.metrics]
    lines = ["[tool.truegap]", *_lines(shared)]
    for metric in scores.metrics:
        lines += ["", f"[tool.truegap.metrics.{toml_key(metric.name)}]", *_of(metric, scores)]
    return "\n".join(lines)


def _of(metric: Metric, scores: Scores) -> Iterator[str]:
    lower = metric.scale.lower_is_better
    if lower is None:
        yield '# direction = "lower" or "higher"'
    else:
        yield from _lines({"direction": "lower" if lower else "higher"})
    words = told_of(scores.options, metric.name, main=False).words
    yield from _lines(
        {
            "scale": scale_option(*metric.scale.bounds),
            "unscored": metric.unscored,
            "map": ",".join(f"{word}={score:g}" for word, score in words.items()),
        }
    )


def _lines(options: Mapping[str, object]) -> list[str]:
    return [f"{name.replace('_', '-')} = {toml_value(one)}" for name, one in options.items() if one]
