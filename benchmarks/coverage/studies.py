"""Every study, in the order of the report."""

from benchmarks.coverage import groups, rates, ratings

STUDIES = {study.name: study for topic in (rates, ratings, groups) for study in topic.STUDIES}
