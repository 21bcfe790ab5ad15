"""What the user said about each metric, by flags or under `[tool.truegap.metrics.NAME]`."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from math import isfinite
from typing import Any

from truegap.core.messages import InputError, Message, Option, UserText, listing
from truegap.core.names import key, match_name
from truegap.core.options import ReadOptions, ScaleOption, one_of, several

_FIELDS = ("direction", "scale", "unscored", "map", "statistic", "per")


@dataclass(frozen=True)
class Told:
    """`codes` were given as unscored for all metrics, and may be real scores of this one."""

    lower_is_better: bool | None = None
    scale: ScaleOption | None = None
    unscored: tuple[str, ...] = ()
    codes: tuple[str, ...] = ()
    words: Mapping[str, float] = field(default_factory=dict)
    statistic: str = "mean"
    per: str | None = None


def without_directions(options: ReadOptions, columns: Iterable[str]) -> ReadOptions:
    """The options with each `NAME:lower` of `--metric` moved to where a setting would have it.

    >>> without_directions({"metric": "wer:lower"}, ["wer"])
    {'metric': ('wer',), 'metrics': {'wer': {'direction': 'lower'}}}
    """
    known, names = list(columns), list[str]()
    for typed in several(options.get("metric")):
        name, _, way = (part.strip() for part in typed.rpartition(":"))
        if not name or way.lower() not in ("lower", "higher") or match_name(typed, known):
            names.append(typed)
            continue
        if not names and options.get("lower_is_better") not in (None, way.lower() == "lower"):
            raise InputError(
                "{} and {} disagree. Leave one out.",
                Option("metric", typed),
                Option("lower_is_better", True),
            )
        names.append(name)
        options = {**options, "metrics": with_setting(options, name, {"direction": way.lower()})}
    distinct = {match_name(name, known) or name: name for name in names}
    return {**options, "metric": tuple(distinct.values())} if names else options


def with_setting(
    options: Mapping[str, Any], name: str, values: Mapping[str, object]
) -> dict[str, Mapping[str, object]]:
    """The `metrics` option, with these values for one metric."""
    settings = _settings(options)
    own = _entry(settings, name) or name
    return {**settings, own: {**settings.get(own, {}), **values}}


def told_of(options: ReadOptions, name: str, main: bool) -> Told:
    """`--scale` and `--lower-is-better` speak of the `main` metric, and outrank its settings."""
    settings = _settings(options)
    own: Mapping[str, Any] = settings.get(_entry(settings, name) or name, {})
    if unknown := [word for word in own if word not in _FIELDS]:
        raise InputError(
            "The settings of the metric {} have {}, but can have only {}.",
            UserText(name),
            UserText(unknown[0]),
            listing(_FIELDS),
        )
    lower = options.get("lower_is_better") if main else None
    if lower is None and "direction" in own:
        what = Message("The direction of {}", UserText(name))
        lower = one_of(own["direction"], ("lower", "higher"), what) == "lower"
    shared, unscored = _values(options.get("unscored")), _values(own.get("unscored"))
    return Told(
        lower_is_better=lower,
        scale=(options.get("scale") if main else None) or own.get("scale"),
        unscored=(*unscored, *shared) if main else unscored,
        codes=() if main else shared,
        words={**_words(options.get("map")), **_words(own.get("map"))},
        statistic=str(own.get("statistic", "mean")),
        per=own.get("per"),
    )


def named_in_settings(options: ReadOptions, columns: Iterable[str]) -> dict[str, bool]:
    """The columns that have settings, and whether those choose it or only say how to read it."""
    settings = _settings(options)
    found = {column: _entry(settings, column) for column in columns}
    return {
        column: not settings[name] or bool(set(settings[name]) - {"scale", "unscored"})
        for name in settings
        for column in found
        if found[column] == name
    }


def _settings(options: Mapping[str, Any]) -> Mapping[str, Mapping[str, object]]:
    settings = options.get("metrics") or {}
    if not isinstance(settings, Mapping) or not all(
        isinstance(name, str) and isinstance(one, Mapping) for name, one in settings.items()
    ):
        raise InputError('metrics must be given as in {"wer": {"direction": "lower"}}')
    return settings


def _entry(settings: Mapping[str, object], name: str) -> str | None:
    """The settings' name for a metric: the same in any spelling, or the last part of its path."""
    if name in settings:
        return name
    spellings = (key(name), key(name.rpartition(".")[2]))
    return next((one for form in spellings for one in settings if form and key(one) == form), None)


def _values(given: object) -> tuple[str, ...]:
    values = given if isinstance(given, list | tuple) else [] if given is None else [given]
    return tuple(str(value).strip().lower() for value in values)


def _words(given: object) -> dict[str, float]:
    """
    >>> _words("Good=1, ok=0.5")
    {'good': 1.0, 'ok': 0.5}
    """
    if given is None:
        return {}
    typed = [part.rpartition("=")[::2] for part in str(given).split(",")]
    try:
        pairs = given.items() if isinstance(given, Mapping) else typed
        words = {str(word).strip().lower(): float(score) for word, score in pairs}
    except (TypeError, ValueError):
        words = {}
    if not words or "" in words or not all(map(isfinite, words.values())):
        raise InputError(
            "{} is {}. Give it as good=1,ok=0.5,bad=0.", Option("map"), UserText(given)
        )
    return words
