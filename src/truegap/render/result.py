"""What every result can do: print, convert to JSON, and show as a page."""

import os
import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field, fields, is_dataclass
from inspect import get_annotations
from math import isfinite
from pathlib import Path
from typing import TYPE_CHECKING, Any

from truegap.core.messages import InputError, Note
from truegap.core.private import Texts
from truegap.core.run import Input
from truegap.render.blocks import Block, Headline, Overview, Text, without_text
from truegap.render.phrases import DO_NOT_SHIP, SHIP, Measured, subject
from truegap.render.terminal import to_text

if TYPE_CHECKING:
    import polars as pl

    from truegap.core.files import FileName
    from truegap.render.privacy import Hider

# Field metadata for what only the display needs: `field(metadata=HIDDEN)` stays out of the JSON.
HIDDEN = {"hidden": True}


@dataclass(frozen=True, kw_only=True)
class Section:
    """An optional part of a result, such as its slices. Its notes join those of the result."""

    notes: tuple[Note, ...] = field(default=(), metadata=HIDDEN)

    def blocks(self) -> Iterable[Block]:
        raise NotImplementedError

    def objections(self) -> Iterable[str]:
        """Sentences that say why this part fails any gate; none if it does not."""
        return ()


@dataclass(frozen=True, kw_only=True, repr=False)
class Result:
    """Subclasses are dataclasses with `repr=False`, and their fields are their JSON."""

    notes: tuple[Note, ...] = ()
    inputs: tuple[Input, ...] = ()
    call: str | None = field(default=None, metadata=HIDDEN, compare=False)
    texts: tuple[Texts, ...] = field(default=(), metadata=HIDDEN, compare=False)

    def body(self) -> Iterable[Block]:
        """The decision, then the evidence, then the next step."""
        raise NotImplementedError

    def small_print(self) -> Iterable[str]:
        """Sentences on the method and the seed."""
        return ()

    def frame_rows(self) -> Iterable[object]:
        """The rows of `to_frame()`, as dataclasses or dicts, in a result that holds a table."""
        raise TypeError(f"A {type(self).__name__} holds no table: use .to_dict().")

    @property
    def passed(self) -> bool:
        """False if there was a gate, and it failed."""
        return True

    def blocks(self, text: bool = True) -> list[Block]:
        """Everything to show. `text=False` leaves out questions, answers and reasons."""
        if not text:
            return list(without_text(self._hider().result(self).blocks()))
        footer = " ".join([*_readings(self.inputs), *self.small_print()])
        blocks = [*sorted(self.body(), key=_follows_the_gate), *self.notes]
        if footer:
            blocks.append(Text(footer, quiet=True))
        return blocks

    def _hider(self) -> "Hider":
        from truegap.render.privacy import Hider

        return Hider(self.texts)

    def _default_overview(self) -> Overview:
        """What a page says first of a result that has no overview of its own."""
        title = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", type(self).__name__).capitalize()
        metric, advice = getattr(self, "metric", None), ""
        if getattr(self, "gate", None):
            advice = SHIP if self.passed else DO_NOT_SHIP
        return Overview(title, advice, subject(metric) if isinstance(metric, Measured) else "")

    def to_dict(self, text: bool = True) -> dict[str, Any]:
        """What `--json` prints."""
        found: dict[str, Any] = plain(self if text else self._hider().result(self))
        # A result's own fields come before those that it inherits.
        order = (key for kind in type(self).__mro__ for key in get_annotations(kind))
        return {key: found[key] for key in order if key in found}

    def to_frame(self) -> "pl.DataFrame":
        """The result's table, as a Polars frame. `gap` comes with `gap_low` and `gap_high`."""
        import polars as pl

        rows = [dict(_cells(plain(row))) for row in self.frame_rows()]
        return pl.DataFrame(rows, infer_schema_length=None)

    def to_markdown(self, text: bool = True) -> str:
        """A compact summary, for a pull request."""
        from truegap.render.markdown import to_markdown

        return to_markdown(self.blocks(text))

    def to_html(self, text: bool = True, command: str | None = None) -> str:
        """The whole report, as one page that needs no other file."""
        from truegap.render.html import to_page

        inputs = [(source.name, source.format, source.sha256) for source in self.inputs]
        blocks, command = self.blocks(text), command or self.call
        if command and not text:
            command = self._hider().command(command)
        return to_page(blocks, inputs, command, self._default_overview())

    def save_html(self, path: "FileName", text: bool = True, command: str | None = None) -> None:
        """Write the report. It may replace a page, but no other file: that could hold labels."""
        from truegap.core.files import write_text

        kept = os.path.isfile(path) and Path(path).stat().st_size  # noqa: PTH113 (Path raises on long names)
        if kept and Path(path).suffix.lower() not in (".html", ".htm"):
            raise InputError(f"{path} exists, and would be lost. End the report's name in .html.")
        write_text(path, self.to_html(text, command))

    def charts(self) -> dict[str, str]:
        """Each chart of the report as an SVG document, by a short name."""
        from truegap.render.svg import to_charts

        return to_charts(self.blocks())

    def save_charts(self, folder: "FileName") -> list[Path]:
        """Write each chart to the folder as an SVG file, and return their paths."""
        from truegap.core.files import write_text

        charts = {Path(folder, f"{name}.svg"): svg for name, svg in self.charts().items()}
        Path(folder).mkdir(parents=True, exist_ok=True)
        for path, svg in charts.items():
            write_text(path, svg)
        return list(charts)

    def __repr__(self) -> str:
        return to_text(self.blocks())

    def __bool__(self) -> bool:
        # `assert compare(...)` would otherwise pass whatever the verdict.
        raise TypeError("A result is neither true nor false: look at .verdict or .passed.")

    def _repr_html_(self) -> str:
        from truegap.render.html import to_fragment

        return to_fragment(self.blocks())


def plain(value: object) -> Any:
    """Strict JSON values. A limit that does not exist becomes null."""
    if isinstance(value, float):
        return float(value) + 0.0 if isfinite(value) else None
    if isinstance(value, Mapping):
        return {str(key): plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [plain(item) for item in value]
    if is_dataclass(value):
        shown = (part.name for part in fields(value) if not part.metadata.get("hidden"))
        return {name: plain(getattr(value, name)) for name in shown}
    return value


def _follows_the_gate(block: Block) -> bool:
    return not (isinstance(block, Headline) and block.gate)


def _cells(row: Mapping[str, Any], name: str = "") -> Iterator[tuple[str, Any]]:
    """A row of JSON with nothing nested. An estimate takes the name of what it estimates.

    >>> dict(_cells({"gap": {"estimate": 2, "low": 1, "high": 3, "method": "t"}, "cases": 9}))
    {'gap': 2, 'gap_low': 1, 'gap_high': 3, 'cases': 9}
    """
    for key, value in row.items():
        column = f"{name}_{key}" if name else key
        if isinstance(value, Mapping):
            yield from _cells(value, column)
        elif key == "estimate":
            yield name or key, value
        elif key != "method" or "estimate" not in row:
            yield column, value


def _readings(inputs: tuple[Input, ...]) -> Iterable[str]:
    """Which columns were taken for what, said once for sources that were read alike."""
    alike: dict[str, list[str]] = {}
    for source in inputs:
        taken = [
            role if role == column else f'{role} from "{column}"'
            for role, column in source.columns.items()
        ]
        reading = f"({source.format}): {', '.join(taken)}" if taken else f"({source.format})"
        alike.setdefault(reading, []).append(source.name)
    for reading, names in alike.items():
        yield f"Read {' and '.join(names) if len(names) < 3 else f'{len(names)} files'} {reading}."
