"""Parquet."""

import polars as pl

from truegap.errors import InputError
from truegap.formats import limits
from truegap.formats.frames.columns import plain_columns
from truegap.formats.table import Table


def parquet_table(data: bytes, name: str, stem: str) -> Table:
    try:
        table = pl.scan_parquet(data)
        # Parquet can pack a billion equal cells into a few bytes.
        cells = table.select(pl.len()).collect().item() * len(table.collect_schema())
        if cells > limits.PARQUET_CELLS:
            raise InputError(
                f"{name} is past the limit of {limits.PARQUET_CELLS:,} cells. In Python, give it "
                "as a lazy frame, such as polars.scan_parquet(path)."
            )
        frame = table.collect()
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException, OSError) as error:
        raise InputError(f"{name} is a damaged Parquet file ({error}). Write it again.") from None
    return Table(plain_columns(frame), name, "Parquet", version=stem)
