"""Labels, or a second grader's scores, in a table of their own: finding each row's answer."""

import json
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace

import polars as pl

from truegap.audit_file.identity import answer_id, is_looked_up, item_of_format_1
from truegap.audit_file.pool import snapshot
from truegap.audit_file.sheets import split_id
from truegap.core.messages import InputError, Message, Note, Option, UserText, listing
from truegap.core.names import find_roles, key, match_name, rater_column
from truegap.core.scores import TEXTS, Scores, answer_numbers, squeezed
from truegap.core.units import counted
from truegap.formats.table import Table
from truegap.labels.source import read_table

# MERGED: Tying each row of a table of labels to the answer that it was given for.


_AGAIN = "Use the results that it was given for, or draw from these with truegap audit draw."


def tie(frame: pl.DataFrame, scores: Scores, where: Callable[[int], str], noun: str) -> pl.Series:
    """The number of each row's answer; null if the results lack its case or version."""
    known = scores.frame.select("version", "case", number=answer_numbers(scores))
    on = ["version", "case"]
    if "repeat" in frame and "repeat" in scores.frame:
        known = known.with_columns(scores.text("repeat"))
        on.append("repeat")
    found = frame.with_row_index("at").join(known.unique("number"), on=on, nulls_equal=True)
    found = found.sort("at", "number")
    for name, given, ours in _evidence(found, scores):
        both = found.with_columns(given=given, ours=ours)
        same = both.filter((pl.col("given") == pl.col("ours")).fill_null(True))
        if not (changed := both.join(same, "at", "anti", maintain_order="left")).is_empty():
            raise InputError(_mismatch(changed, name, where, noun))
        found = same
        if name != "question":
            alike = pl.col("ours").fill_null(pl.col("number").cast(pl.String))
            # Repeats with the same text are the same answer, as far as a label goes.
            found = same.filter(pl.struct("at", alike).is_first_distinct())
    if (twice := found["at"].is_duplicated()).any():
        row = found.filter(twice).row(0, named=True)
        raise InputError(
            "{place}: {version} has several answers to case {case}. Say which this {noun} is for, "
            'in a column "repeat" or "answer" that the results have too.',
            place=where(row["at"]),
            version=row["version"],
            case=UserText(row["case"]),
            noun=noun,
        )
    numbers = pl.repeat(None, frame.height, dtype=pl.UInt32, eager=True)
    return numbers.scatter(found["at"], found["number"]).alias("answer")


def _evidence(found: pl.DataFrame, scores: Scores) -> Iterator[tuple[str, pl.Expr, pl.Expr]]:
    """What the table and the results each say of an answer; null where either does not know."""

    def at_number(cells: pl.Series) -> pl.Expr:
        return pl.lit(cells).gather(pl.col("number"))

    def by_row(rows: pl.Series, ids: list[str]) -> pl.Expr:
        cells = pl.repeat("", scores.frame.height, eager=True)
        return at_number(cells.scatter(rows, pl.Series(ids, dtype=pl.String)))

    for name in ("question", "answer"):
        if name in found and name in scores.frame:
            given = pl.col(name).map_batches(squeezed, pl.String).replace("", None)
            texts = squeezed(scores.frame[name])
            unknown = texts == "" if name == "question" else scores.frame[name].is_null()
            yield name, given, at_number(texts.set(unknown, None))
    if "answer_id" in found:
        ours = pl.lit(None, pl.String)
        for shown in found["shown"].drop_nulls().unique():
            if all(map(scores.find, columns := json.loads(shown))):
                rows, marks, values = snapshot(scores, columns)["row", "fingerprint", "score"]
                looked_up = is_looked_up(columns)
                ids = [answer_id(*one, looked_up) for one in zip(marks, values, strict=True)]
                ours = pl.when(shown=shown).then(by_row(rows, ids)).otherwise(ours)
        # Results that have answers, but not the evidence, cannot show that nothing has changed.
        yield (
            "answer_id",
            pl.col("answer_id"),
            ours.fill_null("") if "answer" in scores.frame else ours,
        )
    elif "item" in found and "answer" in scores.frame:
        answers = snapshot(scores, [name for name in TEXTS if name in scores.frame])
        ids = [item_of_format_1(*one) for one in answers["case", "version", "fingerprint"].rows()]
        yield "item", pl.col("item"), by_row(answers["row"], ids)


