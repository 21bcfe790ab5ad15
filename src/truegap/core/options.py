"""Options: how one is declared, those that commands share, and how a public function takes them.

An option is a field of a TypedDict, annotated with a `Declaration`. The flag, the setting, the
Python keyword and their help all come from that one field. A feature declares its own options
beside its public function.
"""

import json
import os
import re
from collections.abc import Callable, Iterable, Mapping, Sequence, Set
from dataclasses import dataclass, replace
from functools import cache, wraps
from inspect import cleandoc, signature
from numbers import Real
from textwrap import fill
from typing import (
    Annotated,
    Any,
    ParamSpec,
    TypedDict,
    TypeVar,
    cast,
    get_args,
    get_origin,
    get_type_hints,
)

from truegap.core.messages import InputError, Option, UserText, flag
from truegap.core.units import Amount

Names = str | Sequence[str]
Kind = TypeVar("Kind")
ScaleOption = str | tuple[float, float]
Ids = str | os.PathLike[str] | Iterable[object]
Mix = str | os.PathLike[str] | Mapping[str, Amount]
Arguments = ParamSpec("Arguments")
Returned = TypeVar("Returned")
Options = TypeVar("Options")
# Keywords that hold a user's data, which a report must not spell out.
_DATA = ("labels", "cases", "old", "new", "grader", "confirm", "from_", "exclude")
# `help()` indents a docstring by 4, which makes 100 columns.
_DOCSTRING_WIDTH = 96


@dataclass(frozen=True)
class Declaration:
    """How an option is typed and explained. One with no `metavar` and no `choices` is a switch."""

    help: str
    metavar: str = ""
    choices: tuple[str, ...] = ()
    repeats: bool = False
    required: bool = False
    # The flag that turns a switch off, where off is not the same as leaving it out.
    opposite: str = ""
    # Whether Python may give data for it: a table, a mapping, a pair of numbers.
    data: bool = False
    # Whether it may name a file, which a setting does from the folder of its pyproject.toml.
    file: bool = False
    # Whether it holds a table for each name, to which its flag adds one entry at a time.
    table: bool = False

    @property
    def python_help(self) -> str:
        """The help for a docstring, which has no metavar or list of choices beside it."""
        choices = f" One of {', '.join(self.choices)}." if self.choices else ""
        return self.help + choices + (" It may be a list." if self.repeats else "")

    @property
    def is_switch(self) -> bool:
        return not (self.metavar or self.choices)


CaseColumn = Annotated[str | None, Declaration("The column that holds the case's id.", "COLUMN")]


Sheet = Annotated[str | None, Declaration("The sheet of a workbook.", "NAME")]


Separator = Annotated[str | None, Declaration("The CSV delimiter, such as ; or tab.", "MARK")]


Exclude = Annotated[
    Ids | None,
    Declaration(
        "Leave out these cases on purpose: a file with one id to a line.",
        "FILE",
        data=True,
        file=True,
    ),
]


class ReadOptions(TypedDict, total=False):
    """The options that say how to read results."""

    metric: Annotated[
        Names | None,
        Declaration(
            "The column or scorer that holds a score. Naming metrics chooses which are gated. "
            "NAME:lower or NAME:higher says which is good. [default: inferred]",
            "NAME",
            repeats=True,
        ),
    ]
    metrics: Annotated[
        Mapping[str, Mapping[str, object]] | None,
        Declaration(
            "A metric's direction, scale or unscored values, as in tone.direction=higher; in "
            "Python, a dict for each metric.",
            "NAME.KEY=VALUE",
            data=True,
            table=True,
        ),
    ]
    scale: Annotated[
        ScaleOption | None,
        Declaration("The range of scores. [default: inferred]", "LOW-HIGH", data=True),
    ]
    lower_is_better: Annotated[
        bool | None,
        Declaration("Which scores are good. [default: inferred]", opposite="--higher-is-better"),
    ]
    unscored: Annotated[
        str | float | Sequence[str | float] | None,
        Declaration('A value that means "not graded", such as -1.', "VALUE", repeats=True),
    ]
    map: Annotated[
        str | Mapping[str, float] | None,
        Declaration("Scores for words, as in good=1,ok=0.5,bad=0.", "WORD=SCORE", data=True),
    ]
    case_column: CaseColumn
    version_column: Annotated[
        str | None, Declaration("The column that holds the version.", "COLUMN")
    ]
    question_column: Annotated[
        str | None, Declaration("The column that holds the question.", "COLUMN")
    ]
    answer_column: Annotated[str | None, Declaration("The column that holds the answer.", "COLUMN")]
    reference_column: Annotated[
        str | None, Declaration("The column that holds the reference answer.", "COLUMN")
    ]
    where: Annotated[
        Names | None, Declaration("Use only the rows that match.", "COLUMN=VALUE", repeats=True)
    ]
    exclude: Exclude
    pair_by: Annotated[
        str | None,
        Declaration(
            "What to trust where one id has different questions. [default: content]",
            choices=("content", "id"),
        ),
    ]
    task: Annotated[
        Names | None,
        Declaration("Which tasks of a run; * stands for any text.", "NAME", repeats=True),
    ]
    filter: Annotated[
        str | None, Declaration("Which answer filter of lm-evaluation-harness.", "NAME")
    ]
    split: Annotated[
        str | None,
        Declaration(
            "Which split of the cases, or none to pool them. [default in HELM: test]", "NAME"
        ),
    ]
    records: Annotated[
        str | None, Declaration("Which list of a JSON file, as in data.rows.", "PATH")
    ]
    sheet: Sheet
    separator: Separator


