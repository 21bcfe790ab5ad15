"""The `truegap` command: its list of commands, and its exit codes."""

import gc
import sys
import traceback
from typing import Any

import click

from truegap.cli import commands
from truegap.cli.commands import examples
from truegap.cli.demo import demo
from truegap.cli.output import discard_output
from truegap.core.messages import InputError
from truegap.render.text import visible

BAD_INPUT, CRASHED, INTERRUPTED, PIPE_CLOSED = 2, 3, 130, 141


class _OrderedGroup(click.Group):
    """A group whose help lists its commands as declared, and not alphabetically."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(self.commands)


class _MainGroup(_OrderedGroup):
    """The top-level group, which turns each kind of exception into its exit code."""

    def invoke(self, ctx: click.Context) -> Any:
        # click would exit 1 for most of these, which means that a gate failed.
        try:
            return super().invoke(ctx)
        except (click.UsageError, click.exceptions.Exit, SystemExit):
            raise
        except (InputError, click.ClickException) as error:
            _stop(error.message, BAD_INPUT)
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


def _stop(message: str, code: int) -> None:
    click.echo("\n".join(map(visible, message.split("\n"))), err=True)
    sys.exit(code)


_audit = _OrderedGroup(
    "audit",
    commands.AUDIT_STEPS,
    help="Can I trust the grader? Check it against a few labels from people.",
    epilog=examples(
        [
            "truegap audit draw results.csv --old v1 --new v3 --cases 200 --out audit.db",
            "truegap audit label audit.db --rater NAME",
            "truegap audit report audit.db",
            "truegap compare results.csv --old v1 --new v3 --labels audit.db",
        ]
    ),
)


@click.group(
    cls=_MainGroup,
    commands=[
        commands.compare,
        commands.score,
        commands.plan,
        _audit,
        commands.rank,
        commands.history,
        commands.side_by_side,
        commands.describe,
        commands.calculator,
        demo,
    ],
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
    epilog="\b\nExample:\n  truegap compare old.csv new.csv\n\n"
    "Exit codes: 0 done, 1 the gate failed, 2 bad input or usage, 3 a fault in truegap.",
)
@click.version_option(package_name="truegap")
@click.option("--no-settings", is_flag=True, help="Ignore [tool.truegap] in pyproject.toml.")
def main(no_settings: bool) -> None:
    """Is the change to your LLM system really better? Better, worse or not proven."""
    # Loading numpy and polars makes many objects and no garbage, so collect less often.
    gc.set_threshold(200_000)
