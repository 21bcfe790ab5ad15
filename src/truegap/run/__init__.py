"""`truegap.run_until_clear`: running an eval in batches, and stopping once its answer is clear.

`runner` has the loop and its stopping rule. `cases` identifies and shuffles the user's cases and
keeps their scores for resuming, and `calls` scores them with the user's functions.
"""
