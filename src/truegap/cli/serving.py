"""Flags of the commands that serve a page."""

import sys
from collections.abc import Callable
from typing import Any

import click

from truegap.cli.options import together


def serving(port: int) -> Callable[[Any], Any]:
    """`--port`, with this default, and `--open/--no-open`: the arguments `port` and `browser`."""
    return together(
        click.option(
            "--port",
            type=click.IntRange(0, 65535),
            default=port,
            metavar="N",
            help=f"On this machine only; 0 is any free port. [default: {port}]",
        ),
        click.option(
            "--open/--no-open",
            "browser",
            default=lambda: sys.stdout.isatty(),
            help="Open the page in a browser. [default: when run in a terminal]",
        ),
    )
