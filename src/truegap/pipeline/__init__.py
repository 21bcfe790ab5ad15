"""The four steps that every command takes.

1. `read.read` turns the user's sources into tables of cells. It knows no statistics.
2. `resolve` turns those and the user's options into scores and a `Spec`. Every guess is made there.
3. A feature's `analyse` function turns the scores and the spec into a result.
4. The result renders itself, as blocks for a terminal or a page, or as JSON.

`steps.run_steps` joins them, and `privacy` finds what `--no-text` must leave out.
"""
