"""`truegap demo`."""

import os
import shlex
from collections.abc import Iterator
from itertools import chain, count
from pathlib import Path

import click

import truegap
from truegap.cli.flags import examples
from truegap.cli.output import show
from truegap.errors import InputError
from truegap.files import write_text
from truegap.questions import demo as made_up
from truegap.render.blocks import Block, Command, Heading, Headline, Intervals, Text
from truegap.results.comparison import Comparison


@click.command(epilog=examples(["truegap demo"]))
@click.option(
    "--out",
    metavar="FOLDER",
    default="truegap-demo",
    show_default=True,
    help="A new folder for the data and the report. A number is added if the name is taken.",
)
def demo(out: str) -> None:
    """See two gains that are not real, on made-up data."""
    folder = _new_folder(Path(out))
    show([*_luck(folder), *_padding(folder)])


def _new_folder(wanted: Path) -> Path:
    numbered = (wanted.parent / f"{wanted.name or 'truegap-demo'}-{n}" for n in count(2))
    folder = next(name for name in chain([wanted], numbered) if not os.path.lexists(name))
    try:
        folder.mkdir(parents=True)
    except OSError as error:
        raise InputError(
            f"Cannot make the folder {folder}: {error.strerror}. Name another with --out."
        ) from None
    return folder


def _luck(folder: Path) -> Iterator[Block]:
    write_text(path := folder / "luck.csv", made_up.luck())
    result = truegap.compare(path, old="v1", new="v2")
    assert isinstance(result, Comparison)
    unit = result.metric.unit
    yield Heading("1. A gain that is luck (made-up data)")
    yield Text(
        f"You change a prompt, and the score on {result.cases} cases goes from "
        f"{unit.score(result.old.score.estimate)} to {unit.score(result.new.score.estimate)}. "
        "Should you ship it?"
    )
    yield Command(_command(path, "--old", "v1", "--new", "v2"))
    yield from _verdict(result.blocks())
    yield Text(
        f"v2 fixed {result.fixed} cases and broke {result.broken}, a split that chance often "
        f"gives: this eval reliably shows only gaps of about {unit.size(result.detectable)}. "
        f"In truth, both versions were made to be right {made_up.RIGHT:.0%} of the time."
    )


def _padding(folder: Path) -> Iterator[Block]:
    write_text(path := folder / "long.csv", made_up.padding())
    graded = truegap.compare(path, old="short", new="long")
    corrected = truegap.compare(path, old="short", new="long", labels="label")
    command = _command(path, "--old", "short", "--new", "long", "--labels", "label")
    corrected.save_html(report := folder / "report.html", command=command)
    yield Heading("2. A gain that is the grader's taste for long answers (made-up data)")
    yield Text(f"Next you ask for longer answers. An LLM grades {graded.cases} cases, and says:")
    yield graded.blocks()[0]
    yield Text(
        f"Luck cannot explain that. Now check the grader on {made_up.LABELLED} random cases:"
    )
    yield Command(command)
    yield from _verdict(corrected.blocks())
    yield Text(
        "The grader passes wrong answers that sound thorough. In truth, these two versions were "
        "also made equally good."
    )
    yield Heading("Next")
    yield Text(f"Read the answers in {report}. Then try your own results:")
    yield Command("truegap compare old.csv new.csv")


def _command(path: Path, *flags: str) -> str:
    return shlex.join(["truegap", "compare", str(path), *flags])


def _verdict(blocks: list[Block]) -> Iterator[Block]:
    """The decision and its picture."""
    for kind in (Headline, Intervals):
        yield next(block for block in blocks if isinstance(block, kind))
