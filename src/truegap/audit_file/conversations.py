"""A log's conversations as raters read them: all that was said, and no sign of whose it is."""

import json
from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import Any

from truegap.render.answers import LONGEST, turns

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
