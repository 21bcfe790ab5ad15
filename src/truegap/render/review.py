"""A queue of cases on a page, for a person to keep or exclude one by one.

review.js remembers the decisions and saves the list. Without it, every case can still be read.
"""

from collections import Counter
from collections.abc import Iterator
from hashlib import sha256

from truegap.render.answers import verbatim
from truegap.render.blocks import GivenAnswer, QueuedCase, ReviewQueue
from truegap.render.text import Element, tag

_CASES_IN_NOTEBOOK, _VERSIONS_NAMED = 10, 4
_HELP = (
    "Correct a faulty reference in your data set if you can. Mark here the cases to leave out, and "
    "save the list. Keys: j and k move, x excludes, s keeps, and u undoes."
)


def review_queue(block: ReviewQueue, whole: bool) -> Element:
    """The queue as HTML. Unless the page is `whole`, it has the first cases, only to be read."""
    if not whole:
        cases = (_case(case, None) for case in block.cases[:_CASES_IN_NOTEBOOK])
        return tag("ol", *cases, class_="tg-queue")
    counts = Counter(kind for case in block.cases for kind in case.kinds)
    kinds = (tag("option", f"{kind} ({count:,})", value=kind) for kind, count in counts.items())
    tools = tag(
        "div",
        tag("select", *kinds, tag("option", "All", value=""), aria_label="Cases to show"),
        tag("span", role="status"),
        tag("button", "Save the list", type="button", class_="tg-save"),
        class_="tg-bar",
    )
    use = tag(
        "p",
        "Then add ",
        tag("code", "--exclude exclude.txt", class_="tg-whole"),
        " to any truegap command.",
        f" The list includes the {len(block.excluded):,} that you had already excluded."
        if block.excluded
        else None,
        class_="tg-quiet",
    )
    # Decisions belong to these cases, whatever the page's file is called.
    identity = sha256(repr(sorted(case.line for case in block.cases)).encode()).hexdigest()[:16]
    return tag(
        "div",
        tag("p", _HELP, class_="tg-help"),
        use,
        tools,
        tag("ol", *(_case(case, at) for at, case in enumerate(block.cases)), class_="tg-queue"),
        *(tag("input", type="hidden", value=line) for line in block.excluded),
        class_="tg-review",
        data_key=identity,
    )


def _case(case: QueuedCase, place: int | None) -> Element:
    texts = (("Question", case.question), ("Reference", case.reference))
    return tag(
        "li",
        tag("h3", tag("bdi", case.case)),
        tag("p", case.reason),
        *(tag("div", tag("h4", name), verbatim(text)) for name, text in texts if text),
        tag("ul", *map(_answer, case.answers)),
        None if place is None else tag("fieldset", *_choices(case, place)),
        data_line=case.line,
        data_kinds="|".join(case.kinds),
        tabindex=None if place is None else -1,
    )


def _choices(case: QueuedCase, place: int) -> Iterator[Element]:
    yield tag("legend", f"Decision on {case.case}")
    for value in ("keep", "exclude"):
        choice = tag("input", type="radio", name=f"case-{place}", value=value, autocomplete="off")
        yield tag("label", choice, value.title())


def _answer(answer: GivenAnswer) -> Element:
    tone = {True: "tg-good", False: "tg-bad", None: "tg-ink"}[answer.good]
    names = ", ".join(answer.versions[:_VERSIONS_NAMED])
    if more := len(answer.versions[_VERSIONS_NAMED:]):
        names += f" and {more:,} more"
    return tag(
        "li",
        tag("span", answer.score, class_=f"tg-pill {tone}"),
        tag(
            "div",
            verbatim(answer.text) if answer.text else None,
            tag("span", names, class_="tg-quiet"),
        ),
    )
