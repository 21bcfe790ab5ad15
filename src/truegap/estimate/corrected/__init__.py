"""Scores and gaps as people would give them, from the grader's and a few labels."""
