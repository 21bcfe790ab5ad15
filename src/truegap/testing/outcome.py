"""The end of a pytest run: gate its scores against the baseline, and save them."""

import json
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import polars as pl
import pytest

import truegap
from truegap.core.files import write_text
from truegap.core.messages import InputError, Message, listing
from truegap.core.names import find_roles
from truegap.core.options import ReadOptions, only, several
from truegap.core.rules import is_floor, parse_rules, require_directions
from truegap.core.scores import Scores
from truegap.core.spelling import respelt
from truegap.core.units import counted
from truegap.describe.export import written_name
from truegap.estimate.assemble import refuse_options_of_one
from truegap.formats.spreadsheets import inert
from truegap.gate.completeness import mostly_unscored
from truegap.infer.layout import Wanted
from truegap.infer.metric_settings import without_directions
from truegap.infer.resolve import read
from truegap.render.blocks import Block, Headline, Text
from truegap.render.result import Result
from truegap.settings import settings_for
from truegap.testing.rows import Row

# MERGED: Recorded rows as the tidy table.


def tidy_table(recorded: list[Row], settings: Mapping[str, Any]) -> pl.DataFrame:
    """One table, whose columns have the names that the team's settings will look for."""
    columns = list(dict.fromkeys(["case", *(name for row in recorded for name in row)]))
    # Where no test got as far as a score, nothing says which metrics there would have been.
    if "score" in columns or not set(columns) - {"case", "error"}:
        columns = list(dict.fromkeys(["case", "score", *columns]))
    cells = {name: [row.get(name) or None for row in recorded] for name in columns}
    table = pl.DataFrame(cells, schema=dict.fromkeys(columns, pl.String))
    roles = find_roles(columns, ())
    answer = [name for name in ("case", "metric") if name in columns]
    if table.select(answer).is_duplicated().any() and not {"repeat", "judge_run"} & set(roles):
        table = table.with_columns(repeat=pl.int_range(1, pl.len() + 1).over(answer))
    if (version := settings.get("version_column")) and version not in columns:
        table = table.with_columns(pl.lit("pytest").alias(version))
    metrics = several(without_directions(only(ReadOptions, settings), columns).get("metric"))
    names = {"case": settings.get("case_column")}
    if "score" in columns and "metric" not in columns:
        names["score"] = metrics[0] if metrics else None
    for role, wanted in names.items():
        if wanted is None:
            # A column such as `id` or `correct` would leave a reader unsure which is meant.
            table = table.rename({name: written_name(name) for name in roles[role] if name != role})
        elif wanted not in columns:
            table = table.rename({role: wanted})
    return table


def named(table: pl.DataFrame, settings: Mapping[str, Any]) -> pl.DataFrame:
    """The table with a name for its version. In a file it goes by the file's name."""
    if "version_column" in settings or "version" in find_roles(table.columns, ()):
        return table
    return table.with_columns(version=pl.lit("this run"))


def to_csv(table: pl.DataFrame) -> str:
    return inert(table).write_csv()


# MERGED: The end of a pytest run: gate its scores against the baseline, and save them.


_OK, _FAILED = pytest.ExitCode.OK, pytest.ExitCode.TESTS_FAILED


@dataclass(frozen=True)
class Orders:
    """What the flags and the team's settings ask for."""

    save: str | None
    baseline: str | None
    html: str | None
    root: Path
    settings: dict[str, Any]
    floors: tuple[str, ...] = ()

    @classmethod
    def checked(
        cls,
        save: str | None,
        baseline: str | None,
        gate: list[str] | None,
        html: str | None,
        root: Path,
    ) -> "Orders":
        """Refuses now what would otherwise fail after an eval has been paid for."""
        settings = settings_for("compare", root)
        settings["gate"] = settings.get("gate", "not-worse") if gate is None else gate
        orders = cls(save, baseline, html, root, settings, tuple(filter(is_floor, gate or ())))
        if baseline is not None:
            scores = orders.read(baseline)
            if scores.others:
                require_directions(scores.metrics)
                if not scores.first_decides:
                    refuse_options_of_one(scores, settings)
            parse_rules(settings["gate"], scores.metric)
        elif gate is not None and not all(map(is_floor, gate)):
            raise InputError("--truegap-gate needs scores to compare with: add --truegap-baseline.")
        if save is not None and Path(save).suffix.lower() != ".csv":
            raise InputError(f"--truegap-save writes CSV, so {save} must end in .csv.")
        if html and Path(html).resolve() in {
            Path(name).resolve() for name in (save, baseline) if name
        }:
            raise InputError(f"--truegap-html would overwrite the scores in {html}.")
        for folder in (Path(name).parent for name in (save, html) if name):
            try:
                folder.mkdir(parents=True, exist_ok=True)
            except OSError as error:
                raise InputError(f"Cannot make the folder {folder}: {error.strerror}.") from None
        return orders

    def read(self, source: object) -> Scores:
        return read([source], only(ReadOptions, self.settings), Wanted(several=True))


