"""What a rater is shown of an answer: enough to judge or find it, and nothing of its version."""

import hashlib
import json
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import chain, count
from typing import Any

import polars as pl

from truegap.audit_file.identity import CODE_NAME, FIRST, SECOND, is_looked_up
from truegap.audit_file.store import Audit, Settings
from truegap.core.messages import InputError, Message, Note, Option, UserText, listing
from truegap.core.scores import TEXTS, Scores, answer_table, as_text
from truegap.render.answers import LONGEST, turns

# MERGED: A log's conversations as raters read them: all that was said, and no sign of whose it
# is.


MESSAGES = "messages"
Turn = dict[str, Any]
_SETTING = ("system", "developer")
_SAID = ("role", "content", "tool_calls", "function_call", "refusal")
# Their form tells the provider, and they differ in every run, so that no label would carry over.
_IDS = ("id", "tool_use_id", "call_id")


def says_more(text: str, answered: bool) -> bool:
    """Whether a conversation holds more than the question and, if that is `answered`, its answer.

    >>> plain = '[{"role": "user", "content": "Hi"}, {"role": "assistant", "content": "Hello"}]'
    >>> says_more(plain, answered=True), says_more(plain, answered=False)
    (False, True)
    """
    spoken = [turn for turn in turns(text) or () if turn["role"] not in _SETTING]
    if not answered:
        return bool(spoken) and spoken[-1]["role"] != "user"
    return len(spoken) > 2 or any(turn.get("tool_calls") for turn in spoken)


def blinded(cases: Sequence[str], texts: Iterable[str], asked: bool) -> list[str]:
    """The conversations without ids, and without any prompt that is not the same for all of a case.

    A prompt is a system message or, if the question is `asked` apart, all before the first reply.
    """
    read = [(text, [_said(turn) for turn in turns(text) or ()]) for text in texts]
    of_case: dict[str, list[list[Turn]]] = defaultdict(list)
    for case, (_, said) in zip(cases, read, strict=True):
        of_case[case].append(said)
    found = []
    for case, (text, said) in zip(cases, read, strict=True):
        replies = (at for at, turn in enumerate(said) if turn["role"] == "assistant")
        opening = next(replies, 0) if asked else 0
        kept = [
            turn
            for at, turn in enumerate(said)
            if (at >= opening and turn["role"] not in _SETTING)
            or all(turn in other for other in of_case[case])
        ]
        if said:
            found.append(json.dumps(kept, ensure_ascii=False))
        else:
            # It may be a conversation that was too long to read, with its prompts still in it.
            found.append(text if len(text) <= LONGEST else "(too long to show)")
    return found


def _said(turn: Turn) -> Turn:
    # A tool's name is part of the story; an assistant's is that of its model.
    keys = (*_SAID, "name") if turn["role"] in ("tool", "function") else _SAID
    kept = {key: _without_ids(turn[key]) for key in keys if turn.get(key) is not None}
    return {"role": None, "content": ""} | kept


def _without_ids(parts: Any) -> Any:
    if not isinstance(parts, list):
        return parts
    return [
        {key: value for key, value in part.items() if key not in _IDS}
        if isinstance(part, dict) and {"type", "function"} & part.keys()
        else part
        for part in parts
    ]


# MERGED: What a rater is shown of an answer: enough to judge or find it, and nothing of its
# version.


# Columns that say which answer is meant, and nothing of what it was.
_POINTERS = ("case", "version", "repeat")
# Unlike letters, these have no order, and are nobody's names for versions.
_CODE_NAMES = ("amber", "teal", "coral", "olive", "indigo", "slate", "ochre", "plum")


def shown_columns(
    scores: Scores, evidence: Sequence[str], last: Settings | None = None
) -> tuple[str, ...]:
    """The columns that a rater reads. Answers with no text are pointed to, to be looked up.

    Conversations are not added to what the `last` draw showed, or no label would carry over.
    """
    columns = {scores.column(name, Option("show")): name for name in evidence}
    if MESSAGES in columns or (
        (last is None or MESSAGES in last.shown)
        and _has_conversations(scores)
        and not _lacking(scores, MESSAGES)
    ):
        # Last, whether it was named or not, since the order is part of a draw.
        columns.pop(MESSAGES, None)
        columns[MESSAGES] = MESSAGES
    if "score" in columns:
        raise InputError("{} names the grader's score, which a rater must not see.", Option("show"))
    for column, name in columns.items():
        lacking = _lacking(scores, column)
        if column != MESSAGES and 0 < len(lacking) < len(scores.versions):
            raise InputError(
                "{} names {}, which is empty for {}, so it would tell raters the version. Fill it "
                "in, or leave it out.",
                Option("show"),
                UserText(name),
                listing(lacking),
            )
    texts = [name for name in TEXTS[:2] if len(_lacking(scores, name)) < len(scores.versions)]
    if FIRST in scores.frame:
        # With no text, a pair's columns hold its versions' names.
        texts += ["case"] if (scores.frame[SECOND] == scores.versions[0]).all() else []
        return (*texts, *(name for name in columns.values() if name not in texts), FIRST, SECOND)
    if not _lacking(scores, "answer"):
        if "version" in columns:
            raise InputError("{} names the version, which a rater must not see.", Option("show"))
        texts.append("answer")
    elif set(columns) <= {*_POINTERS, *texts}:
        return (*texts, *_pointers(scores, "version" in columns))
    return (*texts, *(name for column, name in columns.items() if column not in texts))


