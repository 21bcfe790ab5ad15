"""Every study, in the order of the report."""

from benchmarks.coverage import (
    arenas,
    expenses,
    groups,
    labels,
    looks,
    many,
    rates,
    ratings,
    statistics,
)

_TOPICS = rates, ratings, groups, expenses, labels, looks, many, statistics, arenas
STUDIES = {study.name: study for topic in _TOPICS for study in topic.STUDIES}
