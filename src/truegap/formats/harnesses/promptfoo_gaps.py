"""What some promptfoo logs leave out of their rows, found again elsewhere in the log."""

import re
from typing import Any

from truegap.core.messages import InputError
from truegap.formats.harnesses.log import Log, digest
from truegap.formats.json_stream import JsonStream
from truegap.formats.source import Source

_VARIABLE = re.compile(r"\{\{\s*(\w+)\s*\}\}")


class OlderLayout:
    """In `results.version` 2, only the table has the tests and the order of the versions."""

    def __init__(self, source: Source) -> None:
        stream = JsonStream(source)
        header: dict[str, Any] = {}
        with Log(source, "promptfoo").reading(lambda: stream.where):
            self._tests: dict[str, dict[str, Any]] = {}
            for line in stream.records(["results.table.body"], ["results.table.head"], header):
                test = line.get("test") or {}
                key = digest(test.get("vars") or {})
                # Where two tests have the same variables, a row could be that of either.
                self._tests[key] = test if self._tests.get(key, test) == test else {}
            prompts = header.get("results.table.head", {}).get("prompts", ())
            columns = [(prompt.get("provider"), _label(prompt)) for prompt in prompts]
            self._places = {column: place for place, column in enumerate(columns)}
        if len(self._places) < len(columns):
            raise InputError(
                f"{source.name} has two versions with the same provider and prompt, and its rows "
                "do not say which is which. Give each provider a label, and run it again."
            )

    def completed(self, row: dict[str, Any]) -> dict[str, Any]:
        provider, label = row["provider"], _label(row["prompt"])
        column = (provider.get("label") or provider["id"], label)
        variables = row.get("vars") or {}
        return row | {
            "promptIdx": self._places.setdefault(column, len(self._places)),
            "prompt": {**row["prompt"], "label": label},
            "testCase": {**self._tests.get(digest(variables), {}), "vars": variables},
        }


def _label(prompt: dict[str, Any]) -> Any:
    return prompt.get("label") or prompt.get("display")


def variables_of(row: dict[str, Any], template: str | None) -> dict[str, Any]:
    """A test's variables. If they were stripped, the prompt that was sent still holds them."""
    test = row.get("testCase") or {}
    if (variables := test.get("vars") or row.get("vars")) or "vars" in test:
        return variables or {}
    sent = row["prompt"].get("raw")
    if not sent or sent == "[prompt stripped]":
        return {}
    filled = _filled_in(template or row["prompt"]["label"], sent)
    return {"prompt": sent} if filled is None else filled


def _filled_in(template: str, sent: str) -> dict[str, str] | None:
    """What took the place of each variable, which is the same under any version's prompt.

    >>> _filled_in("Say {{ word }} in {{language}}.", "Say yes in French.")
    {'word': 'yes', 'language': 'French'}
    """
    start, *parts = _VARIABLE.split(template)
    if not parts or not (sent.startswith(start) and sent.endswith(parts[-1])):
        return {} if sent == template else None
    rest, values = sent.removeprefix(start).removesuffix(parts[-1]), {}
    for name, after in zip(parts[:-2:2], parts[1:-2:2], strict=True):
        if not after or after not in rest:
            return None
        values[name], _, rest = rest.partition(after)
    return {**values, parts[-2]: rest}
