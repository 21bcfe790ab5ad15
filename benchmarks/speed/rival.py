"""The same comparison with evalstats, as its README shows it."""

import sys

import evalstats
import pandas as pd

table = evalstats.load_from(pd.read_csv(sys.argv[1]), col_map={"version": "model", "case": "item"})
evalstats.compare(table, factors="model").summary()