def _mismatch(changed: pl.DataFrame, name: str, where: Callable[[int], str], noun: str) -> str:
    row = changed.row(0, named=True)
    if name in TEXTS:
        return Message(
            "{place}: this {noun} is for the {name} {given}, but the results have {ours}. {again}",
            place=where(row["at"]),
            noun=noun,
            name=name,
            given=UserText(row["given"]),
            ours=UserText(row["ours"]),
            again=_AGAIN,
        )
    return Message(
        "{place}: this {noun} was given for another answer than {version} now has to case {case}, "
        "and so were {n_unique:,} more. {again} If nothing has changed, name the audit file "
        "itself with {labels}.",
        place=where(row["at"]),
        noun=noun,
        version=row["version"],
        case=UserText(row["case"]),
        n_unique=changed["at"].n_unique() - 1,
        again=_AGAIN,
        labels=Option("labels"),
    )


# MERGED: Labels, or a second grader's scores, in a table of their own: finding each row's answer.


# Names of the column of labels, the surest first.
LABEL_NAMES = (
    "finallabel",
    "label labels human humanlabel humanscore humanrating humanverdict humangrade",
    "truth truelabel goldlabel manual annotation judgement judgment",
)


@dataclass(frozen=True, eq=False)
class Matched:
    """`frame` has each row's `cell`, `rater`, and `answer`, which is null if there is none."""

    frame: pl.DataFrame
    name: str
    where: Callable[[int], str]
    decimal_comma: bool
    notes: tuple[Note, ...]


def match_table(
    scores: Scores, source: object, names: Sequence[str] = LABEL_NAMES, noun: str = "label"
) -> Matched:
    """Find the answer that each row of `source` speaks of. `names` are those of its values."""
    table = source if isinstance(source, Table) else read_table(source, noun)  # TRANSITIONAL
    frame = _long(table, scores, names, noun)
    frame = frame.filter(pl.col("cell").cast(pl.String).str.strip_chars() != "")
    if frame.is_empty():
        raise InputError(f"{table.name} holds no {noun}.")

    def where(row: int) -> str:
        return f"{table.name}, {table.locate(frame['_row'][row])}"

    for role in ("case", "version"):
        if (empty := frame[role].fill_null("") == "").any():
            raise InputError(f"{where(empty.arg_true()[0])}: the {role} is empty. Fill it in.")
    spellings = frame["version"].unique(maintain_order=True)
    meant = {name: match_name(name, scores.versions) or name for name in spellings}
    frame = frame.with_columns(pl.col("version").replace_strict(meant))
    frame = frame.with_columns(tie(frame, scores, where, noun))
    notes = (*table.notes, *_unmatched(frame, scores, table.name, noun))
    return Matched(frame, table.name, where, table.decimal_comma, notes)


def _roles(table: Table, scores: Scores) -> dict[str, list[str]]:
    """The column for each role; for the case, as many as the results needed."""
    columns = table.frame.columns
    roles: dict[str, list[str]] = {}
    for role, found in find_roles(columns, ()).items():
        roles[role] = [name for name in found if key(name) == role] or found
    roles |= {role: [name] for role, name in table.roles.items()}
    for role in ("case", "version"):
        # Columns that go by the results' own names fill the same role here.
        named = scores.inputs[0].columns.get(role, role).split(", ")
        if all(own := [match_name(name, columns) or "" for name in named]):
            roles[role] = own
        elif len(roles.get(role, ())) > 1:
            raise InputError(
                "{table}: more than one column could be the {role}: {roles}. Rename the one that "
                'is to "{role}".',
                table=table.name,
                role=role,
                roles=listing(roles[role]),
            )
    if (item := match_name("item", columns)) and split_id(str(table.frame[item].first()))[0]:
        raise InputError(
            f"{table.name} is a blind sheet. Add it to its audit with truegap audit import, and "
            "then name the audit file."
        )
    if "case" not in roles and "question" not in roles:
        raise InputError(
            '{} needs a column "case". Its columns are {}.', table.name, listing(columns, 20)
        )
    if {"item", "final_label", "rubric_version"} <= set(columns):
        # The history of an audit names the answer that each label was given for.
        roles |= {name: [name] for name in ("item", "answer_id", "shown") if name in columns}
    if rater := rater_column(columns):
        roles["rater"] = [rater]
    if roles.setdefault("case", roles.get("question", [])) == roles.get("question"):
        del roles["question"]
    return roles


