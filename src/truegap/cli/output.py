"""Showing a result: as terminal text, JSON, Markdown or a page."""

import json
import os
import shlex
import shutil
import sys
from collections.abc import Callable, Iterable, Mapping
from functools import wraps
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click
from click.core import ParameterSource

from truegap.cli.main import GATE_FAILED, discard_output
from truegap.cli.options import given, together
from truegap.errors import InputError
from truegap.render.text import visible

if TYPE_CHECKING:
    from truegap.render.blocks import Block
    from truegap.results.base import Result

_ASCII = str.maketrans(
    {**dict(zip("─├┤┼│●█−×…", "-[]+|o#-x~", strict=True)), "±": "+/-", "→": "->"}
)
_flags = together(
    click.option("--json", "as_json", is_flag=True, help="Print JSON."),
    click.option("--markdown", is_flag=True, help="Print a summary for a pull request."),
    click.option("--html", type=click.Path(), metavar="FILE", help="Also write a report."),
    click.option("--no-text", is_flag=True, help="Leave questions and answers out of the output."),
)


def shows_result(command: Callable[..., "Result"]) -> Callable[..., None]:
    """Add the output flags to a command that returns a result, and pass on the flags given."""

    @_flags
    @wraps(command)
    def run(as_json: bool, markdown: bool, html: str | None, no_text: bool, **flags: Any) -> None:
        if as_json and markdown:
            raise InputError("--json and --markdown both print to standard output. Choose one.")
        if html is not None:
            refuse_overwriting(html, flags.values())
        if settings := _from_settings(given(flags)):
            click.echo(visible(f"From pyproject.toml: {shlex.join(settings)}"), err=True)
        result = command(**given(flags))
        if html is not None:
            result.save_html(html, not no_text, shlex.join(["truegap", *sys.argv[1:], *settings]))
            click.echo(f"Wrote {click.format_filename(html)}", err=True)
        if as_json:
            say(json.dumps(result.to_dict(), indent=2, allow_nan=False))
        elif markdown:
            say(result.to_markdown(not no_text))
        else:
            show(result.blocks(not no_text))
        if not result.passed:
            sys.exit(GATE_FAILED)

    return run


def _from_settings(flags: Mapping[str, Any]) -> list[str]:
    """The flags that the team's settings filled in, as they would be typed."""
    context, words = click.get_current_context(), []
    for option in context.command.params:
        name = option.name or ""
        if name in flags and context.get_parameter_source(name) is ParameterSource.DEFAULT_MAP:
            value = flags[name]
            if isinstance(value, bool):
                words.append((option.opts if value else option.secondary_opts)[0])
            else:
                values = value if isinstance(value, tuple) else [value]
                words += [word for one in values for word in (option.opts[0], one)]
    return words


def refuse_overwriting(target: str, values: Iterable[object]) -> None:
    """An output must not take the place of a file that another flag names."""
    names = [name for value in values for name in (value if isinstance(value, tuple) else [value])]
    if os.path.isfile(target) and any(  # noqa: PTH113 (Path raises on a name that is too long)
        isinstance(name, str) and os.path.isfile(name) and Path(name).samefile(target)  # noqa: PTH113
        for name in names
    ):
        raise InputError(f"{target} is one of the inputs, and would be lost. Choose another name.")


def show(blocks: Iterable["Block"]) -> None:
    """Print blocks as terminal text."""
    from truegap.render.terminal import to_text

    colour = sys.stdout.isatty() and not os.environ.get("NO_COLOR")
    colour = colour and os.environ.get("TERM") != "dumb"
    say(to_text(blocks, shutil.get_terminal_size().columns, colour))


def say(text: str) -> None:
    """Print to standard output, in whatever it can encode."""
    encoding = sys.stdout.encoding or "utf-8"
    if not encoding.lower().startswith("utf"):
        text = text.translate(_ASCII)
    try:
        click.echo(text.encode(encoding, "backslashreplace").decode(encoding))
    except BrokenPipeError:
        raise
    except OSError as error:
        discard_output()
        raise InputError(f"Cannot write the output: {error.strerror}.") from error