Old = Annotated[Any, Declaration("The version to compare against.", "VERSION", data=True)]


New = Annotated[Any, Declaration("The version that you might ship.", "VERSION", data=True)]


Unpaired = Annotated[bool, Declaration("The versions ran on separate cases.")]


CHANGES = ("grader", "references", "turns")
Changed = Annotated[
    Names | None,
    Declaration(
        "What differs between the runs on purpose, and so counts as part of the change.",
        choices=CHANGES,
        repeats=True,
    ),
]


Gap = Annotated[
    Amount | None, Declaration("The gap worth finding. [default: 3% of the scale]", "SIZE")
]


Confidence = Annotated[
    Amount, Declaration("The confidence level of the intervals. [default: 95%]", "RATE")
]


Seed = Annotated[int, Declaration("The seed for anything drawn at random. [default: 0]", "N")]


Cluster = Annotated[
    str | None, Declaration('Cases that come in groups, or "none". [default: inferred]', "COLUMN")
]


By = Annotated[
    str | None,
    Declaration(
        'Also show each slice of this column. "none" means: do not gate on the categories found in '
        "the file.",
        "COLUMN",
    ),
]


Weights = Annotated[
    Mix | None,
    Declaration(
        "Reweight the slices of --by to production's mix, as in sql=70%,chat=30%.",
        "MIX|FILE",
        data=True,
        file=True,
    ),
]


Missing = Annotated[
    str | None,
    Declaration(
        "Leave out unscored answers, or count them as failures. [default: check both]",
        choices=("drop", "fail"),
    ),
]


Labels = Annotated[
    Any,
    Declaration(
        "People's labels, to check the grader by: a column, a table or an audit file.",
        "COLUMN|FILE",
        data=True,
        file=True,
    ),
]


RandomLabels = Annotated[
    bool, Declaration("The labelled cases were picked at random, though they do not look it.")
]


FalseFail = Annotated[
    Amount | None, Declaration("Right answers that the grader fails: 10% or 16/164.", "RATE")
]


FalsePass = Annotated[
    Amount | None, Declaration("Wrong answers that the grader passes: 10% or 4/36.", "RATE")
]


Store = Annotated[
    str | os.PathLike[str] | None,
    Declaration(
        "The folder of stored runs. [default: .truegap, beside pyproject.toml]", "DIR", file=True
    ),
]


class MeasureOptions(ReadOptions, total=False):
    """The options that say what is measured, beside how to read it."""

    statistic: Annotated[
        str | None,
        Declaration(
            "mean, median, p95, pass@K or pass^K; for a classifier accuracy, precision, recall, "
            "f1, macro-f1 or auc. [default: mean]",
            "NAME",
        ),
    ]
    prediction: Annotated[
        str | None, Declaration("The class that a classifier gave, or its confidence.", "COLUMN")
    ]
    truth: Annotated[str | None, Declaration("The class that it should have given.", "COLUMN")]
    positive: Annotated[
        object, Declaration("The class to find, where it is not 1, true or yes.", "VALUE")
    ]
    per: Annotated[
        str | None, Declaration("Divide by this column's sum, as in errors per word.", "COLUMN")
    ]
    cluster: Cluster