def _long(table: Table, scores: Scores, names: Sequence[str], noun: str) -> pl.DataFrame:
    """A row for each cell, under the names that the table of scores uses."""
    columns, roles = table.frame.columns, _roles(table, scores)

    def text(role: str) -> pl.Expr:
        parts = [table.frame[name].cast(pl.String).str.strip_chars() for name in roles[role]]
        return pl.concat_str(parts if role == "case" else parts[:1], separator="/").alias(role)

    ties = ("question", "answer", "item", "answer_id", "shown")
    kept = [role for role in ("case", "version", "repeat", "rater", *ties) if role in roles]
    frame = pl.select(map(text, kept)).with_row_index("_row")
    wide = [column for column in columns if match_name(column, scores.versions)]
    if "version" not in roles and wide:
        return pl.concat(
            frame.with_columns(version=pl.lit(name), cell=table.frame[name].cast(pl.String))
            for name in wide
        )
    if "version" not in roles:
        named = match_name(table.version or "", scores.versions)
        version = pl.lit(named or scores.versions[0])
        if named is None and len(scores.versions) > 1:
            owners = scores.frame.select("case", "version").unique()
            if owners["case"].is_duplicated().any():
                raise InputError(
                    '{} does not say which version each {} is for. Add a column "version", or '
                    "give a column to each of {}.",
                    table.name,
                    noun,
                    listing(scores.versions),
                )
            # Where no two versions share a case, the case says whose answer it is.
            version = pl.col("case").replace_strict(*owners, default=version)
        frame = frame.with_columns(version=version)
    return frame.with_columns(cell=table.frame[_value_column(table, roles, names, noun)])


def _value_column(
    table: Table, roles: dict[str, list[str]], names: Sequence[str], noun: str
) -> str:
    columns = table.frame.columns
    tiers = [[column for column in columns if key(column) in tier.split()] for tier in names]
    free = [column for column in columns if not any(column in used for used in roles.values())]
    scored = [*roles.get("score", ())]
    if noun == "label" and scored:
        # Beside a grader's score, a column of any other name could be the people's.
        scored += [name for name in free if not key(name).startswith(("comment", "note"))]
    found = next((tier for tier in (*tiers, scored, free) if tier), [])
    if len(found := list(dict.fromkeys(found))) != 1:
        raise InputError(
            '{table}: cannot tell which column holds the {noun}s, among {found}. Name it "{noun}".',
            table=table.name,
            noun=noun,
            found=listing(found or columns, 20),
        )
    return str(found[0])


def _unmatched(frame: pl.DataFrame, scores: Scores, name: str, noun: str) -> list[Note]:
    ours = pl.col("version").is_in(scores.versions)
    others, lost = frame.filter(~ours), frame.filter(ours, pl.col("answer").is_null())
    if others.height == frame.height:
        raise InputError(
            "{} is about {}, but the versions are {}. Use the same names.",
            name,
            listing(others["version"].unique(maintain_order=True)),
            listing(scores.versions),
        )
    if others.height + lost.height == frame.height:
        raise InputError(
            "{} shares no case with the results. Its ids are {}; theirs are {}.",
            name,
            listing(lost["case"][:3]),
            listing(scores.frame["case"].unique(maintain_order=True)[:3]),
        )
    template = Note(f"unmatched_{noun}s", "")
    return [
        replace(
            template,
            message=Message(
                "Left out {counted} in {name} for {why}: {unique}.",
                counted=counted(rows.height, noun),
                name=name,
                why=why,
                unique=listing(rows[role].unique(maintain_order=True), 4),
            ),
        )
        for rows, role, why in (
            (others, "version", "other versions"),
            (lost, "case", "cases that are not in the results"),
        )
        if rows.height
    ]
