"""A large log's texts, held in a temporary file. Memory goes only to those that are looked at."""

import mmap
import weakref
from functools import cached_property
from tempfile import TemporaryFile
from typing import IO

import numpy as np
import polars as pl

# Linux maps a file in pieces as large as it was written in, so one text must not bring megabytes.
_PIECE = 2**14


class Spill:
    """Columns of text go in, and come back as ordinary columns whose bytes lie in the file."""

    def __init__(self) -> None:
        # For each column: where it starts in the file, and the length in bytes of each cell.
        self._columns: list[tuple[int, pl.Series]] = []

    @cached_property
    def _file(self) -> IO[bytes]:
        file = TemporaryFile(buffering=0)  # noqa: SIM115
        # A log may turn out to be damaged before its columns are asked for.
        weakref.finalize(self, file.close)
        return file

    def put(self, cells: pl.Series) -> None:
        self._columns.append((self._file.tell(), cells.str.len_bytes()))
        data = memoryview(cells.str.join().cast(pl.Binary).item())
        while data:
            data = data[self._file.write(data[:_PIECE]) :]

    def columns(self) -> list[pl.Series]:
        """All that were put, in order. The file is gone once nothing uses them."""
        if not self._columns:
            return []
        import nanoarrow

        with self._file:
            # An empty file cannot be mapped.
            self._file.write(b"\0")
            mapped = mmap.mmap(self._file.fileno(), 0, access=mmap.ACCESS_READ)
        columns = []
        for start, lengths in self._columns:
            filled = np.packbits(lengths.is_not_null().to_numpy(), bitorder="little")
            ends = np.cumsum([0, *lengths.fill_null(0)], dtype=np.int64)
            data = memoryview(mapped)[start : start + ends[-1] + 1]
            cells = nanoarrow.c_array_from_buffers(
                nanoarrow.large_string(), len(lengths), [filled, ends, data]
            )
            columns.append(pl.Series(cells).alias(lengths.name))
            # Polars has looked at the start of each text. Windows gives such pages back unasked.
            if hasattr(mmap, "MADV_DONTNEED"):
                mapped.madvise(mmap.MADV_DONTNEED)
        return columns
