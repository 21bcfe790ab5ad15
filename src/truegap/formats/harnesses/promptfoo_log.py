"""What promptfoo's JSON and CSV share: versions side by side, and cases known by variables."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import polars as pl

from truegap.formats.harnesses.log import Log, case_from, digest, short
from truegap.formats.records import encodable, text
from truegap.formats.source import Source
from truegap.formats.table import LogHeader, Reported, Table

NO_REASON = ("Assertion passed", "All assertions passed", "No assertions")


class Promptfoo(Log):
    """A version is a column of promptfoo's results: its place, its provider and its prompt."""

    def __init__(self, source: Source) -> None:
        super().__init__(source, "promptfoo")
        self._columns: dict[tuple[int, str, str], int] = {}
        self._runs: Counter[int] = Counter()
        self._passes: Counter[int] = Counter()
        self.higher = {"success", "score"}
        self.by_position = False

    def answer(
        self,
        column: tuple[int, str, str],
        description: object,
        variables: Mapping[str, Any],
        scores: Mapping[str, Any],
        error: object,
        metadata: Mapping[str, Any],
        **fields: Any,
    ) -> None:
        given = {
            name: text(value) or ""
            for name, value in sorted(variables.items())
            if not name.startswith("_") and name != "sessionId" and value not in (None, "")
        }
        lines = [f"{name}: {value}" if len(given) > 1 else value for name, value in given.items()]
        question = "\n".join(lines)
        fields.setdefault("content", digest(question) if question else None)
        place = self._columns.setdefault(column, len(self._columns))
        self._runs[place] += 1
        self._passes[place] += scores["success"] is True
        self.add(
            short(description) or case_from(question),
            dict.fromkeys(scores) if error else scores,
            {**given, **metadata} if len(given) > 1 else metadata,
            version=place,
            question=question or None,
            error=error,
            **fields,
        )

    def finish(self, run_id: str | None = None, date: str | None = None) -> Table:
        names = _names(sorted(self._columns))
        several = len(names) > 1
        why = "it counts errors as failures, and pools repeats"
        reported = tuple(
            Reported(
                "success",
                self._passes[place] / self._runs[place],
                why,
                {"version": names[column]} if several else {},
            )
            for column, place in self._columns.items()
        )
        model = None if several else next(iter(names.values()), None)
        if self.by_position:
            self.note(
                "positional_ids",
                "Some tests have neither variables nor a description, so they may pair wrongly if "
                "the list of tests changes. Give each test a description.",
            )
        run, higher = LogHeader(model, None, run_id, date), tuple(sorted(self.higher))
        table = self.table(run, "success", higher_is_better=higher, reported=reported)
        roles = dict(table.roles)
        if not several:
            return replace(table, frame=table.frame.drop(roles.pop("version")), roles=roles)
        # Rows are in the order in which they finished, and versions are shown in their own.
        places = [str(self._columns[column]) for column in names]
        version = table.frame[roles["version"]]
        order = version.cast(pl.Enum(places)).to_physical().to_frame("place").with_row_index()
        rows = order.sort("place", "index")["index"]
        frame = table.frame.with_columns(version.replace_strict(places, list(names.values())))
        return replace(table, frame=frame[rows], locate=lambda row: table.locate(rows[row]))


def _names(columns: list[tuple[int, str, str]]) -> dict[tuple[int, str, str], str]:
    """Each version by what sets it apart. A prompt with no label goes by its own text."""
    providers, prompts = ({column[part] for column in columns} for part in (1, 2))
    names = {}
    for place, provider, prompt in columns:
        label = short(" ".join(prompt.split()), 40) or ""
        if len(columns) == 1:
            parts = [provider if "{{" in prompt or len(prompt) > 40 else label]
        else:
            parts = [part for part, of in ((provider, providers), (label, prompts)) if len(of) > 1]
        names[place, provider, prompt] = encodable(" / ".join(parts).strip() or provider)
    used = Counter(name.casefold() for name in names.values())
    return {
        column: f"{name} ({place + 1})" if used[name.casefold()] > 1 else name
        for place, (column, name) in enumerate(names.items())
    }
