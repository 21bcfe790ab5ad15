"""The `truegap` command: its list of commands, and its exit codes."""

import os
import sys
import traceback
from importlib import import_module
from itertools import pairwise
from typing import Any

import click

from truegap.errors import InputError
from truegap.render.text import visible
from truegap.settings import settings_for

COMMANDS = (
    "compare",
    "score",
    "plan",
    "audit",
    "rank",
    "history",
    "side-by-side",
    "describe",
    "calculator",
    "demo",
)
# click keeps the last of a repeated flag, but whoever repeats one of these expects both to count.
_ONCE = ("--gate", "--by", "--cluster", "--metric", "--labels", "--weights", "--old", "--new")
GATE_FAILED, BAD_INPUT, CRASHED, INTERRUPTED, PIPE_CLOSED = 1, 2, 3, 130, 141


class _Commands(click.Group):
    """Loads one command when it is called. A command's file imports its analysis only to run."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in COMMANDS:
            return None
        name = cmd_name.replace("-", "_")
        command: click.Command = getattr(import_module(f"truegap.cli.{name}"), name)
        return command

    def resolve_command(
        self, ctx: click.Context, args: list[str]
    ) -> tuple[str | None, click.Command | None, list[str]]:
        words = [
            part for word in args for part in (word.split("=", 1) if word[:2] == "--" else [word])
        ]
        for flag in _ONCE:
            if len({value for word, value in pairwise(words) if word == flag}) > 1:
                raise InputError(f"{flag} is given twice, and takes only one value. Choose one.")
        return super().resolve_command(ctx, args)

    def invoke(self, ctx: click.Context) -> Any:
        # click would exit 1 for most of these, which means that a gate failed.
        try:
            return super().invoke(ctx)
        except (click.UsageError, click.exceptions.Exit, SystemExit):
            raise
        except (InputError, click.ClickException) as error:
            _stop(str(error), BAD_INPUT)
        except (KeyboardInterrupt, click.Abort):
            _stop("Interrupted.", INTERRUPTED)
        except BrokenPipeError:
            discard_output()
            sys.exit(PIPE_CLOSED)
        except MemoryError:
            _stop("There is not enough memory for this input.", BAD_INPUT)
        except BaseException:
            _stop(
                f"{traceback.format_exc()}This is a fault in truegap, not in your input.", CRASHED
            )


def discard_output() -> None:
    """Python flushes standard output again as it exits, and would fail a second time."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


def _stop(message: str, code: int) -> None:
    click.echo("\n".join(map(visible, message.split("\n"))), err=True)
    sys.exit(code)


@click.group(
    cls=_Commands,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
    epilog="\b\nExample:\n  truegap compare old.csv new.csv\n\n"
    "Exit codes: 0 done, 1 the gate failed, 2 bad input or usage, 3 a fault in truegap.",
)
@click.version_option(package_name="truegap")
@click.option("--no-settings", is_flag=True, help="Ignore [tool.truegap] in pyproject.toml.")
@click.pass_context
def main(ctx: click.Context, no_settings: bool) -> None:
    """Is the change to your LLM system really better? Better, worse or not proven."""
    if no_settings or (name := ctx.invoked_subcommand) is None:
        return
    settings = settings_for(name)
    # The commands of `audit` are one level further down.
    inner = getattr(main.get_command(ctx, name), "commands", None)
    ctx.default_map = {name: dict.fromkeys(inner, settings) if inner else settings}
