"""A team's standing choices, from `[tool.truegap]` in the nearest pyproject.toml."""

import os
from pathlib import Path
from typing import Any

from truegap.errors import InputError, listing, quoted

READING = ("metric", "case_column", "version_column", "scale", "lower_is_better", "pair_by")
# Which functions and commands take each setting. Elsewhere the same flag can mean something else.
TAKEN_BY = {
    **dict.fromkeys(READING, ("score", "compare", "rank", "history", "describe", "audit", "plan")),
    "confidence": ("score", "compare", "rank", "history", "side-by-side", "audit", "plan"),
    "cluster": ("score", "compare", "rank", "history", "audit", "plan"),
    "missing": ("score", "compare", "rank", "history", "plan"),
    "by": ("score", "compare"),
    "weights": ("score", "compare"),
    "gap": ("compare",),
    "gate": ("compare",),
    "guard": ("compare",),
}


def settings_for(command: str, start: Path | None = None) -> dict[str, Any]:
    """The settings that apply to a command, as the keywords of its Python function."""
    folder = (start or Path.cwd()).resolve()
    paths = (place / "pyproject.toml" for place in (folder, *folder.parents))
    path = next((path for path in paths if path.is_file()), None)
    settings = {} if path is None else _read(path)
    return {key: value for key, value in settings.items() if command in TAKEN_BY[key]}


def _read(path: Path) -> dict[str, Any]:
    try:
        text = path.read_text(encoding="utf-8-sig")
        if "truegap" not in text:
            return {}
        import tomllib

        tools = tomllib.loads(text).get("tool")
    except (OSError, ValueError, RecursionError) as error:
        raise InputError(f"Cannot read the settings in {path}: {error}") from None
    table = tools.get("truegap", {}) if isinstance(tools, dict) else {}
    if not isinstance(table, dict):
        raise InputError(f"{path}: tool.truegap must be a table, as in [tool.truegap].")
    settings: dict[str, Any] = {}
    for typed, value in table.items():
        key = "guard" if typed == "guards" else typed.replace("-", "_")
        where = f"{path}: {quoted(typed)} in [tool.truegap]"
        if key not in TAKEN_BY:
            known = (name.replace("_", "-") for name in TAKEN_BY)
            raise InputError(f"{where} is not a setting. The settings are {listing(known, 20)}.")
        if key in settings:
            raise InputError(f"{where} is given twice, in two spellings.")
        settings[key] = _checked(key, value, where, path.parent)
    return settings


def _checked(key: str, value: object, where: str, folder: Path) -> object:
    if key == "lower_is_better":
        if not isinstance(value, bool):
            raise InputError(f"{where} must be true or false.")
        return value
    if key == "guard":
        guards = value if isinstance(value, list) else [value]
        if not all(isinstance(guard, str) for guard in guards):
            raise InputError(f'{where} must be a list such as ["cost:+10%"].')
        return tuple(guards)
    if key == "weights" and isinstance(value, dict):
        return ",".join(f"{name}={share}" for name, share in value.items())
    if isinstance(value, bool) or not isinstance(value, str | int | float):
        raise InputError(f"{where} must be text or a number, as its flag would be.")
    if key == "weights" and "=" not in str(value) and value != "equal":
        return os.path.relpath(folder / str(value))
    return str(value)
