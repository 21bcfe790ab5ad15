"""Cases on a page, each of which opens to show its answers side by side.

explorer.js filters and searches them.
"""

import json
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import TypeVar

from truegap.core.units import counted
from truegap.render.answers import answer, verbatim
from truegap.render.blocks import Answer, ChangedCase, Example, Examples, Explorer, Move, Score
from truegap.render.text import Element, clip, shared_start, tag

# A notebook has no search, and keeps every output in its file.
_CASES_IN_NOTEBOOK = 10
_EXAMPLE_LENGTH, _PREVIEW_LENGTH = 4000, 160
Row = TypeVar("Row")
# In characters. A page must stay small enough to send: the longest texts are cut until all fit.
_TEXT_BUDGET, _MAX_LENGTH, _MIN_LENGTH = 12_000_000, 20_000, 200
# Laying out Markdown is slow, so past this much the answers are shown as they were typed.
_MARKDOWN_BUDGET = 1_500_000
_MOST_ANSWERS = 20


@dataclass
class _Page:
    versions: tuple[str, str]
    metrics: list[str]
    tokens: dict[tuple[str, str], str]
    longest: int
    laid_out: int = field(default=0, init=False)

    def case(self, case: ChangedCase) -> Element:
        tokens = [self.tokens[group] for group in case.groups]
        for move in case.moves:
            metric = f"m{self.metrics.index(move.metric)}"
            tokens += [_kind(move), metric, metric + _kind(move)]
        kinds = (
            tag("span", kind, class_="tg-pill tg-bad" if kind == "broken" else "tg-pill tg-good")
            for kind in dict.fromkeys(map(_kind, case.moves))
        )
        people = tag("span", "people ", tag("b", " → ".join(case.labels))) if case.labels else None
        moves = tag(
            "span",
            people,
            *(self._move(move, bool(people)) for move in case.moves),
            class_="tg-marks",
        )
        kept = " ".join(dict.fromkeys(tokens))
        return _case_row(
            case.case, case.question, tag("span", *kinds), moves, *self._body(case), tokens=kept
        )

    def _move(self, move: Move, labelled: bool) -> Element:
        name = f"{move.metric} " if len(self.metrics) > 1 else "grader " if labelled else ""
        return tag("span", name, tag("b", f"{move.old} → {move.new}"))

    def _body(self, case: ChangedCase) -> Iterator[Element]:
        for heading, text in (("Question", case.question), ("Reference", case.reference)):
            if text:
                yield _panel(heading, self._text(text), shared=True)
        sides = case.old, case.new
        for name, answers, other in zip(self.versions, sides, sides[::-1], strict=True):
            tries = sum(len(reply.tries) for reply in answers)
            other_text = (other[0].text or "") if other else ""
            shown = [
                self._answer(reply, other_text, tries > 1) for reply in answers[:_MOST_ANSWERS]
            ]
            if rest := answers[_MOST_ANSWERS:]:
                heads = (self._head(reply, numbered=True) for reply in rest)
                shown += [
                    tag("p", "The other tries, without their text:", class_="tg-quiet"),
                    *heads,
                ]
            yield _panel(name, *shown)
        if case.groups:
            chips = (tag("span", f"{name} ", tag("b", choice)) for name, choice in case.groups)
            yield tag("p", *chips, class_="tg-groups")

    def _head(self, reply: Answer, numbered: bool) -> Element:
        word = "try" if len(reply.tries) == 1 else "tries"
        tries = tag("span", f"{word} {', '.join(map(str, reply.tries))}") if numbered else None
        return tag("p", *map(_score, reply.scores), tries, class_="tg-scores")

    def _answer(self, reply: Answer, other_text: str, numbered: bool) -> Element:
        parts = [self._head(reply, numbered)]
        if reply.text is not None:
            parts.append(tag("div", self._text(reply.text, other_text), class_="tg-said"))
        for heading, text in (("Error", reply.error), ("The judge's reason", reply.reason)):
            if text:
                shown = verbatim(clip(text, self.longest))
                parts.append(tag("div", tag("h4", heading), shown, class_="tg-aside"))
        if reply.messages:
            whole = answer(_clip_conversation(reply.messages, self.longest))
            parts.append(tag("details", tag("summary", "Conversation"), whole, class_="tg-aside"))
        return tag("div", *parts, class_="tg-try")

    def _text(self, text: str, other_text: str = "") -> Element:
        """The text as HTML. If it must be cut, the place where it leaves `other_text` is kept."""
        if len(text) > self.longest:
            text = clip(text, self.longest, shared_start(text, other_text))
        self.laid_out += len(text)
        return answer(text) if self.laid_out <= _MARKDOWN_BUDGET else verbatim(text)


