"""Reading the user's sources, files or Python values, as tables of cells."""

import os
import re
from collections.abc import Sequence
from dataclasses import replace

import polars as pl

from truegap.core.messages import InputError, Message, Note, Option, listing
from truegap.core.names import find_roles, folded, words_of
from truegap.core.options import ReadOptions
from truegap.core.vocabulary import OLD_OR_NEW
from truegap.formats.registry import file_tables, object_table, recognised
from truegap.formats.shapes import are_numbered
from truegap.formats.source import ReaderOptions, is_path
from truegap.formats.table import Table


def read_tables(sources: Sequence[object], options: ReadOptions) -> list[Table]:
    """The cells of each source, before any is given a meaning."""
    if not sources:
        raise InputError("Give at least one file of results.")
    paths = [os.fspath(source) for source in sources if is_path(source)]
    if paths.count("-") > 1:
        raise InputError("Standard input can be read only once. Give a file in place of one -.")
    tables: list[Table] = []
    for place, source in enumerate(sources):
        if is_path(source):
            others = {os.path.normpath(path) for path in paths if path != os.fspath(source)}
            tables += file_tables(os.fspath(source), options, others)
        else:
            tables.append(recognised(object_table(source, f"source {place + 1}"), options))
    for option, form in (("sheet", "workbook"), ("records", "JSON")):
        if options.get(option) and not any(table.format.startswith(form) for table in tables):
            raise InputError(
                "{} is for a {} file, and there is none. Leave it out.", Option(option), form
            )
    return tables if options.get("version_column") else _with_keys_as_groups(tables, options)


def _with_keys_as_groups(tables: list[Table], options: ReadOptions) -> list[Table]:
    """The `tables`, each as one version if all have the same ids under the same keys.

    Within one file, suites that each number their cases from 1 look like versions. They are not if
    a second file has them too, unless they are numbered or named as versions.
    """
    if len(tables) < 2 or not all(t.may_be_groups and "version" in t.frame for t in tables):
        return tables
    keys, *others = (set(table.frame["version"]) for table in tables)
    named = {folded(name) for name in ReaderOptions.of(options).versions}
    are_versions = any(
        folded(key) in named or OLD_OR_NEW & {*words_of(key)} or re.search(r"(?i)\bv\d|-\d", key)
        for key in keys
    )
    are_versions = are_versions or are_numbered(keys)
    if are_versions or any("group" in t.frame for t in tables) or not all(keys & o for o in others):
        return tables
    message = Message(
        "Read {} as groups of cases, and each file as a version.", listing(sorted(keys))
    )
    tables = [replace(table, frame=_grouped(table.frame)) for table in tables]
    return [tables[0].with_notes(Note("other_records", message)), *tables[1:]]


def _grouped(frame: pl.DataFrame) -> pl.DataFrame:
    """The `frame` with its versions as groups, whose names keep their ids apart."""
    groups = frame["version"]
    ids = find_roles(frame.columns, ()).get("case") or [
        cells.name
        for cells in frame
        if not cells.is_unique().all() and pl.DataFrame({"a": groups, "b": cells}).is_unique().all()
    ]
    prefixed = [(groups + "/" + frame[name]).alias(name) for name in ids[:1]]
    return frame.with_columns(prefixed).rename({"version": "group"})
