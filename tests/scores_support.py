"""The table of scores in some sources, for tests that look at it without analysing it."""

from truegap.formats.read import read_tables
from truegap.infer.layout import AnalysisNeeds
from truegap.infer.resolve import tidy_tables


def read(sources, options, needs=None):
    return tidy_tables(read_tables(sources, options), options, needs or AnalysisNeeds()).scores()
