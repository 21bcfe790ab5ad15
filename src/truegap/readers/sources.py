"""From a path to its tables."""

import os
import sys
from pathlib import Path

from truegap.errors import InputError
from truegap.readers.options import ReadOptions
from truegap.readers.table import Table


def file_tables(source: str | os.PathLike[str], options: ReadOptions) -> list[Table]:
    name = os.fspath(source)
    try:
        data = sys.stdin.buffer.read() if name == "-" else Path(name).read_bytes()
    except OSError as error:
        raise InputError(f"Cannot read {name}: {error.strerror}.") from None
    if data.lstrip()[:1] in (b"{", b"["):
        from truegap.readers.records import json_table

        return [json_table(data, name, Path(name).stem)]
    from truegap.readers.delimited import delimited_table

    return [delimited_table(data, name, Path(name).stem)]
