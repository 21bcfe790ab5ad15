"""Estimates of what people would say, from a grader's scores and a few of their labels."""