def conclude(
    orders: Orders, recorded: list[Row], whole: bool, command: str
) -> tuple[list[Block], pytest.ExitCode]:
    """What to show, and how to exit. `whole` says that the run was not cut short."""
    if not recorded:
        reason = "No test that ran uses the record_score fixture."
        return [Headline("NO SCORES", reason, "bad")], _FAILED
    rows = tidy_table(recorded, orders.settings)
    blocks: list[Block] = []
    code = _OK
    try:
        if problem := _partial(orders, rows, whole):
            blocks, code = [Headline("PARTIAL RUN", problem, "bad")], _FAILED
        else:
            result = _result(orders, named(rows, orders.settings))
            blocks, code = result.blocks(), _OK if result.passed else _FAILED
            if orders.html is not None:
                result.save_html(orders.html, command=command)
    except InputError as error:
        blocks, code = [*blocks, _failure(error)], pytest.ExitCode.USAGE_ERROR
    finally:
        # Whatever went wrong, the scores were paid for.
        if orders.save is not None:
            saved = _save(orders, Path(orders.save), rows, whole, passed=not code)
            blocks.append(saved)
            code = code or (_FAILED if isinstance(saved, Headline) else _OK)
    return blocks, code


def for_pytest(error: InputError) -> str:
    """The message on one line. pytest has no flags but the plugin's, so others are settings."""
    settings = []

    def spell(name: str, value: str | bool | None) -> str:
        if name == "gate":
            return f"--truegap-gate {value or ''}".strip()
        settings.append(name)
        key = name.replace("_", "-")
        return f"the setting {key}" if value is None else f"{key} = {json.dumps(value)}"

    message = respelt(error.message, spell).replace("\n", " ")
    return f"{message} Settings go under [tool.truegap] in pyproject.toml." if settings else message


def _failure(error: InputError) -> Headline:
    return Headline("ERROR", for_pytest(error), "bad")


def _result(orders: Orders, rows: pl.DataFrame) -> Result:
    if orders.baseline is None:
        settings = settings_for("score", orders.root)
        return truegap.score(rows, **{**settings, "gate": orders.floors or settings.get("gate")})
    return truegap.compare(orders.baseline, rows, **orders.settings)


def _partial(orders: Orders, rows: pl.DataFrame, whole: bool) -> str | None:
    """Why this run cannot be judged."""
    if not whole:
        return "The run did not reach every test, so it was not judged."
    if orders.baseline is None:
        return None
    before, now = (set(orders.read(source).frame["case"]) for source in (orders.baseline, rows))
    if lacking := sorted(before - now):
        return Message(
            "{} has {} that this run lacks ({}), so the gate fails. Run them all. If they were "
            "removed or renamed on purpose, delete the baseline and save a new one.",
            orders.baseline,
            counted(len(lacking), "case"),
            listing(lacking, 3),
        )
    return None


def _save(orders: Orders, path: Path, rows: pl.DataFrame, whole: bool, passed: bool) -> Block:
    """Text if the rows went where they were asked to; otherwise a headline that says why not."""
    reason = next(_reasons_to_keep(orders, path, rows, whole, passed), None)
    target = path if reason is None else path.with_suffix(f".rejected{path.suffix}")
    try:
        write_text(target, to_csv(rows))
    except InputError as error:
        return _failure(error)
    if reason is None:
        return Text(f"Saved {counted(len(rows), 'answer')} to {path}.")
    advice = f"This run is in {target}: rename it to accept it."
    return Headline("NOT SAVED", f"{reason} {advice}", "bad")


def _reasons_to_keep(
    orders: Orders, path: Path, rows: pl.DataFrame, whole: bool, passed: bool
) -> Iterator[str]:
    """Any file of scores may be someone's baseline, so only as good a one takes its place."""
    if not whole:
        yield f"A run that was cut short is not written to {path}."
    if not passed and orders.baseline and path.exists() and path.samefile(orders.baseline):
        yield f"{path} is the baseline, and the gate did not pass."
    try:
        now = orders.read(rows)
        before = _scored(orders.read(path)) if path.exists() else set()
    except InputError as error:
        if path.exists():
            yield f"This run cannot be checked against {path}. {_failure(error).reason}"
        return
    if lost := sorted(before - _scored(now)):
        yield Message(
            "{} would lose the scores of {} ({}).",
            path,
            counted(len(lost), "case"),
            listing(lost, 3),
        )
    scored, cases = len(_scored(now)), now.frame["case"].n_unique()
    if mostly_unscored(scored, cases) and orders.settings.get("missing") != "drop":
        yield f"Only {scored:,} of {counted(cases, 'case')} have a score: too few for a baseline."


def _scored(scores: Scores) -> set[str]:
    """The cases that have a score in any metric."""
    scored = pl.any_horizontal(pl.col(metric.column).is_not_null() for metric in scores.metrics)
    return set(scores.frame.filter(scored)["case"])
