"""From a table of scores to estimates: the estimators, and the adjustments that wrap them.

`study.Study` joins the scores, their design and an `Estimator`. `statistics` lists the estimator of
each statistic. The estimators choose among the pure methods of `truegap.stats`.
"""
