"""Scores and gaps as people would give them, from the grader's and a few labels."""

from truegap.analysis.corrected.opening import correct
from truegap.analysis.corrected.summary import gap_correction, score_correction

__all__ = ["correct", "gap_correction", "score_correction"]