def explorer(block: Explorer, whole: bool) -> Element | None:
    """The changed cases as HTML: all of them for a `whole` page, and a few for a notebook."""
    cases, total = block.load()
    if not cases:
        return None
    if not whole:
        cases = _sample(cases, [case.moves[0].broken for case in cases])
    metrics = list(dict.fromkeys(move.metric for case in cases for move in case.moves))
    choices = Counter(group for case in cases for group in dict.fromkeys(case.groups))
    tokens = {group: f"g{place}" for place, group in enumerate(choices)}
    page = _Page(block.versions, metrics, tokens, _length_limit(cases))
    filters = (
        [_change_buttons(cases), *_filter_menus(cases, metrics, choices, tokens)] if whole else []
    )
    return _case_section([page.case(case) for case in cases], total, filters)


def case_list(block: Examples, whole: bool) -> Element:
    """The examples as HTML: all of them for a `whole` page, and a few for a notebook."""
    rows = block.rows if whole else _sample(block.rows, [row.kind for row in block.rows])
    listed = [_example(row, block.columns) for row in rows]
    return _case_section(listed, block.total, ())


def _sample(rows: Sequence[Row], kinds: Sequence[object]) -> list[Row]:
    """A few of each kind: a list of broken cases alone would mislead."""
    seen: Counter[object] = Counter()
    chosen = []
    for row, kind in zip(rows, kinds, strict=True):
        seen[kind] += 1
        if seen[kind] <= _CASES_IN_NOTEBOOK // 2:
            chosen.append(row)
    return chosen


def _case_section(cases: Sequence[Element], total: int, filters: Iterable[Element]) -> Element:
    """The list of `cases`, out of `total`, with its search box and `filters`."""
    count = counted(total, "case")
    if total > len(cases):
        count = f"{len(cases):,} of {count} are listed"
    search = tag("input", type="search", placeholder="Search the cases", aria_label="Search")
    return tag(
        "div",
        # The script shows the tools, so they never appear where they would do nothing.
        tag("div", search, *filters, class_="tg-tools", hidden=""),
        tag("p", count, role="status", class_="tg-quiet", data_total=total),
        tag("div", *cases, class_="tg-list"),
        tag("button", type="button", class_="tg-more", hidden=""),
        class_="tg-cases",
    )


def _case_row(
    case: str, question: str, before: Element, after: Element, *body: Element, tokens: str = ""
) -> Element:
    """One collapsible case. `before` and `after` flank its id, and filters match its `tokens`."""
    gist = "" if question.strip() == case else " ".join(question[:_PREVIEW_LENGTH].split())
    name = tag("span", tag("b", case, class_="tg-id"), " ", tag("bdi", gist), class_="tg-gist")
    head = tag("summary", before, name, after)
    return tag("details", head, tag("div", *body), class_="tg-case", data_is=tokens or None)


def _panel(heading: str, *content: Element, shared: bool = False) -> Element:
    """A headed box within a case, which spans both versions if it is `shared`."""
    return tag("div", tag("h3", heading), *content, class_="tg-shared" if shared else "tg-side")


