"""The options of `describe`."""

from typing import Annotated

from truegap.files import FileName
from truegap.spec.options.option import Option
from truegap.spec.options.reading import ReadOptions


class DescribeOptions(ReadOptions, total=False):
    out: Annotated[
        FileName | None, Option("Write the tidy table: .csv, .tsv, .jsonl or .parquet.", "FILE")
    ]
