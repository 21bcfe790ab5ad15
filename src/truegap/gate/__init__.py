"""The only package that decides whether a gate passes.

Everything that a gate tests gives a `Check`, and a `Gate` passes if all of its checks do.

- `check`: the two result types.
- `decide`: the gates of `compare` and `score`. Start here.
- `win_rate` and `history`: the gates of `side-by-side` and `history`.
- `rules`: the test of one rule, such as `not-worse` or `at-least:80%`, on one metric.
- `guards`: the test of a limit on another metric, such as `cost:+10%`.
- `completeness`: whether the runs are complete enough to be judged.
- `thresholds`: a typed amount, such as `2%`, as a size on a metric's scale.
"""