def _kind(move: Move) -> str:
    return "broken" if move.broken else "fixed"


def _change_buttons(cases: Sequence[ChangedCase]) -> Element:
    counts = Counter(kind for case in cases for kind in {"", *map(_kind, case.moves)})
    buttons = (
        tag(
            "button",
            f"{kind.title() or 'All'} ",
            tag("span", f"{counts[kind]:,}"),
            type="button",
            value=kind,
        )
        for kind in ("", "broken", "fixed")
    )
    return tag("div", *buttons, class_="tg-kinds", role="group", aria_label="Change")


def _filter_menus(
    cases: Sequence[ChangedCase],
    metrics: list[str],
    choices: Counter[tuple[str, str]],
    tokens: dict[tuple[str, str], str],
) -> Iterator[Element]:
    def select(name: str, options: Iterable[tuple[str, str, int]], kind: str) -> Element:
        listed = (tag("option", f"{text} ({n:,})", value=token) for token, text, n in options)
        box = tag("select", tag("option", "any", value=""), *listed, name=kind, aria_label=name)
        return tag("label", tag("span", name), box)

    if len(metrics) > 1:
        moved = Counter(move.metric for case in cases for move in case.moves)
        named = ((f"m{place}", name, moved[name]) for place, name in enumerate(metrics))
        yield select("Metric", named, "metric")
    for place, name in enumerate(dict.fromkeys(name for name, _ in choices)):
        members = sorted(group for group in choices if group[0] == name)
        yield select(
            name, ((tokens[group], group[1], choices[group]) for group in members), f"f{place}"
        )


def _length_limit(cases: Sequence[ChangedCase]) -> int:
    """The length to which texts must be cut for all of them to fit."""
    sizes = [len(text) for case in cases for text in (case.question, case.reference)]
    for reply in (reply for case in cases for side in (case.old, case.new) for reply in side):
        sizes += map(len, (reply.text or "", reply.messages, reply.reason, reply.error))
    room = _TEXT_BUDGET
    for place, size in enumerate(sorted(sizes)):
        if (share := room // (len(sizes) - place)) < min(size, _MAX_LENGTH):
            return max(share, _MIN_LENGTH)
        room -= min(size, _MAX_LENGTH)
    return _MAX_LENGTH


def _score(score: Score) -> Element:
    tone = {True: "good", False: "bad", None: "ink"}[score.good]
    text = f"{score.name}: {score.text}" if score.name else score.text
    return tag("span", text, class_=f"tg-pill tg-{tone}")


def _clip_conversation(messages: str, most: int) -> str:
    """A long conversation keeps its first and last turns, and the ends of each."""
    if len(messages) <= most:
        return messages
    try:
        turns = [dict(turn) for turn in json.loads(messages)]
    except (ValueError, TypeError, RecursionError):
        return clip(messages, most)
    if len(turns) > 2 * (ends := max(most // (2 * _MIN_LENGTH), 1)):
        gap = {"role": "…", "content": f"[… {len(turns) - 2 * ends:,} turns left out …]"}
        turns[ends:-ends] = [gap]
    each = max(most // max(len(turns), 1), _MIN_LENGTH)
    for turn in turns:
        for key, value in turn.items():
            text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
            turn[key] = clip(text, each) if len(text) > each else value
    return json.dumps(turns)


def _example(row: Example, columns: tuple[str, ...]) -> Element:
    marks = (
        tag("span", f"{column} ", tag("b", mark), " ")
        for column, mark in zip(columns, row.marks, strict=True)
    )
    texts = [("Question", row.question), *row.texts] if row.question else row.texts
    panels = (
        _panel(name, answer(clip(text, _EXAMPLE_LENGTH)), shared=True) for name, text in texts
    )
    kind = tag("span", row.kind, class_=f"tg-pill tg-{row.tone}")
    return _case_row(row.case, row.question, kind, tag("span", *marks, class_="tg-marks"), *panels)
