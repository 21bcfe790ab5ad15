"""The same comparison with evalstats, as its README shows it."""

import resource
import sys

import evalstats
import pandas as pd

# Past this it fails with an error of its own, and does not take the machine down with it.
resource.setrlimit(resource.RLIMIT_AS, (16 * 2**30, 16 * 2**30))
table = evalstats.load_from(pd.read_csv(sys.argv[1]), col_map={"version": "model", "case": "item"})
evalstats.compare(table, factors="model").summary()
