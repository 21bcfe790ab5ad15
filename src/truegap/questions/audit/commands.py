"""The command that corrects results with an audit's labels, whole, so that it runs as it is."""

import shlex
from collections.abc import Mapping, Sequence

from truegap.spec.options.audit import DrawOptions
from truegap.spec.options.option import declared, flag, flag_words
from truegap.spec.options.reading import ReadOptions

_READING = (*declared(ReadOptions), "cluster", "verdict_column", "order_column", "letters")


def reading_flags(given: Mapping[str, object]) -> tuple[str, ...]:
    """The options that say how to read the results, as a shell takes them.

    >>> reading_flags({"version_column": "run", "where": ["a=1"], "map": {"ok": 1}, "seed": 3})
    ('--version-column', 'run', '--where', 'a=1', '--map', 'ok=1')
    """
    words, options = [], declared(DrawOptions)
    for name, value in given.items():
        # Each metric's own settings have no flag.
        if name not in _READING or name == "metrics":
            continue
        if isinstance(value, bool):
            words.append(flag(name) if value else options[name].opposite or "")
        elif name == "scale" and isinstance(value, list | tuple):
            words += ["--scale", "..".join(map(str, value))]
        else:
            words += flag_words(name, value)
    return tuple(filter(None, words))


def correcting_command(
    files: Sequence[str],
    flags: Sequence[str],
    pair: Sequence[str],
    labels: str,
    pairs: bool = False,
) -> str:
    """`pair` is the old and the new version, if there are just those and their order is known."""
    if len(pair) != 2:
        return shlex.join(["truegap", "score", *files, *flags, "--labels", labels])
    question, versions = (
        "side-by-side" if pairs else "compare",
        ["--old", pair[0], "--new", pair[1]],
    )
    return shlex.join(["truegap", question, *files, *flags, *versions, "--labels", labels])
