"""Reading the user's sources, files or Python values, as tables of cells."""

import os
from collections.abc import Sequence

from truegap.core.messages import InputError, Option
from truegap.core.options import ReadOptions
from truegap.formats.registry import file_tables, object_table, recognised
from truegap.formats.source import is_path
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
    return tables
