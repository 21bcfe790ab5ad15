"""The floor: import what any such tool needs, read the file, and pair its versions by case."""

import sys

import numpy as np
import polars as pl
import scipy.special  # noqa: F401

table = pl.read_csv(sys.argv[1], schema_overrides={"case": pl.String, "score": pl.Float64})
first, *others = table.partition_by("version")
for other in others:
    print(np.mean(first.join(other, on="case")["score_right"].to_numpy()))
