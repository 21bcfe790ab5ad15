"""From a user's sources to the one table of scores."""

import os
from collections.abc import Sequence

from truegap.core.messages import InputError, Option
from truegap.core.options import ReadOptions
from truegap.core.private import remember_source
from truegap.formats.frames import is_path, object_table
from truegap.formats.registry import file_tables, recognised
from truegap.formats.table import Table
from truegap.infer.inference import current_record


def read_tables(sources: Sequence[object], options: ReadOptions) -> list[Table]:
    """The cells of each source, before any is given a meaning."""
    if not sources:
        raise InputError("Give at least one file of results.")
    paths = [os.fspath(source) for source in sources if is_path(source)]
    if paths.count("-") > 1:
        raise InputError("Standard input can be read only once. Give a file in place of one -.")
    tables: list[Table] = []
    kept = current_record().tables
    for place, source in enumerate(sources):
        name = (os.fspath(source) if is_path(source) else id(source), place, *paths)
        if name not in kept and is_path(source):
            others = {os.path.normpath(path) for path in paths if path != os.fspath(source)}
            kept[name] = source, file_tables(os.fspath(source), options, others)
        elif name not in kept:
            kept[name] = source, [recognised(object_table(source, f"source {place + 1}"), options)]
        tables += kept[name][1]
    for table in tables:
        remember_source(table.frame, table.roles, options)
    for option, form in (("sheet", "workbook"), ("records", "JSON")):
        if options.get(option) and not any(table.format.startswith(form) for table in tables):
            raise InputError(
                "{} is for a {} file, and there is none. Leave it out.", Option(option), form
            )
    return tables
