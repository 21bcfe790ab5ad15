"""Fixtures that write small CSV files, row by row."""

import pytest


@pytest.fixture
def table(write):
    """A CSV file with a row, or a list of rows, for each of `cases`."""

    def table(name, header, row, cases=range(100)):
        made = (row(case) for case in cases)
        rows = (cells for some in made for cells in (some if isinstance(some, list) else [some]))
        return write("\n".join([header, *(",".join(map(str, cells)) for cells in rows), ""]), name)

    return table


@pytest.fixture
def pair(table):
    """One file of the versions v1 and v2, whose cells after those two are `old(n)` and `new(n)`."""

    def pair(columns, old, new, cases=range(100)):
        def cells(value):
            return value if isinstance(value, tuple) else (value,)

        def rows(n):
            return [(n, "v1", *cells(old(n))), (n, "v2", *cells(new(n)))]

        return table("results.csv", f"id,version,{columns}", rows, cases)

    return pair
