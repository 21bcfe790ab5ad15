"""Options, written as the settings that would give them."""

import json
import re


def toml_key(name: str) -> str:
    """
    >>> print(toml_key("wer"), toml_key("scores.f1"))
    wer "scores.f1"
    """
    return name if re.fullmatch(r"[A-Za-z0-9_-]+", name) else toml_value(name)


def toml_value(value: object) -> str:
    """Text, numbers, switches and lists of them are written as in JSON."""
    return json.dumps(value, ensure_ascii=False, default=str).replace("\x7f", "\\u007f")
