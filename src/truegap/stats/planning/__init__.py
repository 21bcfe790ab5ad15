"""How many cases an eval needs, judged by the intervals that will analyse it."""
