"""How the command shows a result. In Python, the result's own methods do that."""

from typing import Annotated, TypedDict

from truegap.spec.options.option import Option


class OutputOptions(TypedDict, total=False):
    json: Annotated[bool, Option("Print JSON.")]
    markdown: Annotated[bool, Option("Print a summary for a pull request.")]
    html: Annotated[str, Option("Also write a report.", "FILE")]
    no_text: Annotated[bool, Option("Leave questions, answers and reasons out of the output.")]


class ServingOptions(TypedDict, total=False):
    port: Annotated[int, Option("On this machine only; 0 is any free port.", "N")]
    open: Annotated[
        bool,
        Option(
            "Open the page in a browser. [default: when run in a terminal]", opposite="--no-open"
        ),
    ]
