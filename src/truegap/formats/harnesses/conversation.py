"""What was said in a case: its question, its whole conversation, and the judge's reasons."""

from collections.abc import Iterable, Mapping
from typing import Any, TypeGuard

from truegap.formats.harnesses.log import digest
from truegap.formats.records import text

_SETTING = ("system", "developer")


def is_chat(prompt: Any) -> TypeGuard[list[dict[str, Any]]]:
    return isinstance(prompt, list) and all(isinstance(turn, dict) for turn in prompt)


def asked(prompt: Any) -> str | None:
    """The question in a prompt or a chat. A system message belongs to the version, not the case."""
    if not is_chat(prompt):
        return text(prompt)
    turns = [turn for turn in prompt if turn.get("role") not in _SETTING] or prompt
    if len(turns) == 1:
        return said(turns[0].get("content", turns[0]))
    return "\n\n".join(f"{turn.get('role')}: {said(turn.get('content', turn))}" for turn in turns)


def said(content: Any) -> str:
    """The text of a message, which may come in parts."""
    if not isinstance(content, list):
        return text(content) or ""
    return "\n".join(
        part["text"] if isinstance(part, dict) and "text" in part else f"[media {digest(part)}]"
        for part in content
    )


def conversation(turns: Any) -> list[dict[str, Any]] | None:
    """Messages in OpenAI's chat shape, or None if they are only a question and its answer."""
    if not is_chat(turns):
        return None
    spoken = [turn for turn in turns if turn.get("role") not in _SETTING]
    if len(spoken) <= 2 and not any(turn.get("tool_calls") for turn in spoken):
        return None
    return [_message(turn) for turn in turns]


def _message(turn: dict[str, Any]) -> dict[str, Any]:
    message = {"role": turn.get("role"), "content": said(turn.get("content"))}
    message |= {key: turn[key] for key in ("name", "tool_call_id", "tool_calls") if turn.get(key)}
    return message


def tool_call(name: object, arguments: object, call_id: object = None) -> dict[str, Any]:
    call = {"type": "function", "function": {"name": name, "arguments": text(arguments or {})}}
    return call if call_id is None else {"id": call_id, **call}


def reasons(given: Mapping[str, Any] | Iterable[tuple[str, Any]]) -> str | None:
    r"""The judges' reasons for one answer, each under its metric's name if there are several.

    >>> reasons({"tone": "Rude.", "facts": None})
    'tone: Rude.'
    >>> reasons({"tone": "Rude."})
    'Rude.'
    """
    pairs = list(given.items() if isinstance(given, Mapping) else given)
    if len(pairs) == 1:
        return text(pairs[0][1]) or None
    return "\n".join(f"{name}: {text(reason)}" for name, reason in pairs if reason) or None
