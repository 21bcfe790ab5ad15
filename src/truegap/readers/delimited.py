"""CSV and TSV."""

import csv
import hashlib
import io
from itertools import islice

import polars as pl
from clevercsv import Detector

from truegap.errors import InputError
from truegap.readers.roles import roles_named
from truegap.readers.table import Table
from truegap.readers.text import decode


def delimited_table(data: bytes, name: str, stem: str) -> Table:
    text = decode(data, name)
    head = text[:4096]
    dialect = Detector().detect(head, delimiters=[",", ";", "\t", "|"])
    separator = (dialect and dialect.delimiter) or ","
    top = list(islice(csv.reader(io.StringIO(text[:65536]), delimiter=separator), 30))
    if not any(top):
        raise InputError(f"{name} is empty.")
    place = max(
        range(len(top)), key=lambda row: (roles_named(top[row]), sum(map(bool, top[row])), -row)
    )
    header = [cell.strip() or f"column {at + 1}" for at, cell in enumerate(top[place])]
    try:
        frame = pl.read_csv(
            text.encode(),
            has_header=False,
            separator=separator,
            skip_rows=place + 1,
            schema=dict.fromkeys(header, pl.String),
        )
    except pl.exceptions.PolarsError as error:
        raise InputError(f"{name}: {error}") from None
    kept = frame.select(pl.any_horizontal(pl.all().is_not_null())).to_series().arg_true()
    return Table(
        frame if len(kept) == frame.height else frame[kept],
        name,
        "CSV",
        lambda row: f"line {kept[row] + place + 2}",
        stem,
        decimal_comma=separator == ";",
        sha256=hashlib.sha256(data).hexdigest(),
    )