class StudyOptions(MeasureOptions, total=False):
    """The options that every analysis of results takes."""

    by: By
    weights: Weights
    missing: Missing
    labels: Labels
    signal: Annotated[
        Names, Declaration("A second grader, to narrow a correction.", "COLUMN", repeats=True)
    ]
    random_labels: RandomLabels
    false_fail: FalseFail
    false_pass: FalsePass
    confidence: Confidence
    method: Annotated[
        str | None,
        Declaration(
            "default, conservative or bootstrap; with labels also ppi++, ppi or rogan-gladen.",
            "NAME",
        ),
    ]
    seed: Seed


class OutputOptions(TypedDict, total=False):
    """How the command shows a result. In Python, the result's own methods do that."""

    json: Annotated[bool, Declaration("Print JSON.")]
    markdown: Annotated[bool, Declaration("Print a summary for a pull request.")]
    html: Annotated[str, Declaration("Also write a report.", "FILE")]
    no_text: Annotated[bool, Declaration("Leave questions, answers and reasons out of the output.")]


class ServingOptions(TypedDict, total=False):
    """The options of a command that serves a page."""

    port: Annotated[int, Declaration("The port, on this machine only; 0 is any free port.", "N")]
    open: Annotated[
        bool,
        Declaration(
            "Open the page in a browser. [default: when run in a terminal]", opposite="--no-open"
        ),
    ]


VerdictColumn = Annotated[str | None, Declaration("The column that holds A, B or tie.", "COLUMN")]


OrderColumn = Annotated[str | None, Declaration("The column that says which came first.", "COLUMN")]


Letters = Annotated[
    str | None,
    Declaration(
        "What A and B stay with when the order is swapped.", choices=("versions", "positions")
    ),
]


def public(
    name: str, options: type | None = None
) -> Callable[[Callable[Arguments, Returned]], Callable[Arguments, Returned]]:
    """Mark the function `truegap.<name>`, whose result can then say how to make it again.

    The help of each of its declared `options` is added to the `Args` of its docstring.
    """

    def decorate(function: Callable[Arguments, Returned]) -> Callable[Arguments, Returned]:
        @wraps(function)
        def run(*sources: Arguments.args, **keywords: Arguments.kwargs) -> Returned:
            result: Any = function(*sources, **keywords)
            if result is not None:
                call, redacted = (
                    _call(name, sources, keywords, text) for text in (str, result.redactor.argument)
                )
                result = replace(result, call=call, call_without_text=redacted)
            return cast(Returned, result)

        if options is not None and run.__doc__:
            run.__doc__ = _with_options(run.__doc__, options, list(signature(function).parameters))
        return run

    return decorate


def given_options(kind: type[Options], arguments: Mapping[str, Any]) -> Options:
    """The options of this `kind` that a call's `arguments` set, with their types checked."""
    options = {}
    for name, option in declared(cast(type, kind)).items():
        value = arguments[name]
        off = option.is_switch and not option.opposite and value is False
        if not (value is None or off or (isinstance(value, tuple | list) and not value)):
            options[name] = _checked(name, option, value)
    return cast(Options, options)


def toml_key(name: str) -> str:
    """A name as a key of a TOML table, in quotation marks if it needs them.

    >>> print(toml_key("wer"), toml_key("scores.f1"))
    wer "scores.f1"
    """
    return name if re.fullmatch(r"[A-Za-z0-9_-]+", name) else toml_value(name)


def toml_value(value: object) -> str:
    """Text, numbers, switches and lists of them are written as in JSON."""
    return json.dumps(value, ensure_ascii=False, default=str).replace("\x7f", "\\u007f")


@cache
def declared(options: type) -> dict[str, Declaration]:
    """The options of a TypedDict, by keyword."""
    hints = get_type_hints(options, include_extras=True)
    return {
        name: get_args(hint)[1] for name, hint in hints.items() if get_origin(hint) is Annotated
    }


def only(kind: type[Kind], options: Mapping[str, object]) -> Kind:
    """The `options` that the TypedDict `kind` declares."""
    return cast(
        Kind, {name: options[name] for name in declared(cast(type, kind)) if name in options}
    )


def several(value: Names | None) -> list[str]:
    """The values of an option that repeats.

    >>> several("a"), several(("a", "b")), several(None)
    (['a'], ['a', 'b'], [])
    """
    return [value] if isinstance(value, str) else list(value or ())


def one_of(value: str, choices: tuple[str, ...], what: str) -> str:
    """The value in lower case. If it is not among the `choices`, the error names it as `what`."""
    if (name := str(value).strip().lower()) not in choices:
        raise InputError(
            "{} is {}, but must be one of {}.", what, UserText(value), ", ".join(choices)
        )
    return name