def evidence_in(shown: Sequence[str]) -> list[str]:
    """What --show must name for raters to see these columns again."""
    usual = (*TEXTS, "case", CODE_NAME, "repeat") if is_looked_up(shown) else TEXTS
    return [name for name in shown if name not in (*usual, FIRST, SECOND)]


def _lacking(scores: Scores, column: str) -> list[str]:
    """The versions that have no text at all in a column."""
    if column not in scores.frame:
        return list(scores.versions)
    filled = as_text(scores.frame[column]).str.strip_chars() != ""
    having = set(scores.frame["version"].filter(filled).unique())
    return [name for name in scores.versions if name not in having]


def _has_conversations(scores: Scores) -> bool:
    """Whether the question and the answer are not the whole story."""
    if MESSAGES not in scores.frame or FIRST in scores.frame:
        return False
    answered = not _lacking(scores, "answer")
    return any(says_more(text, answered) for text in as_text(scores.frame[MESSAGES].drop_nulls()))


def _pointers(scores: Scores, named: bool) -> list[str]:
    repeat = ["repeat"] if "repeat" in scores.frame else []
    answers = scores.frame.select("case", "version", *repeat)[answer_table(scores)["row"]]
    textless = "The results hold no text for their answers, and"
    if scores.keyed == "none":
        raise InputError(f'{textless} no ids to look them up by. Add a column "answer" or "case".')
    if answers.is_duplicated().any():
        raise InputError(
            f"{textless} a rater could not tell which of a case's answers to look up. Add a column "
            '"answer" or "repeat".'
        )
    if named:
        return ["case", "version", *repeat]
    return ["case", CODE_NAME, *repeat] if len(scores.versions) > 1 else ["case", *repeat]


def shown_texts(
    scores: Scores, shown: Sequence[str], rows: pl.Series, code_names: Mapping[str, str]
) -> Iterator[pl.Series]:
    """For each of `shown`, what a rater reads of the answers in `rows`."""
    frame = scores.frame
    for name in shown:
        if name == CODE_NAME:
            yield frame["version"].gather(rows).replace_strict(code_names)
        elif name in TEXTS[:2]:
            # If one version's file lacks the question, a blank would give that version away.
            cells = frame.select("case").with_columns(text=as_text(frame[name]).replace("", None))
            text = pl.col("text")
            yield as_text(cells.select(text.fill_null(text.max().over("case")))["text"][rows])
        elif name == MESSAGES and scores.find(name) == MESSAGES:
            cases, texts = frame["case"].gather(rows), as_text(frame[name].gather(rows))
            yield pl.Series(blinded(cases.to_list(), texts, "question" in shown), dtype=pl.String)
        else:
            yield as_text(frame[scores.column(name, Option("show"))].gather(rows))


def deal_code_names(
    scores: Scores, versions: Sequence[str], taken: Mapping[str, str]
) -> dict[str, str]:
    """Each version's code name. `taken` has the version behind each that is in use.

    They are dealt by a hash that takes in the scores, since the seed is usually 0 and known to all.
    """

    def lot(version: str) -> bytes:
        total = scores.frame.filter(version=version)["score"].sum()
        return hashlib.sha256(f"{version} {total:.6f}".encode()).digest()

    names = {version: name for name, version in taken.items()}
    more = (f"{name} {again}" for again in count(2) for name in _CODE_NAMES)
    free = (name for name in chain(_CODE_NAMES, more) if name not in taken)
    return {one: names.get(one) or next(free) for one in sorted(versions, key=lot)}


def code_names(audit: Audit) -> dict[str, str]:
    """The version behind each code name; none if raters are shown no code names."""
    query = """SELECT texts, swapped FROM picks JOIN items USING (item)
        WHERE (draw, version) = (?, ?) LIMIT 1"""
    names: dict[str, str] = {}
    for draw in (draw for draw in audit.draws if draw.looked_up):
        for version in draw.scored:
            for stored, swapped in audit.db.execute(query, [draw.number, version]):
                texts = json.loads(stored)
                if draw.pairs:
                    sides = (SECOND, FIRST) if swapped else (FIRST, SECOND)
                    names |= dict(zip(map(texts.get, sides), draw.versions, strict=True))
                elif CODE_NAME in texts:
                    names[texts[CODE_NAME]] = version
    return dict(sorted(names.items()))


def shown_notes(scores: Scores, settings: Settings) -> Iterator[Note]:
    if settings.pairs and settings.looked_up:
        yield Note(
            "no_answer_text",
            "The verdicts come with no text. To have raters read the answers in the sheet or on "
            'the page, add the columns "answer_a" and "answer_b", and draw again.',
        )
        return
    if len(settings.versions) > 1 and "version" in map(scores.find, settings.columns):
        yield Note("not_blind", "Raters will see each answer's version, which can sway them.")
    if _has_conversations(scores) and (silent := _lacking(scores, MESSAGES)):
        tells = Message(
            "The results hold no conversation for {}, so one tells the version.", listing(silent)
        )
        if MESSAGES in settings.shown:
            yield Note("not_blind", Message("{} That can sway raters.", tells))
        else:
            yield Note(
                "no_conversations",
                Message("{} To show them anyway, add {}.", tells, Option("show", "messages")),
            )
    if settings.looked_up:
        lacking = _lacking(scores, "answer")
        whose = Message(" of {}", listing(lacking)) if len(lacking) < len(scores.versions) else ""
        yield Note(
            "no_answer_text",
            Message(
                "The results hold no text for the answers{}. To have raters read them in the "
                'sheet or on the page, add a column "answer" and draw again.',
                whose,
            ),
        )
