"""Time and memory of whole processes, beside a floor and beside evalstats."""
