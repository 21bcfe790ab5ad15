"""The settings that would say outright what was inferred."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence

from truegap.infer.readings import Options, Reading
from truegap.infer.told import told_of
from truegap.scores.table import Scores
from truegap.spec.metric import Metric
from truegap.spec.options.toml import toml_key, toml_value
from truegap.spec.scale import scale_option

# These belong to a metric, and are written under its name.
_OF_A_METRIC = ("metrics", "scale", "lower_is_better", "unscored", "map")


def pinned(scores: Scores, readings: Sequence[Reading], given: Options) -> str:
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