def flag_words(name: str, value: object) -> list[str]:
    """The command-line words for an option that takes a value.

    >>> flag_words("where", ["a=1", "b=2"]), flag_words("map", {"ok": 1, "bad": 0})
    (['--where', 'a=1', '--where', 'b=2'], ['--map', 'ok=1,bad=0'])
    """
    if isinstance(value, Mapping):
        value = ",".join(f"{word}={score}" for word, score in value.items())
    values = value if isinstance(value, list | tuple) else [value]
    return [word for item in values for word in (flag(name), str(item))]


def parse_tables(name: str, entries: Iterable[str]) -> dict[str, dict[str, Any]]:
    """The value of an option that holds tables, from that of each of its flags.

    >>> parse_tables("metrics", ["judge.tone.direction=higher", "f1.unscored=-1", "f1.unscored=9"])
    {'judge.tone': {'direction': 'higher'}, 'f1': {'unscored': ['-1', '9']}}
    """
    tables: dict[str, dict[str, Any]] = {}
    for entry in dict.fromkeys(entries):
        if not (match := re.fullmatch(r"(?s)(.+?)\.([a-z]+)=(.*)", entry)):
            raise InputError(
                "{} is {}. Give it as in tone.direction=higher, or choose a metric with {}.",
                Option(name),
                UserText(entry),
                Option("metric"),
            )
        table, key, value = tables.setdefault(match[1], {}), match[2], match[3]
        table[key] = [*several(table[key]), value] if key in table else value
    return tables


def _with_options(docstring: str, options: type, parameters: Sequence[str]) -> str:
    """The docstring, with the `options` at the end of its `Args`, in the order of `parameters`."""
    start, heading, rest = cleandoc(docstring).partition("\nArgs:\n")
    arguments, _, end = rest.partition("\n\n")
    by_name = declared(options)
    lines = (
        fill(
            f"    {name}: {by_name[name].python_help}",
            _DOCSTRING_WIDTH,
            subsequent_indent=" " * 8,
            break_on_hyphens=False,
        )
        for name in dict.fromkeys([*parameters, *by_name])
        if name in by_name
    )
    return "\n".join([start + (heading or "\n\nArgs:\n") + arguments, *lines, "", end])


def _call(
    name: str, sources: Sequence[object], keywords: Mapping[str, object], text: Callable[[str], str]
) -> str:
    """The call as Python source, with each string as `text` rewrites it."""
    words = [_literal(source, text, data=True) for source in sources]
    words += [f"{key}={_literal(value, text, key in _DATA)}" for key, value in keywords.items()]
    return f"truegap.{name}({', '.join(words)})"


def _checked(name: str, option: Declaration, value: Any) -> Any:
    if option.data:
        return value
    if option.is_switch:
        if isinstance(value, str) or not _is_single(value):
            raise InputError(f"{name}= must be True or False.")
        return bool(value)
    if _is_single(value):
        return _as_shell_value(option, value)
    if not option.repeats:
        raise InputError(f"{name}= takes one value, and was given a {type(value).__name__}.")
    if not isinstance(value, Sequence | Set) or not all(map(_is_single, value)):
        raise InputError(f"{name}= takes one value or a list of them, each as text or a number.")
    return tuple(_as_shell_value(option, item) for item in value)


def _is_single(value: object) -> bool:
    return isinstance(value, str) or not hasattr(value, "__iter__")


def _as_shell_value(option: Declaration, value: Any) -> Any:
    """A value as the shell would give it, so that a column called 2024 can be named by number."""
    if isinstance(value, os.PathLike) or option.metavar in ("N", "RATE", "SIZE", "SCORE", "PRICE"):
        return value
    return str(value)


def _literal(value: object, text: Callable[[str], str], data: bool = False) -> str:
    """Python source for an option. What lives only in memory is named by its type.

    >>> _literal({"sql": 0.7}, str), _literal([1, 0, 1], str, data=True)
    ("{'sql': 0.7}", '<list>')
    """
    if isinstance(value, str | os.PathLike):
        return repr(text(str(os.fspath(value))))
    if value is None or isinstance(value, Real):
        return str(value)
    if isinstance(value, list | tuple) and not data:
        items = ", ".join(_literal(item, text) for item in value)
        return f"({items})" if isinstance(value, tuple) and len(value) > 1 else f"[{items}]"
    if isinstance(value, Mapping) and not data:
        items = ", ".join(f"{_literal(k, text)}: {_literal(v, text)}" for k, v in value.items())
        return f"{{{items}}}"
    return f"<{type(value).__name__}>"
