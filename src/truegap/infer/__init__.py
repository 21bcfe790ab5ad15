"""From cells to a spec. Every guess is made here, and comes with its reason or its rivals."""
