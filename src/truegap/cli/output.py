"""Showing a result: as terminal text, JSON, Markdown or a page."""

import json
import os
import shlex
import shutil
import sys
from collections.abc import Callable, Iterable
from functools import wraps
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from truegap.cli.main import GATE_FAILED, discard_output
from truegap.cli.options import given, together
from truegap.errors import InputError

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
        result = command(**given(flags))
        if html is not None:
            result.save_html(html, not no_text, shlex.join(["truegap", *sys.argv[1:]]))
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
