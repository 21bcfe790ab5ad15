"""Parquet."""

import polars as pl

from truegap.errors import InputError
from truegap.readers.objects import plain_columns
from truegap.readers.table import Table


def parquet_table(data: bytes, name: str, stem: str) -> Table:
    try:
        frame = pl.read_parquet(data)
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException, OSError) as error:
        raise InputError(f"{name} is a damaged Parquet file ({error}). Write it again.") from None
    return Table(plain_columns(frame), name, "Parquet", version=stem)
